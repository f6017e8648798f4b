package rules

import (
	"slices"

	pluginscore "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	corev1 "k8s.io/api/core/v1"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/outcome"
	"github.com/flyte-elastic/flyte-elastic/go/internal/timing"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
)

func suspensionRisksCheckpoint(a *attempt.Attempt) *Verdict {
	if !a.Change.Suspended || !checkpointAtRisk(a) {
		return nil
	}
	return fail(outcome.Preempted, CheckpointAtRisk)
}

// suspended waits without a deadline.
func suspended(a *attempt.Attempt) *Verdict {
	if !a.Memory.Suspended {
		return nil
	}
	return inPhase(pluginscore.PhaseQueued, Suspended)
}

// resumedTooSoon undoes the operator's ending of a job that was resumed while its old pods were still on their way
// out: it counts those as failed, or as succeeded if they exit 0.
func resumedTooSoon(a *attempt.Attempt) *Verdict {
	if !endedOnResuming(a.Job) || len(a.Facts) > 0 || a.Count.Exited > 0 {
		return nil
	}
	verdict := inPhase(pluginscore.PhaseQueued, Resuming)
	verdict.Reopen = !slices.ContainsFunc(a.Pods, func(pod *corev1.Pod) bool { return a.Job.Owns(pod) && a.LeavesForSuspension(pod) })
	return verdict
}

func endedOnResuming(job *attempt.Job) bool {
	ended, resumed := job.Status.CompletionTime, job.ResumedAt()
	if !job.Finished() || ended == nil || resumed.IsZero() {
		return false
	}
	return ended.Sub(resumed) <= timing.Settle
}
