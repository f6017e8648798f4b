package assess

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	pluginscore "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
)

// maxUnused bounds the spares that an outcome names.
const maxUnused = 64

// succeeded wants proof, and the pod that holds the result done with its upload.
func (s *situation) succeeded() *Verdict {
	if s.Evidence.Files == nil || s.next.Suspended || !s.proven() || len(s.stillWorking()) > 0 && !s.waitedOut() {
		return nil
	}
	verdict := inPhase(pluginscore.PhaseSuccess, "")
	for _, r := range s.reports {
		if r.class == closed && r.who != nil && len(verdict.Unused) < maxUnused {
			verdict.Unused = append(verdict.Unused, r.who.pod.Name)
		}
	}
	return verdict
}

func (s *situation) proven() bool {
	outputs := s.Evidence.Files.Outputs
	switch {
	case s.firstReport(isBug) != nil:
		return false
	case s.Job.led:
		// Every rank writes outputs.pb, so it proves nothing alone.
		undisturbed := !s.Job.Terms.Flytekit || s.losses() == 0
		return s.leaderFinished() && len(s.reports) == 0 && (outputs || !s.DeclaresOutputs && undisturbed)
	case s.Job.Terms.Flytekit:
		// Only rank 0 writes it. A task with no outputs may skip it on every rank.
		return outputs || !s.DeclaresOutputs && s.running == 0 && len(s.filter(finished)) >= int(max(s.Job.Terms.MinWorkers, 1))
	default:
		return s.find(finished) != nil && (outputs || !s.DeclaresOutputs)
	}
}

// finished is true for a pod that ran the task's code to a clean end. Without outputs.pb to vouch for it, a pod
// that lost a process to the OOM killer has not.
func finished(m *member) bool { return m.role != store && m.clean() && !m.oomKilled() }

func (s *situation) leaderFinished() bool {
	if s.chief != nil {
		return finished(s.chief) || s.chief.clean() && s.Evidence.Files.Outputs
	}
	// The operator has cleaned up after a job that the stock plugin launched.
	return s.Job.holds(kubeflowv1.JobSucceeded) && s.Evidence.Files.Outputs && s.Memory.Losses == 0
}

// firstToFinish returns the pod whose clean exit says that training is over, or nil. Under a leader, workers may be
// done long before it.
func (s *situation) firstToFinish() *member {
	return s.earliestExit(func(m *member) bool { return finished(m) && (!s.Job.led || m.role == leader) })
}

// stillWorking returns the pods that may yet write a result or an error. One that started after the end cannot.
func (s *situation) stillWorking() []*member {
	first := s.firstToFinish()
	return s.filter(func(m *member) bool {
		hostsRanks := s.Job.mpi() && m.role == worker
		late := first != nil && m.startedAt().After(first.exit.FinishedAt.Time)
		return m.role != store && !hostsRanks && (m.uploading() || m.state == running && m.exit == nil && !late)
	})
}

// waitedOut reports whether the pods that are still working have had their time.
func (s *situation) waitedOut() bool {
	first, working := s.firstToFinish(), s.stillWorking()
	proven := s.proven()
	switch {
	case proven && s.Job.Terms.Flytekit && !s.Job.led:
		return s.since(time.Unix(s.next.OutputsSeenAt, 0)) > deckTime
	case first == nil:
		return false
	case slices.ContainsFunc(working, (*member).uploading):
		return s.since(first.exit.FinishedAt.Time) > uploadTime
	case proven && s.Job.led, s.Job.Terms.Flytekit && !s.Job.led && len(working) > 1:
		// In the second case, training goes on: at its true end, all ranks but the first exit together.
		return s.since(first.exit.FinishedAt.Time) > settleTime
	default:
		return s.since(first.exit.FinishedAt.Time) > uploadTime
	}
}

// finishing keeps the task Running while the result is on its way, whatever happens to the other pods.
func (s *situation) finishing() *Verdict {
	if s.Evidence.Files == nil {
		return nil
	}
	first, working := s.firstToFinish(), s.stillWorking()
	switch {
	case first == nil && !s.proven() || len(working) == 0:
		return nil
	case !s.waitedOut():
		return inPhase(pluginscore.PhaseRunning, "Training has ended; waiting for "+s.names(working)+" to finish")
	case s.canReplace() && !s.Job.led:
		// Flytekit exits 0 on any SIGTERM, and the operator does not replace a pod that succeeded.
		s.removeAll(s.filter(finished))
		return nil
	case len(working) > 1 && s.Job.Terms.Flytekit && !s.Job.led:
		return Fail(Preempted, first.subject()+" exited with code 0 while training went on").blaming(first, first.exit.FinishedAt.Time)
	default:
		return Fail(NoResult, fmt.Sprintf("%s wrote no result within %s of the end of training", working[0].subject(), uploadTime)).
			blaming(working[0], s.Now)
	}
}

func (s *situation) names(members []*member) string {
	if len(members) > 3 {
		return fmt.Sprintf("%d pods", len(members))
	}
	var names []string
	for _, m := range members {
		names = append(names, cmp.Or(s.shortName(m), "the pod"))
	}
	return strings.Join(names, ", ")
}
