package attempt

import (
	"cmp"
	"strings"
	"time"

	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/flyte-elastic/flyte-elastic/go/internal/diagnose"
	"github.com/flyte-elastic/flyte-elastic/go/internal/outcome"
)

// recoveryTime is how long a restarted container has to run for its last exit to be history.
const recoveryTime = 3 * time.Minute

// readPods makes the members. A pod whose deletion was witnessed is read as it was before that.
func (b *builder) readPods() {
	b.Members = make(Members, 0, len(b.Pods)+len(b.Departures))
	departed := make(map[types.UID]*Member, len(b.Departures))
	exitedSlots := map[string]*Member{}
	for _, departure := range b.Departures {
		if b.Job.Owns(departure.Pod) && !b.PredatesResume(departure.Pod) {
			m := b.addDeparted(departure)
			if departed[m.UID] = m; m.State == Exited {
				exitedSlots[m.Slot] = m
			}
		}
	}
	for _, pod := range b.Pods {
		if m := departed[pod.UID]; m != nil {
			m.Gone, m.Pod = false, pod
		} else if b.Job.Owns(pod) && !b.LeavesForSuspension(pod) {
			if replaced := exitedSlots[b.addPod(pod, b.Now).Slot]; replaced != nil {
				b.lose(replaced, ExitedEarly, replaced.Exit.FinishedAt.Time)
			}
		}
	}
}

// PredatesResume reports whether a pod is from before the latest suspension.
func (a *Attempt) PredatesResume(pod *corev1.Pod) bool {
	return pod.CreationTimestamp.Unix() < a.Memory.ResumedAt
}

// LeavesForSuspension reports whether a suspension is taking the pod away, which is no fault.
func (a *Attempt) LeavesForSuspension(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp != nil && a.PredatesResume(pod)
}

func (b *builder) addDeparted(departure Departure) *Member {
	known := len(b.Members)
	m := b.addPod(departure.Pod, departure.At)
	for _, run := range b.Members[known:] {
		run.Gone = true
	}
	cutShort := m.IsPending() || m.State == Running || m.State == Silent || m.Uploading()
	if cutShort || m.State == Exited && b.awaitsLastWord(m, departure.At) {
		reason, _ := whyTaken(m.Pod)
		b.lose(m, reason, cmp.Or(silentSince(m.Pod), departure.At))
	}
	return m
}

// addPod adds the members of a pod, as of a time, and returns the latest.
func (b *builder) addPod(pod *corev1.Pod, now time.Time) *Member {
	m := &Member{
		ID:   ID{Slot: strings.TrimPrefix(strings.TrimPrefix(pod.Name, b.Job.GetName()), "-"), UID: pod.UID},
		Role: b.roleOf(pod), Pod: pod, Container: decisiveContainer(pod, b.Job.Terms.Container),
	}
	if m.Container != nil {
		b.readRun(m)
		b.addRunBefore(m, now)
	}
	b.readState(m, now)
	b.Members = append(b.Members, m)
	return m
}

func (b *builder) roleOf(pod *corev1.Pod) Role {
	switch {
	case b.Job.Layout == SinglePod || strings.EqualFold(pod.Labels[kubeflowv1.ReplicaTypeLabel], "worker"):
		return Worker
	case b.Job.Layout == PeersAndStore:
		return Store
	default:
		return Leader
	}
}

// readRun reads the container's latest run. While the kubelet backs off from a restart, that is in its last state.
func (b *builder) readRun(m *Member) {
	status := m.Container
	if status.State.Running == nil || b.failedInInit(m) {
		m.Exit = cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated)
	}
	switch {
	case b.failedInInit(m):
		return
	case m.Exit != nil:
		m.StartedAt = startOf(m.Pod, m.Exit)
	case status.State.Running != nil:
		m.StartedAt = cmp.Or(status.State.Running.StartedAt.Time, m.Pod.CreationTimestamp.Time, time.Unix(1, 0))
	}
	m.Run = status.RestartCount
}

func (b *builder) failedInInit(m *Member) bool { return m.Container.Name != b.Job.Terms.Container }

// startOf is zero for a container that the runtime could not start, or that the kubelet wrote off unstarted.
func startOf(pod *corev1.Pod, exit *corev1.ContainerStateTerminated) time.Time {
	writtenOff := exit.Reason == "ContainerStatusUnknown" && strings.HasPrefix(pod.Status.Message, "Pod was rejected")
	if writtenOff || exit.Reason == "StartError" || exit.Reason == "ContainerCannotRun" {
		return time.Time{}
	}
	return cmp.Or(exit.StartedAt.Time, pod.CreationTimestamp.Time, time.Unix(1, 0))
}

// addRunBefore adds the run that came before a member's, unless the container has recovered from it.
func (b *builder) addRunBefore(m *Member, now time.Time) {
	exit := m.Container.LastTerminationState.Terminated
	if exit == nil || exit == m.Exit || !m.HasRun() || startOf(m.Pod, exit).IsZero() {
		return
	}
	if recovered := m.endOrNow(now).Sub(m.StartedAt) > recoveryTime; recovered {
		return
	}
	before := *m
	before.Run, before.Restarted, before.Exit, before.StartedAt = m.Run-1, true, exit, startOf(m.Pod, exit)
	b.readExit(&before)
	b.Members = append(b.Members, &before)
}

func (m *Member) endOrNow(now time.Time) time.Time {
	if m.Exit != nil {
		return m.Exit.FinishedAt.Time
	}
	return now
}

func (b *builder) readState(m *Member, now time.Time) {
	pod := m.Pod
	switch refusal, refused := refusalOf(m); {
	case b.stoppedByPlugin(pod):
		m.State = Stopped
	case pastOwnDeadline(pod) || overOwnStorageLimit(pod):
		m.State = OverLimit
	case refused:
		m.State, m.Left = Rejected, newFact(NeverRan, FromPod, m, m.PlacedAt())
		m.Left.Cause = refusal
	case takenAway(pod):
		reason, _ := whyTaken(pod)
		b.lose(m, reason, cmp.Or(takenAt(pod), m.endOrNow(now)))
	case m.Exit != nil:
		b.readExit(m)
	case podEnded(pod):
		b.lose(m, Deleted, cmp.Or(takenAt(pod), now))
	case m.HasRun() && !silentSince(pod).IsZero():
		b.lose(m, NodeSilent, silentSince(pod))
		m.State = Silent
	case m.HasRun():
		m.State = Running
	case pod.Spec.NodeName != "":
		m.State = Starting
	}
}

// readExit sets apart the exits that say nothing about the task's code.
func (b *builder) readExit(m *Member) {
	m.State = Exited
	exitedAt, hostsRanks := m.Exit.FinishedAt.Time, b.Job.Layout == LauncherAndHosts && m.Role == Worker
	restarts := m.Restarted || restartsContainers(m.Pod)
	switch {
	case m.OutOfMemory():
	case hostsRanks && b.Job.Recovery == Replacement:
		b.lose(m, ExitedEarly, exitedAt)
	case restarts && b.Job.Recovery == RestartInPlace:
	case restarts && b.Job.Recovery == Replacement && diagnose.KilledFromOutside("", exitOf(m)):
		b.lose(m, Killed, exitedAt)
		m.State = Starting // it disturbs training, but keeps its pod
	case diagnose.KilledFromOutside(m.Exit.Message, exitOf(m)):
		b.lose(m, Killed, exitedAt)
	}
}

func exitOf(m *Member) diagnose.Exit {
	return diagnose.Exit{Code: m.Exit.ExitCode, Reason: m.Exit.Reason}
}

func (b *builder) lose(m *Member, reason LossReason, at time.Time) {
	m.State, m.Left = Lost, newFact(Left, FromPod, m, at)
	m.Left.Loss = reason
	_, m.Left.Cause.Summary = whyTaken(m.Pod)
	if !m.HasRun() {
		m.Left.Kind = NeverRan
	}
}

// refusalOf returns why the node would not run a pod: the kubelet did not admit it, or the machine cannot start it.
func refusalOf(m *Member) (diagnose.Cause, bool) {
	var cause diagnose.Cause
	switch {
	case m.HasRun() || disruption(m.Pod) != nil:
		return cause, false
	case endedByKubelet(m.Pod):
		cause = diagnose.StartFailure(m.Pod.Status.Reason, m.Pod.Status.Message)
		_, words := whyTaken(m.Pod)
		cause.Summary = cmp.Or(cause.Summary, words)
		return cause, true
	case m.Exit != nil && startOf(m.Pod, m.Exit).IsZero():
		cause = diagnose.StartFailure(m.Exit.Reason, m.Exit.Message)
	case blockage(m.Pod) != nil:
		cause = diagnose.StartFailure(blockage(m.Pod).Reason, blockage(m.Pod).Message)
	}
	return cause, cause.Kind == diagnose.MachineFault
}

// stoppedByPlugin recognises the two ways in which the plugin frees a machine: a deadline of a second, and deletion.
func (b *builder) stoppedByPlugin(pod *corev1.Pod) bool {
	if b.Job.Recorded == nil || disruption(pod) != nil {
		return false
	}
	record := b.Job.condition(outcome.Condition)
	deletedAfterwards := record != nil && !deletionBegan(pod).Before(record.LastTransitionTime.Time)
	return deletedAfterwards || ptr.Deref(pod.Spec.ActiveDeadlineSeconds, 0) == 1
}
