package assess

import (
	"fmt"
	"strings"
	"time"

	pluginscore "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	corev1 "k8s.io/api/core/v1"
)

// creationTime is how long the operator gets to create pods before anyone asks why it has not.
const creationTime = 5 * time.Second

// cannotStart fails the task for a container that will not start, if the quorum needs its pod.
func (s *situation) cannotStart() *Verdict {
	stuck := s.filter(func(m *member) bool {
		blocked := m.blocked()
		return blocked != nil && s.since(m.blockedSince()) >= s.patience(blocked)
	})
	for _, m := range stuck {
		hosts := s.Job.Terms.FirstWorkerHosts && s.shortName(m) == "worker-0"
		if m.role == worker && !hosts && int(s.Job.workers)-len(stuck) >= int(s.Job.Terms.MinWorkers) {
			continue
		}
		blocked, code := m.blocked(), ContainerStartFailed
		if blocked.byImage() {
			code = ImagePullFailed
		}
		verdict := Fail(code, compose(m.subject()+" "+blocked.phrase(), blocked.Message)).blaming(m, s.Now)
		if s.next.Ran && m.state != running {
			verdict.charged(system, true) // the same pod has started before
		} else if blocked.Reason == "InvalidImageName" {
			verdict.charged(user, false)
		}
		return verdict
	}
	return nil
}

// blockedSince leaves out the time that a pod spent in its init containers, waiting for its peers.
func (m *member) blockedSince() time.Time {
	if initialized := condition(m.pod, corev1.PodInitialized, corev1.ConditionTrue); initialized != nil && initialized.LastTransitionTime.After(m.placedAt()) {
		return initialized.LastTransitionTime.Time
	}
	return m.placedAt()
}

func (s *situation) patience(blocked *blockage) time.Duration {
	switch blocked.Reason {
	case "InvalidImageName":
		return 0
	case "CreateContainerError":
		return s.Limits.CreateContainer
	case "CreateContainerConfigError":
		return s.Limits.ContainerConfig
	default:
		return s.Limits.ImagePull
	}
}

// podsMissing finds out why the operator has not created the pods that the quorum needs. When the API server
// refuses one, the operator writes no status, only an event.
func (s *situation) podsMissing() *Verdict {
	age := s.since(s.Job.GetCreationTimestamp().Time)
	if s.Job.Kind == kindPod || s.quorate() || s.present >= s.Job.pods() || age < creationTime {
		return nil
	}
	if s.Evidence.Refusal == nil {
		return &Verdict{Needs: Needs{Refusal: true}}
	}
	switch refusal := *s.Evidence.Refusal; {
	case strings.Contains(refusal, "exceeded quota"):
		if verdict := s.waitedTooLong(); verdict != nil {
			return verdict
		}
		_, words, _ := strings.Cut(refusal, "exceeded quota") // the rest names a pod, and changes with each try
		return inPhase(pluginscore.PhaseWaitingForResources, s.headcount()+"; the API server refuses pods: exceeded quota"+words)
	case refusedForGood(refusal, age > s.Limits.Operator):
		return Fail(PodRefused, compose(fmt.Sprintf("The API server refuses the pods of %s %s: %s", s.Job.Kind, s.Job.GetName(), refusal), ""))
	case s.present == 0 && !s.Job.acknowledged() && age > s.Limits.Operator:
		return Fail(OperatorUnresponsive, compose(fmt.Sprintf("The training operator has not acted on %s %s within %s",
			s.Job.Kind, s.Job.GetName(), s.Limits.Operator), refusal))
	default:
		return nil
	}
}

// refusedForGood gives a missing service account, and a quota that is still being counted, time to appear.
func refusedForGood(refusal string, overdue bool) bool {
	if strings.Contains(refusal, "service account") || strings.Contains(refusal, "status unknown for quota") {
		return overdue
	}
	return strings.Contains(refusal, "is forbidden") || strings.Contains(refusal, "denied") || strings.Contains(refusal, "is invalid")
}

// waitedTooLong bounds the time below the quorum: by quorum-timeout while the job holds machines, and by Flyte's
// pod-pending-timeout before it has run.
func (s *situation) waitedTooLong() *Verdict {
	if s.quorate() {
		s.next.BelowQuorumSince = 0
		return nil
	}
	if m := s.find(s.pendingTooLong); m != nil && !s.next.Ran {
		return Fail(PodPendingTimeout, compose(fmt.Sprintf("%s has been pending for more than %s: %s", m.subject(), s.Limits.Pending, m.hindrance()), "")).
			blaming(m, s.Now)
	}
	if s.find(s.holdsMachine) == nil {
		s.next.BelowQuorumSince = 0
		return nil
	}
	if s.next.BelowQuorumSince == 0 {
		s.next.BelowQuorumSince = s.belowQuorumSince().Unix()
	}
	if limit := s.Job.Terms.QuorumTimeout(); limit > 0 && s.since(time.Unix(s.next.BelowQuorumSince, 0)) >= limit {
		return Fail(QuorumLost, compose(fmt.Sprintf("Too few pods have run for %s: %s", limit, s.status()), s.next.LastLoss))
	}
	return nil
}

func (s *situation) pendingTooLong(m *member) bool {
	queued := len(m.pod.Spec.SchedulingGates) > 0
	return s.Limits.Pending > 0 && (m.state == unplaced || m.state == starting) && !queued && s.since(m.pod.CreationTimestamp.Time) >= s.Limits.Pending
}

// holdsMachine does not count the small store of a job that has yet to place a worker.
func (s *situation) holdsMachine(m *member) bool {
	return !m.gone && m.state != unplaced && m.state != exited && (m.role != store || s.next.Ran)
}

// belowQuorumSince takes the time from the pods, for the rounds that have no memory of it.
func (s *situation) belowQuorumSince() time.Time {
	if !s.next.Ran {
		first := s.Now
		for _, m := range s.filter(s.holdsMachine) {
			first = earlier(first, m.placedAt())
		}
		return first
	}
	var last time.Time
	for _, m := range s.filter(func(m *member) bool { return m.state == lost || m.state == unreachable }) {
		last = later(last, m.lostAt)
	}
	if last.Unix() < s.Memory.LastStartAt || s.next.Losses > s.Memory.Losses && s.next.LastLossAt > last.Unix() || s.next.Restarts > s.Memory.Restarts || last.IsZero() {
		return s.Now
	}
	return last
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
