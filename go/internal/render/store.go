package render

import (
	_ "embed"
	"maps"
	"strconv"

	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/flyte-elastic/flyte-elastic/go/internal/plan"
)

const storePort = kubeflowv1.PyTorchJobDefaultPort

//go:embed store.py
var storeScript string

// store renders the Master replica that holds the rendezvous. Its spec is built from an allow-list, so that the
// task's GPUs, data, sidecars and secrets stay with the workers.
func (r renderer) store(workers *taskPod) *kubeflowv1.ReplicaSpec {
	worker := workers.Template.DeepCopy()
	spec := corev1.PodSpec{
		Containers:                   []corev1.Container{r.storeContainer(workers.Container())},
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
	if r.Torch.StoreImage == "" {
		spec.Volumes = r.Torch.Interpreter.Volumes
	}
	if joinsMesh(worker.ObjectMeta) {
		spec.AutomountServiceAccountToken = worker.Spec.AutomountServiceAccountToken // the proxy's identity
	}
	r.place(&spec, &worker.Spec, r.StorePod.NodeSelector)
	template := corev1.PodTemplateSpec{ObjectMeta: r.storeMeta(worker, &spec), Spec: spec}
	return &kubeflowv1.ReplicaSpec{Replicas: new(int32(1)), RestartPolicy: kubeflowv1.RestartPolicyNever, Template: *template.DeepCopy()}
}

func (r renderer) storeContainer(task *corev1.Container) corev1.Container {
	interpreter, port := r.Torch.Interpreter, storePort
	if r.Torch.StoreImage != "" {
		task, interpreter = &corev1.Container{Image: r.Torch.StoreImage, SecurityContext: task.SecurityContext}, plan.Interpreter{}
	}
	if r.Torch.Layout != plan.LayoutDedicated {
		port = 0
	}
	args := append([]string{strconv.Itoa(port)}, r.Torch.RunIDs...)
	container := pythonContainer(r.Terms.Container, task, interpreter.Python, storeScript, args...)
	container.Env, container.EnvFrom, container.VolumeMounts = interpreter.Env, interpreter.EnvFrom, interpreter.Mounts
	container.Resources = r.storeResources()
	if port == 0 {
		return container
	}
	// Readiness publishes the name that workers wait for. It must not flap, or a replacement would not find the store.
	container.ReadinessProbe = &corev1.Probe{
		ProbeHandler:  corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(storePort)}},
		PeriodSeconds: 1, FailureThreshold: 60,
	}
	return container
}

func (r renderer) storeResources() corev1.ResourceRequirements {
	requests := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("512Mi")}
	limits := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1"), corev1.ResourceMemory: resource.MustParse("2Gi")}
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
