package assess

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// shortName is the pod's name without the job's, such as "worker-1".
func (s *situation) shortName(m *member) string {
	if m.role == store {
		return "store"
	}
	return strings.TrimPrefix(strings.TrimPrefix(m.pod.Name, s.Job.GetName()+"-"), s.Job.GetName())
}

// subject starts a sentence about a member.
func (m *member) subject() string {
	subject := "Pod " + m.pod.Name
	if m.role == store {
		subject = "The rendezvous store, pod " + m.pod.Name + ","
	}
	if m.pod.Spec.NodeName != "" {
		subject += " on node " + m.pod.Spec.NodeName
	}
	return subject
}

func (s *situation) lossSentence(m *member) string { return m.subject() + " " + m.lossPhrase() }

const (
	causeEvicted   LossCause = "evicted"
	causePreempted LossCause = "preempted"
	causeNode      LossCause = "node"
	causeDeleted   LossCause = "deleted"
	causeExited    LossCause = "exited"
)

func (m *member) lossPhrase() string {
	_, phrase := m.loss()
	return phrase
}

func (m *member) loss() (LossCause, string) {
	status := &m.pod.Status
	if target := condition(m.pod, corev1.DisruptionTarget, corev1.ConditionTrue); target != nil {
		return disruption(target, status.Message)
	}
	switch {
	case m.state == unreachable || status.Phase == corev1.PodUnknown:
		return causeNode, "stopped responding with its node"
	case status.Reason != "":
		return causeNode, fmt.Sprintf("was stopped by the kubelet (%s): %s", status.Reason, status.Message)
	case m.pod.DeletionTimestamp != nil || m.exit == nil || m.gone && m.status.State.Running != nil:
		return causeDeleted, "was deleted"
	case killed(m.exit):
		return causeExited, fmt.Sprintf("was killed (exit code %d)", m.exit.ExitCode)
	default:
		return causeExited, fmt.Sprintf("exited with code %d while training went on", m.exit.ExitCode)
	}
}

func disruption(target *corev1.PodCondition, podMessage string) (LossCause, string) {
	switch target.Reason {
	case "EvictionByEvictionAPI":
		return causeEvicted, "was evicted"
	case "DeletionByTaintManager":
		return causeNode, "was evicted by a node taint"
	case "DeletionByPodGC":
		return causeNode, "was lost with its node"
	case corev1.PodReasonTerminationByKubelet:
		return causeNode, "was stopped by the kubelet: " + cmp.Or(podMessage, target.Message)
	default:
		return causePreempted, "was preempted: " + cmp.Or(target.Message, target.Reason)
	}
}

// hindrance says why a member is not running.
func (m *member) hindrance() string {
	switch m.state {
	case unplaced:
		if refused := condition(m.pod, corev1.PodScheduled, corev1.ConditionFalse); refused != nil {
			words, _, _ := strings.Cut(cmp.Or(refused.Message, refused.Reason), " preemption:")
			words, _, _ = strings.Cut(words, " no new claims to deallocate")
			return strings.TrimRight(words, ".,")
		}
		return "waiting for a node"
	case starting:
		if blocked := m.blocked(); blocked != nil {
			return blocked.phrase()
		}
		return "starting"
	case exited:
		return fmt.Sprintf("exited with code %d", m.exit.ExitCode)
	case lost, unreachable:
		return m.lossPhrase()
	default:
		return ""
	}
}

// blockage is a container that the kubelet cannot start.
type blockage struct {
	container, image string
	*corev1.ContainerStateWaiting
}

var (
	imageReasons  = []string{"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"}
	createReasons = []string{"CreateContainerError", "CreateContainerConfigError"}
)

// blocked returns the first container of the pod that cannot start, or nil.
func (m *member) blocked() *blockage {
	if m.pod.Status.Phase != corev1.PodPending || m.state == lost {
		return nil
	}
	for _, status := range slices.Concat(m.pod.Status.InitContainerStatuses, m.pod.Status.ContainerStatuses) {
		if waiting := status.State.Waiting; waiting != nil && (slices.Contains(imageReasons, waiting.Reason) || slices.Contains(createReasons, waiting.Reason)) {
			return &blockage{container: status.Name, image: status.Image, ContainerStateWaiting: waiting}
		}
	}
	return nil
}

func (b *blockage) byImage() bool { return slices.Contains(imageReasons, b.Reason) }

// phrase leaves out the kubelet's message, which alternates while it backs off and would make an event each time.
func (b *blockage) phrase() string {
	if b.byImage() {
		return "cannot pull image " + b.image
	}
	return "cannot start container " + b.container
}

func (m *member) memoryLimit() string {
	for _, container := range slices.Concat(m.pod.Spec.InitContainers, m.pod.Spec.Containers) {
		if limit, set := container.Resources.Limits[corev1.ResourceMemory]; set && container.Name == m.status.Name {
			return "its limit is " + limit.String()
		}
	}
	return "it has no limit, so its node ran out"
}
