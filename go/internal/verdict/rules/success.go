package rules

import (
	"time"

	pluginscore "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"

	"github.com/flyte-elastic/flyte-elastic/go/internal/diagnose"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/outcome"
	"github.com/flyte-elastic/flyte-elastic/go/internal/timing"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
)

// maxUnused bounds the spares that an outcome names.
const maxUnused = 64

// succeeded wants proof that rank 0 finished, and the pod that holds the result done with its upload.
func succeeded(a *attempt.Attempt) *Verdict {
	if !rankZeroFinished(a) || resultMayStillCome(a) {
		return nil
	}
	verdict := inPhase(pluginscore.PhaseSuccess, Succeeded)
	for _, spare := range a.Facts.Where(attempt.Says(diagnose.RunOver)) {
		if spare.Member != nil && len(verdict.Unused) < maxUnused {
			verdict.Unused = append(verdict.Unused, spare.Pod)
		}
	}
	return verdict
}

// finishing keeps the task Running while the result is on its way, whatever happens to the other pods.
func finishing(a *attempt.Attempt) *Verdict {
	if !resultMayStillCome(a) {
		return nil
	}
	return inPhase(pluginscore.PhaseRunning, Finishing)
}

func resultOverdue(a *attempt.Attempt) *Verdict {
	if !a.Facts.Any(a.EndsTraining) || len(a.StillWorking) == 0 {
		return nil
	}
	return fail(outcome.NoResult, NoResultInTime).about(a.StillWorking[0], a.Now).after(timing.Upload)
}

// endedWithoutResult is for pods that have all exited, some of them with code 0, and prove nothing.
func endedWithoutResult(a *attempt.Attempt) *Verdict {
	last := a.Facts.Last(a.EndsTraining)
	switch {
	case last == nil:
		return nil
	case lossNear(a, last):
		return fail(outcome.Preempted, LostBeforeResult).because(a.LastIncident().Loss)
	case last.Cause.Kind == diagnose.Interrupted, last.Cause.Kind == diagnose.PeersUnfinished:
		return fail(outcome.Preempted, Interrupted).because(last)
	default:
		return fail(outcome.NoResult, NoOutputs).because(last)
	}
}

// jobEndedUnexplained is for a job that the operator has ended, whose pods show nothing.
func jobEndedUnexplained(a *attempt.Attempt) *Verdict {
	podWasDeleted := a.Memory.Placed && a.Count.Pods > 0 && a.Count.Pods < a.Job.Pods()
	switch {
	case a.Job.MarkedFailed() && podWasDeleted:
		return fail(outcome.Preempted, PodLost)
	case a.Job.MarkedFailed():
		return fail(outcome.WorkerFailed, JobFailedUnexplained)
	case a.Job.MarkedSucceeded() && a.Count.Running == 0:
		return fail(outcome.NoResult, NoSignOfSuccess).chargedTo(system)
	default:
		return nil
	}
}

// rankZeroFinished looks for positive proof. Whose word counts depends on the kind of task.
func rankZeroFinished(a *attempt.Attempt) bool {
	lacksOutputs := a.DeclaresOutputs && !a.HasOutputs()
	switch {
	case a.Evidence.Files == nil || a.Memory.Suspended || lacksOutputs || a.RunFailed() || a.Facts.Any(spoilsSuccess):
		return false
	case a.Job.Layout.HasLeader():
		return leaderFinished(a)
	case a.Job.Terms.Flytekit && a.HasOutputs():
		return true // only rank 0 writes them
	case a.RunFinished():
		return a.Facts.Any(func(f *attempt.Fact) bool { return attempt.IsFinish(f) && a.EndedRun(f.Member) })
	case a.Job.Terms.Flytekit:
		return quorumFinished(a) && lastWorldFinished(a)
	default:
		return lastWorldFinished(a)
	}
}

// spoilsSuccess matches a worker's own error, even if a loss may have brought it about.
func spoilsSuccess(f *attempt.Fact) bool {
	signedException := f.Cause.Kind == diagnose.TaskError && f.Member != nil && !fromStore(f)
	return isCauseInTraining(f) || signedException && f.Is(attempt.Explained)
}

// leaderFinished does not go by the outputs alone, since every rank writes them.
func leaderFinished(a *attempt.Attempt) bool {
	rankFailed := a.Facts.Any(func(f *attempt.Fact) bool { return f.Source == attempt.FromResultFile || attempt.IsEffect(f) })
	maybeInterrupted := a.Job.Terms.Flytekit && a.Memory.LossesSinceResume() > 0 && !a.HasOutputs()
	if rankFailed || maybeInterrupted {
		return false
	}
	// The operator may have cleaned up after a job that the stock plugin launched.
	sweptAway := a.Leader == nil && a.Job.MarkedSucceeded() && !a.LeaderLost()
	return a.Facts.Any(a.EndsTraining) || sweptAway && a.HasOutputs()
}

func quorumFinished(a *attempt.Attempt) bool {
	return a.Count.Running == 0 && len(a.Facts.Where(attempt.IsFinish)) >= int(a.Job.Quorum())
}

// lastWorldFinished goes by exit codes. After a disturbance they prove nothing, since an agent exits 0 when it has
// waited long enough for the others. Its log tells whether it did.
func lastWorldFinished(a *attempt.Attempt) bool {
	finishes := a.Facts.Where(attempt.IsFinish)
	if len(finishes) == 0 {
		return false
	}
	last := finishes[len(finishes)-1]
	switch {
	case last.Cause.Kind == diagnose.Interrupted, last.Cause.Kind == diagnose.PeersUnfinished, a.RankZeroLeftUnfinished() != nil:
		return false
	case len(finishes) >= int(a.Job.FullWorld()):
		return true
	case last.Source == attempt.FromLog:
		return !lostForGoodBefore(a, last)
	default:
		return !lossNear(a, last) && !a.Facts.Any(attempt.IsEffect) && !a.StillWorking.Any(attempt.In(attempt.Running))
	}
}

// lostForGoodBefore reports whether the attempt had been brought to an end before a member finished.
func lostForGoodBefore(a *attempt.Attempt, finish *attempt.Fact) bool {
	incident := a.LastIncident()
	return incident != nil && a.Job.Recovery != attempt.Replacement && incident.OpenedAt.Before(finish.At)
}

// lossNear reports whether a loss came after a finish, or so shortly before that training may not have gone on.
func lossNear(a *attempt.Attempt, finish *attempt.Fact) bool {
	incident := a.LastIncident()
	return incident != nil && finish.At.Sub(incident.LastLossAt) < timing.ExitAfterLoss || lostForGoodBefore(a, finish)
}

// resultMayStillCome reports whether training has ended, and the pods that still work have time left.
func resultMayStillCome(a *attempt.Attempt) bool {
	if len(a.StillWorking) == 0 {
		return false
	}
	end := a.Facts.First(a.EndsTraining)
	onlyTheDeckIsLeft := a.HasOutputs() && a.Job.Terms.Flytekit && !a.Job.Layout.HasLeader()
	switch {
	case onlyTheDeckIsLeft:
		return a.Since(time.Unix(a.Memory.OutputsSeenAt, 0)) <= timing.Deck
	case end == nil:
		return false
	case a.Job.Layout.HasLeader() && rankZeroFinished(a) && !a.StillWorking.Any((*attempt.Member).Uploading):
		return a.Since(end.At) <= timing.Settle
	default:
		return a.Since(end.At) <= timing.Upload
	}
}
