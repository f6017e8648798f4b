package render

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// The most that a launcher gets which the task has not sized. It imports the task's code, but does not train.
// Its memory limit stays: that takes no room on a node, and the task may load data there.
var (
	launcherRequests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1"), corev1.ResourceMemory: resource.MustParse("2Gi")}
	launcherLimits   = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("2")}
)

// lighten takes from elastic Horovod's launcher what only a worker needs. It never keeps a GPU, for which the operator
// would offer it to Horovod as one more host.
func (r renderer) lighten(launcher *taskPod) {
	spec := &launcher.Template.Spec
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		dropResources(container.Resources, r.isGPU)
	}
	spec.Tolerations = r.withGPUToleration(spec.Tolerations)
	if !r.Horovod.SmallLauncher {
		return
	}
	// Horovod may be told to use an extra network, which needs its device.
	keepsDevices := slices.ContainsFunc(slices.Collect(maps.Keys(launcher.Template.Annotations)), func(key string) bool {
		return hasPrefix(key, extraNetworkKeys)
	})
	shrink(&launcher.Container().Resources, keepsDevices)
	for i := range spec.InitContainers { // Flyte gives them the task's resources too
		shrink(&spec.InitContainers[i].Resources, keepsDevices)
	}
	if !keepsDevices {
		dropClaims(spec)
	}
	spec.RuntimeClassName = runtimeWithoutGPU(spec.RuntimeClassName)
	r.place(spec, spec, nil)
}

func (r renderer) isGPU(name corev1.ResourceName) bool {
	return name == r.Cluster.GpuResourceName || strings.Contains(string(name), "gpu") || strings.HasPrefix(string(name), "nvidia.com/")
}

func dropResources(resources corev1.ResourceRequirements, unwanted func(corev1.ResourceName) bool) {
	for _, list := range []corev1.ResourceList{resources.Requests, resources.Limits} {
		maps.DeleteFunc(list, func(name corev1.ResourceName, _ resource.Quantity) bool { return unwanted(name) })
	}
}

func shrink(resources *corev1.ResourceRequirements, keepsDevices bool) {
	dropResources(*resources, func(name corev1.ResourceName) bool {
		isDevice := strings.Contains(string(name), "/")
		return name == corev1.ResourceEphemeralStorage || isDevice && !keepsDevices
	})
	lower(resources.Requests, launcherRequests)
	lower(resources.Limits, launcherLimits)
}

func lower(list, ceilings corev1.ResourceList) {
	for name, ceiling := range ceilings {
		if quantity := list[name]; quantity.Cmp(ceiling) > 0 {
			list[name] = ceiling.DeepCopy()
		}
	}
}

// dropClaims removes the devices that a pod asks for through dynamic resource allocation.
func dropClaims(spec *corev1.PodSpec) {
	spec.ResourceClaims = nil
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			containers[i].Resources.Claims = nil
		}
	}
}
