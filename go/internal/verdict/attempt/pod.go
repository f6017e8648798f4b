package attempt

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/kueue"
)

// operatorInit is the init container in which workers wait for the Master. Its restarts are no fault.
const operatorInit = "init-pytorch"

// ComparePods orders pods as a person would: the master first, and worker-2 before worker-10.
func ComparePods(a, b *corev1.Pod) int {
	stemA, stemB := strings.TrimRight(a.Name, "0123456789"), strings.TrimRight(b.Name, "0123456789")
	return cmp.Or(cmp.Compare(stemA, stemB), cmp.Compare(len(a.Name), len(b.Name)), cmp.Compare(a.Name, b.Name))
}

// decisiveContainer returns the status of an init container that has failed, or else of the primary container, or nil.
func decisiveContainer(pod *corev1.Pod, primary string) *corev1.ContainerStatus {
	for i := range pod.Status.InitContainerStatuses {
		if status := &pod.Status.InitContainerStatuses[i]; initFailed(pod, status) {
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

func initFailed(pod *corev1.Pod, status *corev1.ContainerStatus) bool {
	exit := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated)
	if exit == nil || exit.ExitCode == 0 {
		return false
	}
	triesAgain := status.Name == operatorInit && pod.Status.Phase != corev1.PodFailed
	isSidecar := slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == status.Name && c.RestartPolicy != nil })
	return !triesAgain && !isSidecar
}

func condition(pod *corev1.Pod, kind corev1.PodConditionType, status corev1.ConditionStatus) *corev1.PodCondition {
	for i := range pod.Status.Conditions {
		if c := &pod.Status.Conditions[i]; c.Type == kind && c.Status == status {
			return c
		}
	}
	return nil
}

// conditionSince is zero if the condition does not hold, or has no time.
func conditionSince(pod *corev1.Pod, kind corev1.PodConditionType, status corev1.ConditionStatus) time.Time {
	if c := condition(pod, kind, status); c != nil {
		return c.LastTransitionTime.Time
	}
	return time.Time{}
}

func disruption(pod *corev1.Pod) *corev1.PodCondition {
	return condition(pod, corev1.DisruptionTarget, corev1.ConditionTrue)
}

// endedByKubelet is true for a pod that the kubelet stopped or refused, since it gives a reason to no other.
func endedByKubelet(pod *corev1.Pod) bool {
	return pod.Status.Reason != "" && pod.Status.Phase != corev1.PodPending
}

func takenAway(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp != nil || disruption(pod) != nil || endedByKubelet(pod) || pod.Status.Phase == corev1.PodUnknown
}

// PodEnded goes by the phase, which lags behind the containers.
func PodEnded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func restartsContainers(pod *corev1.Pod) bool {
	return pod.Spec.RestartPolicy != corev1.RestartPolicyNever && pod.Status.Phase != corev1.PodFailed
}

func overOwnStorageLimit(pod *corev1.Pod) bool {
	if pod.Status.Reason != "Evicted" || disruption(pod) != nil {
		return false
	}
	return strings.Contains(pod.Status.Message, "exceed") && strings.Contains(pod.Status.Message, "limit")
}

func deletionBegan(pod *corev1.Pod) time.Time {
	if pod.DeletionTimestamp == nil || pod.DeletionGracePeriodSeconds == nil {
		return time.Time{}
	}
	return pod.DeletionTimestamp.Add(-time.Duration(*pod.DeletionGracePeriodSeconds) * time.Second)
}

// takenAt is when the pod was lost, as near as its status tells, or zero.
func takenAt(pod *corev1.Pod) time.Time {
	return cmp.Or(silentSince(pod), conditionSince(pod, corev1.DisruptionTarget, corev1.ConditionTrue), deletionBegan(pod),
		conditionSince(pod, corev1.PodReady, corev1.ConditionFalse))
}

// silentSince returns when the node controller marked the pod unready. Only it does so without touching ContainersReady.
func silentSince(pod *corev1.Pod) time.Time {
	unready := condition(pod, corev1.PodReady, corev1.ConditionFalse)
	if unready == nil || unready.Reason == "ReadinessGatesNotReady" || condition(pod, corev1.ContainersReady, corev1.ConditionTrue) == nil {
		return time.Time{}
	}
	return unready.LastTransitionTime.Time
}

func gracePeriod(pod *corev1.Pod) time.Duration {
	return time.Duration(ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)) * time.Second
}

// LossReason is how a member was lost. Its values are stored in plugin state.
type LossReason string

// The reasons.
const (
	Deleted          LossReason = "deleted"
	Evicted          LossReason = "evicted"
	Preempted        LossReason = "preempted"
	NodeTainted      LossReason = "node-tainted"
	NodeRemoved      LossReason = "node-removed"
	NodeSilent       LossReason = "node-silent"
	StoppedByKubelet LossReason = "kubelet"
	Killed           LossReason = "killed"
	// ExitedEarly is an exit while the others train on: flytekit's after a signal, or that of an MPI host.
	ExitedEarly LossReason = "exited"
	// BrokenMachine is a fault of a GPU or the like, and FailedToStart an error before the pod had joined the others.
	BrokenMachine LossReason = "machine"
	FailedToStart LossReason = "start"
)

// isNodeDeath is true for the losses that Kubernetes notices late.
func (r LossReason) isNodeDeath() bool {
	return r == NodeSilent || r == NodeTainted || r == NodeRemoved
}

var disruptionReasons = map[string]LossReason{
	"EvictionByEvictionAPI":              Evicted,
	"DeletionByTaintManager":             NodeTainted,
	"DeletionByPodGC":                    NodeRemoved,
	corev1.PodReasonTerminationByKubelet: StoppedByKubelet,
}

// whyTaken returns how a pod was lost, with the platform's words for it.
func whyTaken(pod *corev1.Pod) (LossReason, string) {
	if target := disruption(pod); target != nil {
		return cmp.Or(disruptionReasons[target.Reason], Preempted), cmp.Or(pod.Status.Message, target.Message, target.Reason)
	}
	if eviction := kueue.Eviction(pod); eviction != nil {
		return Preempted, eviction.Message
	}
	switch {
	case pod.Status.Phase == corev1.PodUnknown || !silentSince(pod).IsZero():
		return NodeSilent, ""
	case pod.Status.Reason != "":
		return StoppedByKubelet, strings.TrimSuffix(pod.Status.Reason+": "+pod.Status.Message, ": ")
	default:
		return Deleted, ""
	}
}

// Blockage is a container that the kubelet cannot start.
type Blockage struct {
	Container, Image string
	*corev1.ContainerStateWaiting
}

// ByImage reports whether it is the image that cannot be had.
func (b *Blockage) ByImage() bool {
	return slices.Contains([]string{"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"}, b.Reason)
}

func (b *Blockage) byCreation() bool {
	return b.Reason == "CreateContainerError" || b.Reason == "CreateContainerConfigError"
}

// blockage returns the first container of a pending pod that cannot start, or nil.
func blockage(pod *corev1.Pod) *Blockage {
	if pod.Status.Phase != corev1.PodPending {
		return nil
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		blocked := &Blockage{Container: status.Name, Image: status.Image, ContainerStateWaiting: status.State.Waiting}
		if status.State.Waiting != nil && (blocked.ByImage() || blocked.byCreation()) {
			return blocked
		}
	}
	return nil
}
