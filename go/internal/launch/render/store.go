package render

import (
	_ "embed"
	"strconv"

	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/plan"
)

const storePort = kubeflowv1.PyTorchJobDefaultPort

//go:embed store.py
var storeScript string

// store renders the Master replica that holds torch's rendezvous.
func (r renderer) store(workers *taskPod) *kubeflowv1.ReplicaSpec {
	var volumes []corev1.Volume
	if r.Torch.StoreImage == "" {
		volumes = r.Torch.Interpreter.Volumes
	}
	return r.master(workers, r.storeContainer(workers.Container()), volumes, kubeflowv1.RestartPolicyNever)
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
	container.Resources = r.masterResources(
		corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("512Mi")},
		corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1"), corev1.ResourceMemory: resource.MustParse("2Gi")},
	)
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
