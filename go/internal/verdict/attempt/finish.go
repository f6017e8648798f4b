package attempt

import (
	"cmp"
	"strings"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/diagnose"
	"github.com/flyte-elastic/flyte-elastic/go/internal/timing"
)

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
		if m.Role.RunsTask() && m.exitedClean() && !inDoubt {
			finishes = append(finishes, b.readFinish(m))
		}
	}
	sortByTime(finishes)
	finishes = b.withoutEarlyExits(finishes)
	b.StillWorking = b.stillWorking(finishes)
	b.Facts = append(b.Facts, finishes.Where(func(f *Fact) bool { return !f.Member.OutOfMemory() || b.HasOutputs() })...)
}

func (m *Member) exitedClean() bool {
	return m.State == Exited && m.Exit.ExitCode == 0 && m.Error == nil
}

// readFinish says in the fact's cause whether the log belies the exit code.
func (b *builder) readFinish(m *Member) *Fact {
	fact := newFact(Finished, FromPod, m, m.Exit.FinishedAt.Time)
	if log := b.Evidence.Logs[m.ID]; strings.TrimSpace(log) != "" {
		fact.Source, fact.Cause = FromLog, diagnose.CleanExit(log)
	}
	return fact
}

// withoutEarlyExits counts a flytekit worker as lost if the others have trained on after it. Flytekit exits 0 on any
// SIGTERM, and at the true end all ranks but the first exit together.
func (b *builder) withoutEarlyExits(finishes Facts) Facts {
	if len(finishes) == 0 || !b.Job.Terms.Flytekit || b.Job.Layout.HasLeader() || b.HasOutputs() || b.Ending != nil {
		return finishes
	}
	training, since := b.stillWorking(finishes).Where(In(Running)), b.Since(finishes[0].At)
	severalTrainOn := len(training) > 1 && since > timing.Settle
	oneTrainsOn := len(training) == 1 && since > timing.Upload && b.Job.ReplacesWorkers()
	if !severalTrainOn && !oneTrainsOn {
		return finishes
	}
	for _, finish := range finishes {
		finish.Member.lose(ExitedEarly, finish.At)
	}
	return nil
}

// stillWorking leaves out a member that started after the end, since it cannot hold the result.
func (b *builder) stillWorking(finishes Facts) Members {
	end := finishes.First(b.EndsTraining)
	return b.Members.Where(func(m *Member) bool {
		late := end != nil && m.StartedAt.After(end.At)
		leftBehind := b.SilentFor(m) > 0 && !b.EndedRun(m)
		switch {
		case b.Job.OnlyHosts(m) || m.Gone || leftBehind:
			return false
		case m.State == Running:
			return !late
		default:
			return m.Uploading() || !b.HasOutputs() && awaitsLastWord(b.Job, m, b.Now)
		}
	})
}

// EndsTraining matches a finish which says that training is over. Under a leader, workers may be done long before it.
func (a *Attempt) EndsTraining(f *Fact) bool {
	return f.Kind == Finished && (f.Member.Role == Leader || !a.Job.Layout.HasLeader())
}

// awaitsLastWord reports whether flytekit's exit code 0 may yet turn out to be a node's shutdown. The kubelet says so
// only when the whole pod has stopped.
func awaitsLastWord(job *Job, m *Member, now time.Time) bool {
	if !job.Terms.Flytekit || !m.exitedClean() || PodEnded(m.Pod) {
		return false
	}
	return now.Sub(m.Exit.FinishedAt.Time) <= min(gracePeriod(m.Pod)+timing.PhaseLag, timing.MaxPhaseLag)
}
