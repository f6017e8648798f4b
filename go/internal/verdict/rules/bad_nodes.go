package rules

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/placement"
	"github.com/flyte-elastic/flyte-elastic/go/internal/timing"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
)

// newNodeFaults leaves out those from before the avoided nodes were cleared.
func newNodeFaults(a *attempt.Attempt) attempt.Facts {
	return a.NodeFaults().Where(func(f *attempt.Fact) bool { return f.At.After(a.Job.OwnPods.ClearedAt) })
}

// nodesToBlame returns one fault of each node that is yet to be avoided, and no more than an empty list holds.
func nodesToBlame(a *attempt.Attempt, faults attempt.Facts) (blamed attempt.Facts) {
	nodes := slices.Clone(a.Job.AvoidedNodes)
	for _, fault := range faults {
		if len(blamed) < maxAvoidedNodes && !slices.Contains(nodes, fault.Node) {
			nodes, blamed = append(nodes, fault.Node), append(blamed, fault)
		}
	}
	return blamed
}

// avoidanceBlocksQuorum goes by the scheduler's words, which name the affinity only for a node that is up.
func avoidanceBlocksQuorum(a *attempt.Attempt) bool {
	keptOut := func(m *attempt.Member) bool {
		needed := m.Role == attempt.Coordinator || !a.HasQuorum()
		waitedLong := m.State == attempt.Unscheduled && a.Since(m.Pod.CreationTimestamp.Time) >= timing.OtherNode
		return needed && waitedLong && strings.Contains(m.SchedulerSays(), "node affinity")
	}
	return len(a.Job.AvoidedNodes) > 0 && a.Members.Any(keptOut)
}

// isMisplaced matches a pod that is yet to start, and was made for another list of avoided nodes. A pod that a queue
// holds back keeps its place there.
func isMisplaced(a *attempt.Attempt, m *attempt.Member) bool {
	if m.State == attempt.Starting {
		return slices.Contains(a.Job.AvoidedNodes, m.Pod.Spec.NodeName)
	}
	if m.State != attempt.Unscheduled || len(m.Pod.Spec.SchedulingGates) > 0 {
		return false
	}
	ruledOut := sets.New(placement.RuledOut(&m.Pod.Spec)...)
	avoidsCleared := len(ruledOut) > 0 && m.Pod.CreationTimestamp.Unix() < a.Job.OwnPods.ClearedAt.Unix()
	return avoidsCleared || !ruledOut.HasAll(a.Job.AvoidedNodes...)
}
