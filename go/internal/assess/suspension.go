package assess

import (
	"fmt"
	"slices"

	pluginscore "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	corev1 "k8s.io/api/core/v1"
)

// suspended waits without a deadline. It also catches a suspension that began and ended between two rounds.
func (s *situation) suspended() *Verdict {
	began := !s.Memory.Suspended && (s.next.Suspended || s.next.ResumedAt > s.Memory.ResumedAt)
	if began && s.Memory.Ran {
		if verdict := s.guardCheckpoint(fmt.Sprintf("%s %s was suspended", s.Job.Kind, s.Job.GetName())); verdict != nil {
			return verdict
		}
	}
	if !s.next.Suspended {
		return nil
	}
	return inPhase(pluginscore.PhaseQueued, "Suspended: waiting to be admitted or resumed")
}

// resumedTooSoon undoes the operator's ending of a job that was resumed while its old pods were still on their way
// out: it counts those as failed, or as succeeded if they exit 0.
func (s *situation) resumedTooSoon() *Verdict {
	ended, resumed := s.Job.Status.CompletionTime, s.Job.resumedAt()
	if !s.Job.Finished() || ended == nil || resumed.IsZero() || ended.Sub(resumed) > settleTime ||
		s.losses() > 0 || s.find((*member).ended) != nil {
		return nil
	}
	verdict := inPhase(pluginscore.PhaseQueued, "Resuming: waiting for the pods from before the suspension to go")
	verdict.Reopen = !slices.ContainsFunc(s.Pods, func(pod *corev1.Pod) bool {
		return s.Job.Owns(pod) && s.predatesResume(pod) && pod.DeletionTimestamp != nil
	})
	return verdict
}
