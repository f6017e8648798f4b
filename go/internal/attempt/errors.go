package attempt

import (
	"cmp"
	"slices"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"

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
	for _, m := range b.Members {
		if m.Error == nil && m.endedByItself() && m.Exit.ExitCode != 0 {
			b.addError(b.readCrash(m))
		}
	}
}

// readErrorFile attaches a file to the run that wrote it, among the members that have had the signer's name.
func (b *builder) readErrorFile(file *core.ContainerError, namesakes Members) {
	if file.GetWorker() == "" && b.Job.Layout == SinglePod {
		namesakes = b.Members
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
	fact.Cause = diagnose.Crash(cmp.Or(b.Evidence.Logs[m.ID], m.Exit.Message), exitOf(m))
	if m.WaitedForMaster() {
		fact.Cause.Kind = diagnose.TooFewPeers
	}
	return fact
}

// addError leaves out what a member said as it was being taken away.
func (b *builder) addError(fact *Fact) {
	m := fact.Member
	if m != nil && m.Left != nil && m.State != Silent {
		if canBeEffect(fact.Cause.Kind) || !m.Left.cameAfter(fact.At) {
			return
		}
	}
	if m != nil {
		m.Error = cmp.Or(m.Error, fact)
	}
	b.Facts = append(b.Facts, fact)
}

func canBeEffect(kind diagnose.Kind) bool {
	return isBrokenConnection(kind) || kind == diagnose.CollectiveTimeout || kind == diagnose.Aborted
}

// isBrokenConnection is true for the effects that follow their cause at once.
func isBrokenConnection(kind diagnose.Kind) bool {
	return slices.Contains([]diagnose.Kind{
		diagnose.LostPeer, diagnose.StoreUnreachable, diagnose.TooFewPeers, diagnose.RunOver, diagnose.Interrupted, diagnose.UploadFailed,
	}, kind)
}

// weighErrors gives each error its standing, and drops those that training has outlived.
func (b *builder) weighErrors() {
	b.recallSymptom()
	if !b.Facts.Any(IsError) {
		return
	}
	b.Facts = slices.DeleteFunc(b.Facts, b.leftByLostPod)
	quorumTrains := b.QuorumTrains()
	for _, fact := range b.Facts.Where(IsError) {
		fact.Incident = b.incidentBehind(fact)
		fact.Standing = b.standingOf(fact, quorumTrains)
	}
	b.rememberSymptom()
}

// leftByLostPod recognises the error file of a pod that nobody knows any more, and the co-pilot's, which has no name.
func (b *builder) leftByLostPod(f *Fact) bool {
	if f.Source != FromResultFile || f.Member != nil || b.Memory.LossesSinceResume() == 0 {
		return false
	}
	return f.Pod != "" || f.Cause.Kind == diagnose.UploadFailed
}

func (b *builder) standingOf(f *Fact, quorumTrains bool) Standing {
	// Where pods have been lost, an unsigned file may be from one of them.
	authorInDoubt := f.Pod == "" && b.Memory.LossesSinceResume() > 0
	neverTookPart := Says(diagnose.StoreUnreachable, diagnose.TooFewPeers, diagnose.Interrupted)(f) && quorumTrains && b.Job.ReplacesWorkers()
	switch {
	case b.willBeRestarted(f):
		return Retried
	case f.Cause.Kind == diagnose.RunOver || neverTookPart || b.outlivedLeader(f):
		return Bystander
	case f.Incident != nil:
		return Explained
	case canBeEffect(f.Cause.Kind) || authorInDoubt:
		return Symptom
	default:
		return OwnCause
	}
}

func (b *builder) willBeRestarted(f *Fact) bool {
	if f.Source != FromLog || f.Cause.Kind == diagnose.OutOfMemory || f.Member.State != Exited {
		return false
	}
	restarts := f.Member.Restarted || !b.Job.Finished() && restartsContainers(f.Member.Pod)
	return restarts && b.Job.Recovery == RestartInPlace
}

// outlivedLeader is true for a worker that crashes because the master has finished and gone.
func (b *builder) outlivedLeader(f *Fact) bool {
	leader := b.Leader
	if f.Source != FromLog || !b.Job.Layout.HasLeader() || leader == nil {
		return false
	}
	return leader.exitedClean() && !f.At.Before(leader.Exit.FinishedAt.Time)
}

// QuorumTrains reports whether enough peers run without an error to go on by themselves.
func (a *Attempt) QuorumTrains() bool {
	healthy := a.Members.Where(func(m *Member) bool { return m.Role == Worker && m.State == Running && m.Error == nil })
	return !a.Job.Layout.HasLeader() && len(healthy) >= int(a.Job.Quorum())
}

// recallSymptom brings back an error whose log has gone since.
func (b *builder) recallSymptom() {
	recalled := b.before.Symptom.Fact(Raised)
	b.Memory.Symptom = Note{}
	if recalled == nil {
		return
	}
	isSame := func(f *Fact) bool {
		return Says(recalled.Cause.Kind)(f) && f.Pod == recalled.Pod && f.At.Equal(recalled.At)
	}
	if !b.Facts.Any(isSame) {
		b.Facts = append(b.Facts, recalled)
		b.Facts.sort()
	}
}

func (b *builder) rememberSymptom() {
	awaitsCause := b.Facts.First(func(f *Fact) bool {
		return IsEffect(f) && f.Source != FromResultFile
	})
	if awaitsCause != nil {
		b.Memory.Symptom = noteOf(awaitsCause)
	}
}
