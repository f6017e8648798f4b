package attempt

import (
	"cmp"
	"regexp"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flyte-elastic/flyte-elastic/go/internal/diagnose"
)

// readErrors gives each member its error: from its file, or else from its exit and its log.
func (b *builder) readErrors() {
	if b.Evidence.Files != nil && len(b.Evidence.Files.Errors) > 0 {
		byName := map[string]Members{}
		for _, m := range b.Members {
			byName[m.Pod.Name] = append(byName[m.Pod.Name], m)
		}
		for _, file := range b.Evidence.Files.Errors {
			b.readErrorFile(file, byName[file.GetWorker()])
		}
	}
	b.readToldErrors()
	for _, m := range b.Members {
		if m.Error == nil && m.endedByItself() && m.Exit.ExitCode != 0 && m.Role != Coordinator {
			b.addError(b.readCrash(m))
		}
	}
}

// readErrorFile attaches a file to the run that wrote it, among the members that have had the signer's name.
func (b *builder) readErrorFile(file *core.ContainerError, namesakes Members) {
	if file.GetWorker() == "" && b.Job.Layout == SinglePod {
		namesakes = b.Members
	}
	// Whoever writes a file exits soon after, so until somebody has, an unsigned one is from a pod that was lost.
	if file.GetWorker() == "" && b.before.LossesSinceResume() > 0 && !b.Members.Any(In(Exited)) {
		return
	}
	fact := &Fact{
		Kind: Raised, Source: FromResultFile, File: file, Pod: file.GetWorker(),
		At: b.timeOf(file), Cause: diagnose.ErrorFile(file.GetCode(), file.GetMessage()),
	}
	fact.SeenAt = fact.At
	for _, m := range namesakes {
		if m.HasRun() && m.StartedAt.Unix() <= fact.At.Unix() {
			fact.Member, fact.Pod, fact.Node, fact.SeenAt = m, m.Pod.Name, m.Pod.Spec.NodeName, later(fact.At, m.endOrNow(fact.At))
		}
	}
	fromPredecessor := fact.Member == nil && len(namesakes) > 0
	if !fromPredecessor && fact.At.Unix() >= b.Memory.ResumedAt {
		b.addError(fact)
	}
}

func (b *builder) timeOf(file *core.ContainerError) time.Time {
	if file.GetTimestamp().IsValid() && file.GetTimestamp().GetSeconds() > 0 {
		return file.GetTimestamp().AsTime()
	}
	b.Memory.ErrorsSeenAt = cmp.Or(b.Memory.ErrorsSeenAt, b.Now.Unix())
	return time.Unix(b.Memory.ErrorsSeenAt, 0)
}

func (b *builder) readCrash(m *Member) *Fact {
	fact := newFact(Raised, FromLog, m, m.Exit.FinishedAt.Time)
	log := cmp.Or(m.ownTraceback(), b.Evidence.Logs[m.ID], m.Exit.Message)
	fact.Cause = diagnose.Crash(log, exitOf(m))
	if relayed := b.Job.Layout == LauncherAndHosts && m.Role == Leader && m.HasRun(); relayed && IsMachineFault(fact) {
		fact.Node = ""
		if host := soleWorkerNamed(b.Members, log); host != nil {
			fact.Pod, fact.Node = host.Pod.Name, host.Pod.Spec.NodeName
		}
	}
	if m.waitedForMaster() {
		fact.Cause.Kind = diagnose.TooFewPeers
	}
	return fact
}

var hostName = regexp.MustCompile(`[a-z0-9-]+-worker-\d+`)

// soleWorkerNamed finds the host of the rank whose error a launcher passes on. It is nil if the log leaves a doubt.
func soleWorkerNamed(members Members, log string) *Member {
	names := sets.New(hostName.FindAllString(log, -1)...)
	if len(names) != 1 {
		return nil
	}
	return members.First(func(m *Member) bool { return m.IsCurrent() && names.Has(m.Pod.Name) })
}

// addError leaves out what a member said as it was being taken away.
func (b *builder) addError(fact *Fact) {
	if m := fact.Member; m != nil {
		if takenAway := m.Left != nil && m.State != Silent; takenAway && !predates(fact, m.Left, m.Left.At) {
			return
		}
		m.Error = cmp.Or(m.Error, fact)
	}
	b.Facts = append(b.Facts, fact)
}

// readOutOfMemory spares a pod whose agent restarted the killed process, and saw training to its end.
func (b *builder) readOutOfMemory() {
	othersWork := len(b.StillWorking) > 0 && !b.Job.Layout.HasLeader()
	for _, m := range b.Members {
		if !m.OutOfMemory() || !m.endedByItself() || m.Role == Coordinator {
			continue
		}
		if recovered := m.exitedClean() && (b.HasOutputs() || othersWork); recovered {
			continue
		}
		if m.Error == nil {
			m.Error = newFact(Raised, FromPod, m, m.Exit.FinishedAt.Time)
			b.Facts = append(b.Facts, m.Error)
		}
		m.Error.Cause, m.Error.File = diagnose.Cause{Kind: diagnose.OutOfMemory}, nil
	}
}
