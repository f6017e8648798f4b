package cluster

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Machine is a resource that stands for a whole machine, so that one node can run short of them. Tasks that are not
// to compete add a suffix of their own.
const Machine corev1.ResourceName = "example.com/machine"

// SetMachines sets how many machines of a kind the node has. Pods that already hold one keep it.
func (c *Cluster) SetMachines(ctx context.Context, kind corev1.ResourceName, count int) error {
	machines := corev1.ResourceList{kind: *resource.NewQuantity(int64(count), resource.DecimalSI)}
	node := &corev1.Node{}
	node.Name = Node
	// The kubelet copies it to what is allocatable, so the scheduler never runs ahead of it.
	patch := mustJSON(map[string]any{"status": map[string]any{"capacity": machines}})
	if err := c.Client.Status().Patch(ctx, node, client.RawPatch(types.MergePatchType, patch)); err != nil {
		return err
	}
	return c.await(ctx, "the node's capacity", func(ctx context.Context) error {
		err := c.Client.Get(ctx, client.ObjectKeyFromObject(node), node)
		if have, set := node.Status.Allocatable[kind]; err == nil && (!set || have.Value() != int64(count)) {
			return errors.New("the kubelet has not taken it up")
		}
		return err
	})
}
