package rules

import (
	"slices"

	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/outcome"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
)

// Cleanup is how to free an ended task's machines.
type Cleanup struct {
	// Delete lists pods to delete.
	Delete []*corev1.Pod
	// Stranded lists pods on a dead node, which only a forced deletion removes.
	Stranded []*corev1.Pod
	// Stop lists live pods whose logs matter: their task has finished or crashed, and a sidecar or a restart keeps
	// them up. They are to be stopped in place.
	Stop []*corev1.Pod
	// Keeps is true if any pod stays for its logs, and KeepsLive if one of those has yet to end.
	Keeps, KeepsLive bool
}

// PlanCleanup decides the fate of each pod of a task that has ended.
func PlanCleanup(a *attempt.Attempt) (cleanup Cleanup) {
	ending, policy := ptr.Deref(a.Job.Recorded, outcome.Outcome{}), a.Job.Terms.CleanPods
	for _, m := range a.Members {
		switch pod := m.Pod; {
		case m.IsStranded():
			cleanup.Stranded = append(cleanup.Stranded, pod)
		case !m.IsCurrent() || pod.DeletionTimestamp != nil:
		case policy == kubeflowv1.CleanPodPolicyAll || slices.Contains(ending.Unused, pod.Name):
			cleanup.Delete = append(cleanup.Delete, pod)
		case a.KeptForItsLog(m):
		case attempt.PodEnded(pod):
			cleanup.Keeps = true
		case logMatters(m, ending) && policy != kubeflowv1.CleanPodPolicyRunning:
			cleanup.Keeps, cleanup.KeepsLive = true, true
			if !aboutToSucceed(pod) {
				cleanup.Stop = append(cleanup.Stop, pod)
			}
		default:
			cleanup.Delete = append(cleanup.Delete, pod)
		}
	}
	return cleanup
}

// logMatters allows for a pod at fault that still runs: its error file is there before it exits.
func logMatters(m *attempt.Member, ending outcome.Outcome) bool {
	finished := m.Exit != nil && m.Exit.ExitCode == 0
	hasLog := m.Exit != nil || m.HasRun()
	return finished || hasLog && m.Pod.Name == ending.Worker
}

// aboutToSucceed matches a pod whose phase lags behind its containers. Stopping it would mark it as failed.
func aboutToSucceed(pod *corev1.Pod) bool {
	unfinished := func(c corev1.ContainerStatus) bool {
		return c.State.Terminated == nil || c.State.Terminated.ExitCode != 0
	}
	return pod.Spec.RestartPolicy != corev1.RestartPolicyAlways && !slices.ContainsFunc(pod.Status.ContainerStatuses, unfinished)
}
