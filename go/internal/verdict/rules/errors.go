package rules

import (
	"cmp"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	pluginscore "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"

	"github.com/flyte-elastic/flyte-elastic/go/internal/diagnose"
	"github.com/flyte-elastic/flyte-elastic/go/internal/plaintext"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/outcome"
	"github.com/flyte-elastic/flyte-elastic/go/internal/timing"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
)

// ownCause fails the task with the first error that nothing else explains. A broken machine or a lack of memory makes
// other ranks raise too, and they may be quicker to say so.
func ownCause(a *attempt.Attempt) *Verdict {
	causes := a.Facts.Where(isCauseInTraining)
	if len(causes) == 0 {
		return nil
	}
	deeper := causes.First(attempt.Says(diagnose.MachineFault, diagnose.OutOfMemory))
	if deeper != nil && deeper.At.Sub(causes[0].At) < timing.Settle {
		return failWith(deeper)
	}
	return failWith(causes[0])
}

func isCauseInTraining(f *attempt.Fact) bool {
	return f.Is(attempt.OwnCause) && !fromStore(f)
}

func fromStore(f *attempt.Fact) bool {
	return f.Member != nil && f.Member.Role == attempt.RendezvousStore
}

// symptomAwaitsCause gives the other pods time to show why one of them lost its peers.
func symptomAwaitsCause(a *attempt.Attempt) *Verdict {
	symptom := a.Facts.First(attempt.IsEffect)
	if symptom == nil || !causeMayStillShow(a, symptom) {
		return nil
	}
	if symptom.ErrorRole == attempt.Explained && symptom.FollowsLossAtOnce() {
		return nil
	}
	return inPhase(pluginscore.PhaseRunning, AwaitingCause).because(symptom)
}

// causeMayStillShow counts from when a collective began to wait: whatever held it up had happened by then.
func causeMayStillShow(a *attempt.Attempt, symptom *attempt.Fact) bool {
	mayYetTell := func(m *attempt.Member) bool {
		return m.State == attempt.Running && m.Run == 0 && m.Error == nil && !a.Job.OnlyHosts(m)
	}
	if a.CannotOutliveLoss() || a.Members.Any(attempt.In(attempt.Silent)) {
		return false
	}
	return a.Since(symptom.SeenAt)+symptom.Cause.Waited < timing.Settle && a.Members.Any(mayYetTell)
}

// symptomWithoutCause fails the task with an effect for which no cause has shown. Training cannot go on, whoever still
// runs: an agent that exits with an error closes the rendezvous for all.
func symptomWithoutCause(a *attempt.Attempt) *Verdict {
	symptoms := a.Facts.Where(attempt.HasRole(attempt.Symptom))
	if len(symptoms) == 0 {
		return nil
	}
	// The rank that timed out breaks its connections as it goes, and the co-pilot fails after any of them.
	return failWith(cmp.Or(
		symptoms.First(attempt.Says(diagnose.CollectiveTimeout)),
		symptoms.First(func(f *attempt.Fact) bool { return f.Cause.Kind != diagnose.UploadFailed }),
		symptoms[0],
	))
}

// turnedAwayFromEndedRun is for a closed rendezvous that has left too few workers to train.
func turnedAwayFromEndedRun(a *attempt.Attempt) *Verdict {
	turnedAway := a.Facts.First(attempt.Says(diagnose.RunOver))
	switch {
	case turnedAway == nil || a.QuorumTrains():
		return nil
	case turnedAway.Incident != nil:
		return fail(outcome.Preempted, LostBeforeResult).because(turnedAway.Incident.Loss)
	case causeMayStillShow(a, turnedAway):
		return inPhase(pluginscore.PhaseRunning, AwaitingCause).because(turnedAway)
	default:
		return failWith(turnedAway)
	}
}

// trainedApart is for a task that starts a launcher for one node in each pod. With no loss, the only way for one pod
// to finish while too many for a quorum never met it is that it trained in a smaller world than the job's.
func trainedApart(a *attempt.Attempt) *Verdict {
	byExitCodes := a.Job.Layout == attempt.PeersAndCoordinator && !a.Job.Terms.Flytekit && a.Ending == nil
	if !byExitCodes || len(a.Incidents) > 0 {
		return nil
	}
	finish := a.Facts.First(func(f *attempt.Fact) bool { return attempt.IsFinish(f) && f.Cause.Kind == diagnose.Unexplained })
	leftOut := a.Members.Where(func(m *attempt.Member) bool { return m.IsCurrent() && m.Error != nil && neverMetOthers(m.Error) })
	if finish == nil || len(leftOut) == 0 || int(a.Job.Workers)-len(leftOut) >= int(a.Job.Quorum()) {
		return nil
	}
	verdict := fail(outcome.WorkerFailed, TrainedApart).because(leftOut[0].Error).retryable(false)
	verdict.Member = finish.Member
	return verdict
}

var neverMetOthers = attempt.Says(diagnose.StoreUnreachable, diagnose.TooFewPeers, diagnose.RunOver)

// failWith charges an error to whom its kind points at. The task's own error file keeps its code and its kind.
func failWith(f *attempt.Fact) *Verdict {
	switch f.Cause.Kind {
	case diagnose.MachineFault:
		return fail(outcome.NodeFault, MachineFault).because(f)
	case diagnose.DownloadFailed:
		return fail(outcome.ContainerStartFailed, DownloadFailed).because(f).chargedTo(system).retryable(true)
	case diagnose.OutOfMemory:
		return fail(outcome.OOMKilled, OutOfMemory).because(f)
	case diagnose.Interrupted:
		return fail(outcome.Preempted, Interrupted).because(f)
	case diagnose.StoreUnreachable, diagnose.TooFewPeers:
		return fail(outcome.RendezvousLost, StoreUnreachable).because(f)
	}
	verdict := fail(outcome.WorkerFailed, TaskError).because(f)
	if f.File == nil {
		return verdict
	}
	verdict.Code = cmp.Or(outcome.Code(plaintext.Start(plaintext.Line(f.File.GetCode()), 100)), verdict.Code)
	return verdict.chargedTo(cmp.Or(f.File.GetOrigin(), user)).retryable(f.File.GetKind() == core.ContainerError_RECOVERABLE)
}
