package assess

import (
	"cmp"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// deadNodeTime is how long past its grace period a pod may stay Terminating, before its node counts as dead.
const deadNodeTime = time.Minute

// canReplace is false once the operator has stopped creating pods.
func (s *situation) canReplace() bool { return s.Job.Terms.Replace && !s.Job.Finished() }

// workerLost applies the retry policy.
func (s *situation) workerLost() *Verdict {
	if s.Job.Terms.Replace && s.Job.led && s.chief != nil && s.chief.state == lost {
		return s.preempted(s.chief)
	}
	if s.losses() > 0 && !s.canReplace() {
		return s.preempted(s.firstLoss)
	}
	if !s.Job.Terms.Replace {
		return nil
	}
	if used := s.next.Losses + s.next.Restarts; used > s.Job.Terms.MaxReplacements {
		return Fail(TooManyReplacements, compose(fmt.Sprintf("Workers were replaced or restarted %d times, and max-replacements is %d",
			used, s.Job.Terms.MaxReplacements), s.next.LastLoss))
	}
	if s.Memory.Ran && (s.next.Losses > s.Memory.Losses || s.next.Restarts > s.Memory.Restarts || s.joined) {
		return s.guardCheckpoint(cmp.Or(s.next.LastLoss, "A worker was restarted"))
	}
	return nil
}

// preempted names the member if it is still known, and otherwise what an earlier round remembered.
func (s *situation) preempted(m *member) *Verdict {
	if m == nil {
		return Fail(Preempted, s.next.LastLoss)
	}
	return Fail(Preempted, compose(s.lossSentence(m), "")).blaming(m, m.lostAt)
}

// guardCheckpoint ends the attempt where the workers are about to start over. Flytekit restores only the previous
// attempt's checkpoint, so they would discard what this one has saved.
func (s *situation) guardCheckpoint(cause string) *Verdict {
	switch {
	case !s.Job.Terms.GuardCheckpoint:
		return nil
	case s.Evidence.Checkpoint == nil:
		return &Verdict{Needs: Needs{Checkpoint: true}}
	case *s.Evidence.Checkpoint == NoCheckpoint:
		return nil
	case *s.Evidence.Checkpoint == CheckpointUnknown:
		s.tell("Cannot check for a Flyte checkpoint, since propeller cannot list the raw output bucket. " +
			"Training goes on, and ctx.checkpoint will not restore what this attempt has saved")
		return nil
	default:
		return Fail(Preempted, compose(cause+". The attempt ends so that the next one resumes from its Flyte checkpoint",
			"ctx.checkpoint restores only the previous attempt. A task that reads its own checkpoints can set flyte-elastic/retry-policy to replica."))
	}
}

// holes returns the lost workers that the operator would never replace: it waits for the old pod to be gone, and
// deletes neither one that exited 0 on a node shutdown, nor any MPI worker.
func (s *situation) holes() []Removal {
	if !s.canReplace() {
		return nil
	}
	var holes []Removal
	for _, m := range s.filter(func(m *member) bool { return m.state == lost && m.role == worker && !m.gone }) {
		deletion, phase := m.pod.DeletionTimestamp, m.pod.Status.Phase
		switch {
		case deletion == nil && (phase == corev1.PodSucceeded || phase == corev1.PodFailed || m.status != nil && m.status.State.Terminated != nil):
			holes = append(holes, Removal{Pod: m.pod})
		case deletion != nil && s.since(deletion.Time) > deadNodeTime && ptr.Deref(m.pod.DeletionGracePeriodSeconds, 1) > 0:
			holes = append(holes, Removal{Pod: m.pod, Force: true})
		}
	}
	return holes
}

func (s *situation) removeAll(members []*member) {
	for _, m := range members {
		if !m.gone {
			s.remove = append(s.remove, Removal{Pod: m.pod})
		}
	}
}
