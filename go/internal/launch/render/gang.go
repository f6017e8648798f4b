package render

import (
	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"
)

// runPolicy sizes the gang to the quorum plus the leader or store, which may be nil. Left to itself, the operator
// would wait for every replica, and add up the resources of whichever pods it met first.
func (r renderer) runPolicy(leader *kubeflowv1.ReplicaSpec, workers *taskPod) kubeflowv1.RunPolicy {
	policy := *r.RunPolicy.DeepCopy()
	if r.Torch == nil && r.Horovod == nil && r.Queue == "" && r.PriorityClass == "" {
		return policy
	}
	members, total := r.Size.Min, map[corev1.ResourceName]resource.Quantity{}
	addRequests(total, &workers.Template.Spec, r.Size.Min)
	if leader != nil {
		members++
		addRequests(total, &leader.Template.Spec, 1)
	}
	policy.SchedulingPolicy = &kubeflowv1.SchedulingPolicy{
		MinAvailable: &members, MinResources: &total, Queue: r.Queue, PriorityClass: r.PriorityClass,
	}
	return policy
}

func addRequests(total map[corev1.ResourceName]resource.Quantity, spec *corev1.PodSpec, pods int32) {
	pod := &corev1.Pod{Spec: *spec}
	requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
	for name, limit := range resourcehelper.PodLimits(pod, resourcehelper.PodResourcesOptions{}) {
		if _, requested := requests[name]; !requested {
			requests[name] = limit // as the API server will
		}
	}
	for name, quantity := range requests {
		quantity.Mul(int64(pods))
		quantity.Add(total[name])
		total[name] = quantity
	}
}
