package attempt

import (
	"cmp"
	"strings"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/diagnose"
)

// maxLastWordWait bounds the wait for a pod that a sidecar keeps running.
const maxLastWordWait = 2 * time.Minute

// readFinishes finds the members that ran the task's code to a clean end, and those that have yet to.
func (b *builder) readFinishes() {
	if b.HasOutputs() {
		b.Memory.OutputsSeenAt = cmp.Or(b.Memory.OutputsSeenAt, b.Now.Unix())
	}
	if b.Evidence.Files == nil {
		return
	}
	var finishes Facts
	// An unsigned error file may be from any worker that exited 0.
	inDoubt := b.Facts.Any(func(f *Fact) bool { return f.Pod == "" && f.Cause.Kind != diagnose.UploadFailed }) && !b.HasOutputs()
	for _, m := range b.Members {
		if m.Role != Store && m.exitedClean() && !inDoubt {
			finishes = append(finishes, b.readFinish(m))
		}
	}
	finishes.sort()
	finishes = b.withoutEarlyExits(finishes)
	b.StillWorking = b.stillWorking(finishes)
	b.Facts = append(b.Facts, finishes.Where(func(f *Fact) bool { return !f.Member.OutOfMemory() || b.HasOutputs() })...)
	b.readOutOfMemory()
}

func (m *Member) exitedClean() bool {
	return m.State == Exited && m.Exit.ExitCode == 0 && m.Error == nil
}

// readFinish says in the fact's cause whether the log belies the exit code.
func (b *builder) readFinish(m *Member) *Fact {
	fact := newFact(Finished, FromPod, m, m.Exit.FinishedAt.Time)
	if log, read := b.Evidence.Logs[m.ID]; read {
		fact.Source, fact.Cause = FromLog, diagnose.CleanExit(log)
	}
	return fact
}

// withoutEarlyExits counts a flytekit worker as lost if the others have trained on after it. Flytekit exits 0 on any
// SIGTERM, and at the true end all ranks but the first exit together.
func (b *builder) withoutEarlyExits(finishes Facts) Facts {
	if len(finishes) == 0 || b.Job.Reporting != ByResultFiles || b.Job.Layout.HasLeader() || b.HasOutputs() {
		return finishes
	}
	training, since := b.stillWorking(finishes).Where(In(Running)), b.Since(finishes[0].At)
	severalTrainOn := len(training) > 1 && since > SettleTime
	oneTrainsOn := len(training) == 1 && since > UploadTime && b.Job.ReplacesWorkers()
	if !severalTrainOn && !oneTrainsOn {
		return finishes
	}
	for _, finish := range finishes {
		b.lose(finish.Member, ExitedEarly, finish.At)
	}
	return nil
}

// stillWorking leaves out a member that started after the end, since it cannot hold the result.
func (b *builder) stillWorking(finishes Facts) Members {
	end := finishes.First(b.EndsTraining)
	return b.Members.Where(func(m *Member) bool {
		onlyHosts := m.Role == Store || b.Job.Layout == LauncherAndHosts && m.Role == Worker
		late := end != nil && m.StartedAt.After(end.At)
		works := m.State == Running && !late || m.Uploading() || m.exitedClean() && b.awaitsLastWord(m, b.Now)
		return works && !onlyHosts && !m.Gone
	})
}

// EndsTraining matches a finish which says that training is over. Under a leader, workers may be done long before it.
func (a *Attempt) EndsTraining(f *Fact) bool {
	return f.Kind == Finished && (f.Member.Role == Leader || !a.Job.Layout.HasLeader())
}

// awaitsLastWord reports whether flytekit's exit code 0 may yet turn out to be a node's shutdown. The kubelet says so
// only when the whole pod has stopped.
func (b *builder) awaitsLastWord(m *Member, now time.Time) bool {
	if b.Job.Reporting != ByResultFiles || b.HasOutputs() || podEnded(m.Pod) {
		return false
	}
	return m.Exit.ExitCode == 0 && now.Sub(m.Exit.FinishedAt.Time) <= min(gracePeriod(m.Pod)+10*time.Second, maxLastWordWait)
}

// readOutOfMemory spares a pod whose agent restarted the killed process, and saw training to its end.
func (b *builder) readOutOfMemory() {
	othersWork := len(b.StillWorking) > 0 && !b.Job.Layout.HasLeader()
	for _, m := range b.Members {
		if recovered := m.exitedClean() && (b.HasOutputs() || othersWork); recovered || !m.OutOfMemory() || !m.endedByItself() {
			continue
		}
		if m.Error == nil {
			m.Error = newFact(Raised, FromPod, m, m.Exit.FinishedAt.Time)
			b.Facts = append(b.Facts, m.Error)
		}
		m.Error.Cause, m.Error.File = diagnose.Cause{Kind: diagnose.OutOfMemory}, nil
	}
}

// RankZeroLeftUnfinished returns the loss of rank 0, if the store says that the other ranks of its world have finished.
// They wait for it, and then exit 0.
func (a *Attempt) RankZeroLeftUnfinished() *Fact {
	if !a.storeMayKnowMore() {
		return nil
	}
	world, reported := diagnose.ReadStoreLog(a.Evidence.Logs[a.Leader.ID])
	hadRankZero := func(m *Member) bool {
		return m != nil && m.HasRun() && m.StartedAt.Before(world.Formed) && m.answersTo(world.RankZero)
	}
	alive := a.Members.Any(func(m *Member) bool { return hadRankZero(m) && m.Left == nil })
	if !reported || alive {
		return nil
	}
	return cmp.Or(a.Facts.Last(func(f *Fact) bool { return f.Kind == Left && hadRankZero(f.Member) }), a.OpenIncident().Loss)
}

func (m *Member) answersTo(host string) bool {
	// With the host's network, a pod has its node's name.
	node, _, _ := strings.Cut(m.Pod.Spec.NodeName, ".")
	return host == cmp.Or(m.Pod.Spec.Hostname, m.Pod.Name) || host == m.Pod.Status.PodIP || m.Pod.Spec.HostNetwork && host == node
}
