package plugin

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/placement"
	"github.com/flyte-elastic/flyte-elastic/go/internal/timing"
)

const (
	// Only the latest executions' suspect nodes are kept.
	maxExecutions = 1024
	maxSuspects   = 8
)

// suspect remembers a node that has ended an attempt. Propeller saves no state with a retryable failure, so this lasts
// only as long as the process.
func (r *round) suspect(node string) {
	nodes := append(r.suspects(), node)
	r.suspectNodes.Add(r.execution(), nodes[max(0, len(nodes)-maxSuspects):], timing.Suspicion)
}

func (r *round) suspects() []string {
	kept, _ := r.suspectNodes.Get(r.execution())
	nodes, _ := kept.([]string)
	return slices.Clone(nodes)
}

func (r *round) execution() types.NamespacedName { return r.task.TaskExecutionMetadata().GetOwnerID() }

// preferOtherNodes keeps a retry from the node that has just failed it, which is empty and would win again. It is only
// a preference, since that node may be the only one.
func preferOtherNodes(object client.Object, nodes []string) {
	for _, pod := range podSpecs(object) {
		placement.PreferOthers(pod, nodes)
	}
}

func podSpecs(object client.Object) (specs []*corev1.PodSpec) {
	switch object := object.(type) {
	case *corev1.Pod:
		return []*corev1.PodSpec{&object.Spec}
	case *corev1.PodTemplate:
		return []*corev1.PodSpec{&object.Template.Spec}
	}
	for _, replica := range partsOf(object).replicas {
		specs = append(specs, &replica.Template.Spec)
	}
	return specs
}
