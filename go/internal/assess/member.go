package assess

import (
	"cmp"
	"slices"
	"strings"
	"time"

	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	corev1 "k8s.io/api/core/v1"
)

type role uint8

const (
	worker role = iota
	leader
	store
)

type state uint8

const (
	unplaced    state = iota // has no node
	starting                 // has a node, and its primary container has not started
	running                  // includes a container that has been restarted
	unreachable              // was running when its node fell silent; it may come back
	exited                   // ended by itself
	lost                     // was taken away
)

// member is one pod, as far as a verdict cares.
type member struct {
	pod   *corev1.Pod
	role  role
	state state
	// status is the primary container's, or that of an init container which has failed.
	status *corev1.ContainerStatus
	// exit is the latest time that container ended by itself. A running member can have one, under OnFailure.
	exit *corev1.ContainerStateTerminated
	// lostAt is when a lost or unreachable member became so.
	lostAt time.Time
	// gone marks a pod known only from its departure.
	gone bool
	// reported marks a member whose error file has been read.
	reported bool
}

// operatorInit is the init container in which workers wait for the Master. Its restarts are no fault.
const operatorInit = "init-pytorch"

// ComparePods orders pods as a person would: the master first, and worker-2 before worker-10.
func ComparePods(a, b *corev1.Pod) int {
	stemA, stemB := strings.TrimRight(a.Name, "0123456789"), strings.TrimRight(b.Name, "0123456789")
	return cmp.Or(cmp.Compare(stemA, stemB), cmp.Compare(len(a.Name), len(b.Name)), cmp.Compare(a.Name, b.Name))
}

func newMember(job *Job, pod *corev1.Pod, now time.Time) member {
	m := member{pod: pod, role: roleOf(job, pod), status: telling(pod, job.Terms.Container)}
	var current corev1.ContainerState
	if m.status != nil {
		current = m.status.State
		m.exit = cmp.Or(current.Terminated, m.status.LastTerminationState.Terminated)
	}
	switch {
	case disrupted(pod) || pod.DeletionTimestamp != nil:
		m.lose(disruptedAt(pod, now))
	case current.Running != nil && m.status.Name == job.Terms.Container && pod.Status.Phase != corev1.PodFailed:
		m.state = running
		if silent := silentSince(pod); !silent.IsZero() {
			m.state, m.lostAt = unreachable, silent
		}
	case m.exit != nil:
		m.state = exited
	case pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded:
		m.lose(disruptedAt(pod, now))
	case pod.Spec.NodeName != "":
		m.state = starting
	}
	m.excuseExit(job, now)
	return m
}

func (m *member) lose(at time.Time) {
	m.state, m.lostAt = lost, at
}

// excuseExit reinterprets the exits that say nothing about the task's code.
func (m *member) excuseExit(job *Job, now time.Time) {
	if m.exit == nil || m.state == lost || m.oomKilled() && m.state == exited {
		return
	}
	restarts := m.pod.Spec.RestartPolicy != corev1.RestartPolicyNever && m.pod.Status.Phase != corev1.PodFailed
	switch {
	case m.state != exited && now.Sub(m.startedAt()) > 2*settleTime:
		m.exit = nil // long since recovered
	case m.oomKilled():
	case job.mpi() && m.role == worker && (job.Terms.Replace || killed(m.exit)):
		m.lose(m.exit.FinishedAt.Time) // an MPI worker only hosts ranks
	case !killed(m.exit) || job.Terms.RestartInPlace && restarts:
	case job.Terms.Replace && restarts:
		m.exit = nil
		if m.state == exited {
			m.state = starting
		}
	default:
		m.lose(m.exit.FinishedAt.Time)
	}
}

// killed recognises SIGKILL and SIGTERM, and a container that vanished with its node.
func killed(exit *corev1.ContainerStateTerminated) bool {
	return exit.ExitCode == 137 || exit.ExitCode == 143 || exit.ExitCode == 247 || exit.Reason == "Unknown"
}

func roleOf(job *Job, pod *corev1.Pod) role {
	switch {
	case job.Kind == kindPod || strings.EqualFold(pod.Labels[kubeflowv1.ReplicaTypeLabel], "worker"):
		return worker
	case job.Terms.Store:
		return store
	default:
		return leader
	}
}

// telling returns the status of the container that tells the pod's story, or nil.
func telling(pod *corev1.Pod, primary string) *corev1.ContainerStatus {
	for i := range pod.Status.InitContainerStatuses {
		status := &pod.Status.InitContainerStatuses[i]
		exit := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated)
		retried := status.Name == operatorInit && pod.Status.Phase != corev1.PodFailed
		if exit != nil && exit.ExitCode != 0 && !retried && !isSidecar(pod, status.Name) {
			return status
		}
	}
	for i := range pod.Status.ContainerStatuses {
		if pod.Status.ContainerStatuses[i].Name == primary {
			return &pod.Status.ContainerStatuses[i]
		}
	}
	return nil
}

func isSidecar(pod *corev1.Pod, initContainer string) bool {
	return slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool {
		return c.Name == initContainer && c.RestartPolicy != nil
	})
}

func condition(pod *corev1.Pod, kind corev1.PodConditionType, status corev1.ConditionStatus) *corev1.PodCondition {
	for i := range pod.Status.Conditions {
		if c := &pod.Status.Conditions[i]; c.Type == kind && c.Status == status {
			return c
		}
	}
	return nil
}

// disrupted reports whether the platform has taken the pod away. The kubelet gives a reason only to a pod that it
// has stopped or refused.
func disrupted(pod *corev1.Pod) bool {
	return condition(pod, corev1.DisruptionTarget, corev1.ConditionTrue) != nil ||
		pod.Status.Phase == corev1.PodUnknown ||
		pod.Status.Reason != "" && pod.Status.Phase != corev1.PodPending
}

// overran reports whether the kubelet evicted the pod for exceeding its own storage limit.
func overran(pod *corev1.Pod) bool {
	return pod.Status.Reason == "Evicted" && condition(pod, corev1.DisruptionTarget, corev1.ConditionTrue) == nil &&
		strings.Contains(pod.Status.Message, "exceed") && strings.Contains(pod.Status.Message, "limit")
}

func disruptedAt(pod *corev1.Pod, now time.Time) time.Time {
	if target := condition(pod, corev1.DisruptionTarget, corev1.ConditionTrue); target != nil && !target.LastTransitionTime.IsZero() {
		return target.LastTransitionTime.Time
	}
	if pod.DeletionTimestamp != nil && pod.DeletionGracePeriodSeconds != nil {
		return pod.DeletionTimestamp.Add(-time.Duration(*pod.DeletionGracePeriodSeconds) * time.Second)
	}
	if unready := condition(pod, corev1.PodReady, corev1.ConditionFalse); unready != nil && !unready.LastTransitionTime.IsZero() {
		return unready.LastTransitionTime.Time
	}
	return now
}

// silentSince returns when the node controller marked the pod unready. Only it does so without touching ContainersReady.
func silentSince(pod *corev1.Pod) time.Time {
	unready := condition(pod, corev1.PodReady, corev1.ConditionFalse)
	if unready == nil || unready.Reason == "ReadinessGatesNotReady" || condition(pod, corev1.ContainersReady, corev1.ConditionTrue) == nil {
		return time.Time{}
	}
	return unready.LastTransitionTime.Time
}

// startedAt is when the current run of the container began, or zero.
func (m *member) startedAt() time.Time {
	if m.status == nil || m.status.State.Running == nil {
		return time.Time{}
	}
	return m.status.State.Running.StartedAt.Time
}

// placedAt is when the pod got its node.
func (m *member) placedAt() time.Time {
	if placed := condition(m.pod, corev1.PodScheduled, corev1.ConditionTrue); placed != nil && !placed.LastTransitionTime.IsZero() {
		return placed.LastTransitionTime.Time
	}
	return m.pod.CreationTimestamp.Time
}

// oomKilled is also true for a container that outlived the killed process, whatever its exit code.
func (m *member) oomKilled() bool {
	return m.exit != nil && m.exit.Reason == string(OOMKilled)
}

// ended reports whether the member's container has ended by itself, even if it runs again now.
func (m *member) ended() bool { return m.exit != nil && m.state != lost }

func (m *member) crashed() bool { return m.ended() && m.exit.ExitCode != 0 }

// clean reports whether the member exited 0, undisturbed, and left no error file.
func (m *member) clean() bool { return m.ended() && m.exit.ExitCode == 0 && !m.reported }

// uploading reports whether Flyte's co-pilot has yet to finish with the member's outputs.
func (m *member) uploading() bool {
	return m.state == exited && slices.ContainsFunc(m.pod.Status.InitContainerStatuses, func(s corev1.ContainerStatus) bool {
		return strings.HasSuffix(s.Name, "uploader") && s.State.Running != nil
	})
}
