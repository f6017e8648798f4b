package plugin

import (
	"cmp"
	"slices"
	"time"

	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// An execution's suspect nodes are kept for suspicionTime. Only those of the latest maxExecutions are.
	suspicionTime = time.Hour
	maxExecutions = 1024
	maxSuspects   = 8
)

// suspect remembers a node that has ended an attempt. Propeller saves no state with a retryable failure, so this lasts
// only as long as the process.
func (r *round) suspect(node string) {
	nodes := append(r.suspects(), node)
	r.suspectNodes.Add(r.execution(), nodes[max(0, len(nodes)-maxSuspects):], suspicionTime)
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
	if len(nodes) == 0 {
		return
	}
	others := corev1.PreferredSchedulingTerm{Weight: 100}
	for _, node := range nodes {
		others.Preference.MatchFields = append(others.Preference.MatchFields, otherThan(node))
	}
	for _, pod := range podSpecs(object) {
		affinity := nodeAffinity(pod)
		affinity.PreferredDuringSchedulingIgnoredDuringExecution = append(affinity.PreferredDuringSchedulingIgnoredDuringExecution, others)
	}
}

func otherThan(node string) corev1.NodeSelectorRequirement {
	return corev1.NodeSelectorRequirement{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpNotIn, Values: []string{node}}
}

// nodeAffinity returns a pod's, which it adds if need be.
func nodeAffinity(pod *corev1.PodSpec) *corev1.NodeAffinity {
	pod.Affinity = cmp.Or(pod.Affinity, &corev1.Affinity{})
	pod.Affinity.NodeAffinity = cmp.Or(pod.Affinity.NodeAffinity, &corev1.NodeAffinity{})
	return pod.Affinity.NodeAffinity
}

func podSpecs(object client.Object) (specs []*corev1.PodSpec) {
	if pod, single := object.(*corev1.Pod); single {
		return []*corev1.PodSpec{&pod.Spec}
	}
	for _, replica := range replicas(object) {
		specs = append(specs, &replica.Template.Spec)
	}
	return specs
}

func replicas(object client.Object) map[kubeflowv1.ReplicaType]*kubeflowv1.ReplicaSpec {
	switch job := object.(type) {
	case *kubeflowv1.PyTorchJob:
		return job.Spec.PyTorchReplicaSpecs
	case *kubeflowv1.MPIJob:
		return job.Spec.MPIReplicaSpecs
	default:
		return nil
	}
}
