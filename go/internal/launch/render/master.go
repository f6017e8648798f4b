package render

import (
	"maps"

	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	corev1 "k8s.io/api/core/v1"
)

func (r renderer) masterHost() string { return r.Name + "-master-0" }

// master renders a Master replica that does not train: the coordinator or the store. Its spec is built from an
// allow-list, so that the task's GPUs, data, sidecars and secrets stay with the workers.
func (r renderer) master(workers *taskPod, container corev1.Container, volumes []corev1.Volume, restart kubeflowv1.RestartPolicy) *kubeflowv1.ReplicaSpec {
	worker := workers.Template.DeepCopy()
	spec := corev1.PodSpec{
		Containers:                   []corev1.Container{container},
		Volumes:                      volumes,
		ImagePullSecrets:             worker.Spec.ImagePullSecrets,
		ServiceAccountName:           worker.Spec.ServiceAccountName,
		AutomountServiceAccountToken: new(false),
		SecurityContext:              worker.Spec.SecurityContext,
		HostUsers:                    worker.Spec.HostUsers,
		RuntimeClassName:             runtimeWithoutGPU(worker.Spec.RuntimeClassName),
		SchedulerName:                worker.Spec.SchedulerName,
		PriorityClassName:            worker.Spec.PriorityClassName,
		DNSPolicy:                    worker.Spec.DNSPolicy,
		DNSConfig:                    worker.Spec.DNSConfig,
		HostAliases:                  worker.Spec.HostAliases,
		EnableServiceLinks:           worker.Spec.EnableServiceLinks,
		Tolerations:                  append(r.withGPUToleration(worker.Spec.Tolerations), r.StorePod.Tolerations...),
	}
	if joinsMesh(worker.ObjectMeta) {
		spec.AutomountServiceAccountToken = worker.Spec.AutomountServiceAccountToken // the proxy's identity
	}
	r.place(&spec, &worker.Spec, r.StorePod.NodeSelector)
	template := corev1.PodTemplateSpec{ObjectMeta: r.masterMeta(worker, &spec), Spec: spec}
	return &kubeflowv1.ReplicaSpec{Replicas: new(int32(1)), RestartPolicy: restart, Template: *template.DeepCopy()}
}

// masterResources lays the configured resources over the built-in ones.
func (r renderer) masterResources(requests, limits corev1.ResourceList) corev1.ResourceRequirements {
	configured := r.StorePod.Resources.DeepCopy()
	maps.Copy(requests, configured.Requests)
	maps.Copy(limits, configured.Limits)
	// Where a request ends up above its limit, the built-in one of the two gives way.
	for name, limit := range limits {
		if request := requests[name]; request.Cmp(limit) <= 0 {
			continue
		}
		if _, chosen := configured.Limits[name]; chosen {
			requests[name] = limit
		} else {
			limits[name] = requests[name]
		}
	}
	return corev1.ResourceRequirements{Requests: requests, Limits: limits}
}
