package cluster

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const kwok = "kwok"

// FakeKubelet is how a fake node treats its pods. It names a file of kwok's configuration.
type FakeKubelet string

// The kinds of fake kubelet.
const (
	// Healthy shows each pod as Running, and runs nothing.
	Healthy FakeKubelet = "kwok-healthy.yaml"
	// Rejecting fails each pod at admission.
	Rejecting FakeKubelet = "kwok-rejecting.yaml"
)

// AddFakeNode adds a node that kwok plays. A taint that is named as its kind of machine keeps other pods off.
func (c *Cluster) AddFakeNode(ctx context.Context, name string, kubelet FakeKubelet, kind corev1.ResourceName, machines int) error {
	room := corev1.ResourceList{
		corev1.ResourceCPU: resource.MustParse("1k"), corev1.ResourceMemory: resource.MustParse("4Ti"),
		corev1.ResourcePods: resource.MustParse("2k"), kind: *resource.NewQuantity(int64(machines), resource.DecimalSI),
	}
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name}},
		Spec:       corev1.NodeSpec{Taints: []corev1.Taint{{Key: string(kind), Effect: corev1.TaintEffectNoSchedule}}},
		Status:     corev1.NodeStatus{Capacity: room, Allocatable: room},
	}
	if err := errors.Join(
		c.Client.Create(ctx, node),
		c.startAs(name, kwok, "--kubeconfig=admin.kubeconfig", "--manage-single-node="+name, "--cidr=10.250.0.1/16",
			"--node-lease-duration-seconds=40", "--config="+c.home.state(string(kubelet))),
	); err != nil {
		return err
	}
	return c.await(ctx, "the fake node", func(ctx context.Context) error {
		err := c.Client.Get(ctx, client.ObjectKeyFromObject(node), node)
		if err == nil && len(node.Spec.Taints) > 1 {
			return fmt.Errorf("it is not ready: %v", node.Spec.Taints)
		}
		return err
	})
}

// KillFakeNode stops the node's heartbeats and leaves its pods as they are, as a power cut would.
func (c *Cluster) KillFakeNode(name string) { c.kill(name) }

// RemoveFakeNode takes the node out of the cluster.
func (c *Cluster) RemoveFakeNode(ctx context.Context, name string) error {
	c.KillFakeNode(name)
	return client.IgnoreNotFound(c.Client.Delete(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}))
}
