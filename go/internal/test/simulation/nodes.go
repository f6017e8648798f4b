package simulation

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/placement"
)

// Kubernetes' defaults for a node that stops reporting.
const (
	unreadyAfter = 50
	taintedAfter = unreadyAfter + 300
)

// node has room for one pod.
type node struct {
	name string
	// From cutAt until backAt it is cut off.
	cutAt, backAt int
	cutFrom       side
	// removedAt is when a dead node leaves the cluster. It is 0 for a live one.
	removedAt int

	preempted, rejectsPods, hasBadGPU bool
}

// side is what a node is cut off from. Kubernetes alone is as when its kubelet hangs.
type side string

const (
	otherPods    side = "other pods"
	controlPlane side = "Kubernetes"
	everything   side = "everything"
)

func (n *node) isConnected(now int) bool { return now >= n.backAt || n.cutFrom == controlPlane }
func (n *node) reports(now int) bool     { return now >= n.backAt || n.cutFrom == otherPods }

// nodePool has the free nodes, which win pods in their order.
type nodePool struct {
	free  []*node
	added int
	// withheldUntil is when nodes can be added again.
	withheldUntil int
}

func (p *nodePool) newNode() *node {
	p.added++
	return &node{name: fmt.Sprint("node-", p.added)}
}

func (w *world) schedule(p *pod) {
	ruledOut, pool := placement.RuledOut(&p.Spec), &w.nodes
	i := slices.IndexFunc(pool.free, func(n *node) bool { return !slices.Contains(ruledOut, n.name) && n.reports(w.now) })
	switch {
	case i >= 0:
		p.node = pool.free[i]
		pool.free = slices.Delete(pool.free, i, i+1)
	case w.now-p.createdAt >= w.task.machineTime && w.now >= pool.withheldUntil:
		p.node = pool.newNode()
	case len(p.Status.Conditions) > 0:
		return
	case len(pool.free) > 0:
		p.edit().Unschedulable("no node is available: some didn't match Pod's node affinity/selector.")
		return
	default:
		p.edit().Unschedulable("no node is available: Insufficient nvidia.com/gpu.")
		return
	}
	p.startAt, p.holdsNode = w.now+w.between(1, 8), true
	p.edit().On(p.node.name).Waiting("PodInitializing")
}

func (w *world) freeNode(p *pod) {
	if p.holdsNode && !p.node.preempted && p.node.removedAt == 0 {
		w.nodes.free = append(w.nodes.free, p.node)
	}
	p.holdsNode = false
}

// controlSilentNode does what the control plane does for the pod of a node that it does not hear from.
func (w *world) controlSilentNode(p *pod) {
	switch silence := w.now - p.node.cutAt; {
	case p.removed:
	case p.node.removedAt != 0 && w.now >= p.node.removedAt:
		p.edit().Condition(corev1.DisruptionTarget, corev1.ConditionTrue, "DeletionByPodGC", "", w.now)
		w.api.remove(p)
	case p.ended():
	case silence >= taintedAfter && p.DeletionTimestamp == nil:
		p.edit().Condition(corev1.DisruptionTarget, corev1.ConditionTrue, "DeletionByTaintManager", "", w.now)
		w.api.delete(p, p.grace())
	case silence >= unreadyAfter && p.isReady():
		p.edit().Silent(w.now)
		p.markedUnready, p.fellSilent = true, true
	}
}
