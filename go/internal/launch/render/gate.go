package render

import (
	_ "embed"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
)

//go:embed gate.py
var gateScript string

// addStartGate holds the other workers until worker-0 is up. They would otherwise give up on its store after 60 s.
// The gate has the task's variables and mounts, since the interpreter may depend on any of them.
func (r renderer) addStartGate(workers *taskPod) {
	task := workers.Container().DeepCopy()
	python := r.Torch.Interpreter.Python
	if python != nil && python.InShell() {
		python = nil // any Python will do, so the task's script need not run twice
	}
	gate := pythonContainer("start-gate", task, python, gateScript, r.Name+"-worker-0", strconv.Itoa(storePort))
	gate.Env, gate.EnvFrom, gate.VolumeMounts = task.Env, task.EnvFrom, task.VolumeMounts
	if python == nil {
		// Nothing says that this image has python3 on its path, and the gate must not be what fails the task.
		gate.Command = []string{"sh", "-c", `command -v python3 >/dev/null || exit 0; exec python3 "$@"`, "sh"}
	}
	gate.Resources = initResources(task)
	spec := &workers.Template.Spec
	spec.InitContainers = append(spec.InitContainers, gate)
}

// initResources are for quotas, which want some on every container. Being within the task's, they add nothing to the pod's.
func initResources(task *corev1.Container) corev1.ResourceRequirements {
	return corev1.ResourceRequirements{Requests: cpuAndMemory(task.Resources.Requests), Limits: cpuAndMemory(task.Resources.Limits)}
}

func cpuAndMemory(all corev1.ResourceList) corev1.ResourceList {
	kept := corev1.ResourceList{}
	for name, quantity := range all {
		if slices.Contains([]corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory}, name) {
			kept[name] = quantity.DeepCopy()
		}
	}
	return kept
}
