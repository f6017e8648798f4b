package cluster

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// KillContainer sends SIGKILL to all processes of a pod's first container.
func (c *Cluster) KillContainer(ctx context.Context, pod *corev1.Pod) error {
	return c.onContainer(ctx, pod, "kill", "--all", "--signal=SIGKILL")
}

// FreezeContainer stops them where they are, with their connections open, as a dead machine would leave them.
func (c *Cluster) FreezeContainer(ctx context.Context, pod *corev1.Pod) error {
	return c.onContainer(ctx, pod, "pause")
}

// ThawContainer lets them go on.
func (c *Cluster) ThawContainer(ctx context.Context, pod *corev1.Pod) error {
	return c.onContainer(ctx, pod, "resume")
}

func (c *Cluster) onContainer(ctx context.Context, pod *corev1.Pod, action ...string) error {
	id := strings.TrimPrefix(pod.Status.ContainerStatuses[0].ContainerID, "containerd://")
	_, err := output(ctx, "", "ctr", append(append([]string{"--namespace=k8s.io", "tasks"}, action...), id)...)
	return err
}
