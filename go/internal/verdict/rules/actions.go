package rules

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/flyte-elastic/flyte-elastic/go/internal/diagnose"
	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/ownpods"
	"github.com/flyte-elastic/flyte-elastic/go/internal/timing"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
)

const (
	// A node is avoided once it has rejected this many pods. One rejection is often only the scheduler's race with the kubelet.
	rejectionsToAvoid = 3
	maxAvoidedNodes   = 32
)

// Actions are for the plugin to take.
type Actions struct {
	// Remove lists pods to delete, so that they are replaced.
	Remove []Removal
	// Avoid lists nodes to rule out in the workers' template.
	Avoid []string
	// Reopen asks for the job's terminal condition to be cleared, so that the operator creates its pods again.
	Reopen bool
	// SuspectNode has failed the attempt, and the next one should go elsewhere.
	SuspectNode string

	// The rest are for a job without an operator.
	Create []ownpods.PodID
	// Release lists pods to free of Kueue's finalizer.
	Release []*corev1.Pod
	// Blame has a fault of each node to avoid from now on. ClearAvoided asks to drop those avoided so far.
	Blame        attempt.Facts
	ClearAvoided bool
}

// Removal is a pod to delete.
type Removal struct {
	Pod *corev1.Pod
	// Force is for a pod whose node will never confirm the deletion.
	Force bool
	// Frozen is for one that would save nothing in a long grace period.
	Frozen bool
}

// podsInTheWay returns the workers that the operator would never replace: it waits for the old pod to be gone, and
// deletes neither one that exited 0, nor one that cannot start or restart, nor any MPI worker.
func podsInTheWay(a *attempt.Attempt) (removals []Removal) {
	if !a.Job.ReplacesWorkers() || a.Memory.Suspended {
		return nil
	}
	for _, m := range a.Members {
		switch replaceable := m.Role == attempt.Worker || m.Role == attempt.Coordinator; {
		case !replaceable || !m.IsCurrent():
		case m.Pod.DeletionTimestamp == nil && needsReplacing(a, m):
			removals = append(removals, Removal{Pod: m.Pod, Frozen: isFrozen(a, m)})
		case stuckOnDeadNode(a, m.Pod):
			removals = append(removals, Removal{Pod: m.Pod, Force: true})
		}
	}
	return removals
}

func needsReplacing(a *attempt.Attempt, m *attempt.Member) bool {
	ended := attempt.PodEnded(m.Pod)
	switch m.State {
	case attempt.Running, attempt.Silent:
		return isFrozen(a, m)
	case attempt.Restarting:
		return a.Since(m.Left.At) > timing.KubeletRestart
	case attempt.Lost:
		return (ended || m.Exit != nil) && !a.MayFailInEveryPod(m)
	case attempt.Rejected:
		return slices.Contains(a.Job.AvoidedNodes, m.Left.Node) || ended && a.Since(m.Left.At) >= timing.RejectionPace
	default:
		return ended && wasCutOff(a, m.Error)
	}
}

// isFrozen gives a silent coordinator no time to come back, since workers could then find it beside its successor.
func isFrozen(a *attempt.Attempt, m *attempt.Member) bool {
	return a.SilentFor(m) > timing.Frozen || m.Role == attempt.Coordinator && m.State == attempt.Silent
}

// wasCutOff is true for a worker that never reached the others, who have trained on without it.
func wasCutOff(a *attempt.Attempt, f *attempt.Fact) bool {
	if f == nil || f.ErrorRole != attempt.Bystander || f.Cause.Kind == diagnose.RunOver {
		return false
	}
	return a.Since(f.SeenAt) >= timing.Settle
}

func stuckOnDeadNode(a *attempt.Attempt, pod *corev1.Pod) bool {
	graceful := pod.DeletionTimestamp != nil && ptr.Deref(pod.DeletionGracePeriodSeconds, 1) > 0
	return graceful && a.Since(pod.DeletionTimestamp.Time) > timing.DeadNode
}

func suspectNode(v *Verdict) string {
	if v.Fact == nil {
		return ""
	}
	if rejected := v.Fact.Member != nil && v.Fact.Member.State == attempt.Rejected; rejected || v.Finding == MachineFault {
		return v.Fact.Node
	}
	return ""
}

// nodesToAvoid keeps replacements from a node that refuses them, or has a fault. Being empty, it would win them every time.
func nodesToAvoid(a *attempt.Attempt) []string {
	faults := a.FaultsOfLostPods()
	if a.Job.Layout == attempt.SinglePod || a.Memory.Rejection.At == 0 && len(faults) == 0 {
		return nil
	}
	strikes := map[string]int{}
	for _, fault := range faults {
		strikes[fault.Node] = rejectionsToAvoid
	}
	for _, m := range a.Members.Where(attempt.In(attempt.Rejected)) {
		strikes[m.Left.Node]++
		if keepsFailing := !m.Gone && m.Pod.Status.Phase != corev1.PodFailed; keepsFailing && a.Since(m.Left.At) >= timing.RefusalToAvoid {
			strikes[m.Left.Node] = rejectionsToAvoid
		}
	}
	maps.DeleteFunc(strikes, func(node string, count int) bool {
		return node == "" || count < rejectionsToAvoid || slices.Contains(a.Job.AvoidedNodes, node)
	})
	nodes := slices.Sorted(maps.Keys(strikes))
	return nodes[:min(len(nodes), max(maxAvoidedNodes-len(a.Job.AvoidedNodes), 0))]
}
