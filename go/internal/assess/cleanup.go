package assess

import (
	"slices"
	"time"

	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	corev1 "k8s.io/api/core/v1"
)

// Cleanup is how to free an ended task's machines.
type Cleanup struct {
	// Delete lists pods to delete.
	Delete []*corev1.Pod
	// Stop lists live pods whose logs matter: their task has finished or crashed, and a sidecar or a restart keeps
	// them up. They are to be stopped in place.
	Stop []*corev1.Pod
	// Keeps is true if any pod stays for its logs.
	Keeps bool
}

// PlanCleanup decides the fate of each pod of a task that has ended.
func PlanCleanup(job *Job, pods []*corev1.Pod, now time.Time) Cleanup {
	var (
		cleanup Cleanup
		outcome Outcome
	)
	if job.Recorded != nil {
		outcome = *job.Recorded
	}
	for _, pod := range pods {
		if !job.Owns(pod) || pod.DeletionTimestamp != nil {
			continue
		}
		m := newMember(job, pod, now)
		done := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
		// The pod at fault can still be running: its error file is there before it exits.
		atFault := pod.Name == outcome.Worker && (m.exit != nil || m.state == running)
		worthKeeping := atFault || m.exit != nil && m.exit.ExitCode == 0
		switch {
		case job.Terms.CleanPods == kubeflowv1.CleanPodPolicyAll || slices.Contains(outcome.Unused, pod.Name):
			cleanup.Delete = append(cleanup.Delete, pod)
		case done:
			cleanup.Keeps = true
		case worthKeeping && job.Terms.CleanPods != kubeflowv1.CleanPodPolicyRunning:
			cleanup.Keeps, cleanup.Stop = true, append(cleanup.Stop, pod)
		default:
			cleanup.Delete = append(cleanup.Delete, pod)
		}
	}
	return cleanup
}
