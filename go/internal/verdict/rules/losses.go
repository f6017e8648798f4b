package rules

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/outcome"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
)

// jobDeleted is for a job that someone removed. A single Pod that is gone is a lost worker instead.
func jobDeleted(a *attempt.Attempt) *Verdict {
	removed := a.Job.Gone || a.Job.GetDeletionTimestamp() != nil
	if !removed || a.Job.Layout == attempt.SinglePod || a.Facts.Any(isCauseInTraining) {
		return nil
	}
	return fail(outcome.JobDeleted, JobDeleted)
}

// podCannotBeRecreated is for a pod that never ran, where the operator will not create another.
func podCannotBeRecreated(a *attempt.Attempt) *Verdict {
	neverRan := a.Facts.First(func(f *attempt.Fact) bool { return f.Kind == attempt.NeverRan && !willBeRecreated(a.Job, f.Member) })
	switch {
	case neverRan == nil || a.Facts.Any(isCauseInTraining) || a.Facts.Any(a.EndsTraining):
		return nil
	case attempt.IsMachineFault(neverRan):
		return fail(outcome.NodeFault, MachineFault).because(neverRan)
	default:
		return fail(outcome.Preempted, PodLost).because(neverRan)
	}
}

func willBeRecreated(job *attempt.Job, m *attempt.Member) bool {
	switch {
	case job.Layout == attempt.SinglePod:
		return false
	case m.Role == attempt.Worker && job.Recovery == attempt.Replacement:
		return true
	case job.Finished():
		return false
	default:
		return m.Gone || m.Pod.Spec.RestartPolicy != corev1.RestartPolicyNever
	}
}

// rankZeroLost ends the attempt at once where the other ranks would wait minutes for rank 0, and then exit 0.
func rankZeroLost(a *attempt.Attempt) *Verdict {
	loss := a.RankZeroLeftUnfinished()
	if loss == nil || a.HasOutputs() {
		return nil
	}
	return fail(outcome.Preempted, RankZeroLost).because(loss)
}

// lossEndsAttempt applies the retry policy.
func lossEndsAttempt(a *attempt.Attempt) *Verdict {
	endedByOperator := a.Job.Finished() && a.OpenIncident() != nil && a.Memory.LossesSinceResume() > 0
	if !a.CannotOutliveLoss() && !endedByOperator {
		return nil
	}
	var loss *attempt.Fact
	if incident := a.LastIncident(); incident != nil {
		loss = incident.Loss
	}
	if a.Job.Recovery == attempt.Replacement {
		loss = cmp.Or(a.Facts.First(isLossOfLeader), loss)
	}
	return fail(outcome.Preempted, PodLost).because(loss)
}

// notRecoveredFromLoss is for a survivor that a loss has brought down after all.
func notRecoveredFromLoss(a *attempt.Attempt) *Verdict {
	effect := a.Facts.First(attempt.HasRole(attempt.Explained))
	if effect == nil {
		return nil
	}
	verdict := fail(outcome.Preempted, NotRecovered).because(effect.Incident.Loss)
	verdict.Fact = effect
	return verdict
}

// regroupingRisksCheckpoint ends the attempt where the workers are about to start over. Flytekit restores only the
// previous attempt's checkpoint, so they would discard what this one has saved.
func regroupingRisksCheckpoint(a *attempt.Attempt) *Verdict {
	if !checkpointAtRisk(a) {
		return nil
	}
	return fail(outcome.Preempted, CheckpointAtRisk)
}

func checkpointAtRisk(a *attempt.Attempt) bool {
	seen := a.Evidence.Checkpoint != nil && *a.Evidence.Checkpoint == attempt.CheckpointSeen
	return seen && a.Job.Terms.GuardCheckpoint && a.AboutToStartOver()
}
