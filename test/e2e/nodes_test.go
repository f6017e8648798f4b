//go:build e2e

package e2e

import (
	"context"
	"regexp"
	"slices"
	"testing"
	"time"

	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/flyte-elastic/flyte-elastic/test/internal/cluster"
	"github.com/flyte-elastic/flyte-elastic/test/internal/training"
)

func TestNodeThatRejectsEveryPod(t *testing.T) {
	notInSmokeTest(t)
	t.Parallel()

	t.Run("is avoided while the quorum trains", func(t *testing.T) {
		s := withoutRuntime.startOneMachineShort(t, training.Task{Launcher: training.Flytekit, Min: 2, Max: 3, MaxRestarts: 3, Steps: longRun})
		s.awaitWorld(2, time.Time{})
		losses, events, history := s.lossCounters(), len(s.Events()), s.record(&corev1.PodList{})

		node := s.addFakeNode(cluster.Rejecting)
		s.awaitMatch("rejects the job's pods|was rejected")
		s.await("the job to rule the node out", func() bool {
			return rulesOut(s.pytorchJob().Spec.PyTorchReplicaSpecs[kubeflowv1.PyTorchJobReplicaTypeWorker].Template.Spec, node)
		})
		s.awaitPodThat("waits for another node", func(pod corev1.Pod) bool { return unschedulable(pod) && rulesOut(pod.Spec, node) })
		settled := time.Now()
		s.awaitStep(s.LastStep().Step + 30)

		require.False(t, slices.ContainsFunc(history(), func(c change) bool { return c.Type == watch.Added && c.at.After(settled) }), "pods are still created")
		require.LessOrEqual(t, len(s.Events())-events, 10)
		s.release().succeeds(0)
		s.tookEveryStep(longRun)
		require.Empty(t, s.Interruptions())
		require.Equal(t, losses, s.lossCounters())
	})

	t.Run("fails a task that needs every pod", func(t *testing.T) {
		s := withoutRuntime.startOneMachineShort(t, training.Task{Launcher: training.Flytekit, Min: 3, Max: 3})
		s.capture("rejected-fixed-size")
		s.awaitPodThat("has no machine", unschedulable)
		s.fails("NodeFault", system, s.addFakeNode(cluster.Rejecting))
	})

	t.Run("costs that task one attempt if there is room elsewhere", func(t *testing.T) {
		s := withoutRuntime.startOneMachineShort(t, training.Task{Launcher: training.Torchrun, Min: 3, Max: 3})
		s.awaitPodThat("has no machine", unschedulable)
		local.Admin.OnEvent(s.Name, func(event cluster.Event) {
			if event.GetError() != nil {
				assert.NoError(t, local.SetMachines(t.Context(), s.machine(), 6))
			}
		})
		s.fails("NodeFault", system, s.addFakeNode(cluster.Rejecting))
		s.succeeds(1)
	})
}

func TestNodeThatDies(t *testing.T) {
	notInSmokeTest(t)
	s := withoutRuntime.mostlyWaiting().startOneMachineShort(t, training.Task{Launcher: training.Flytekit, Min: 2, Max: 3, MaxRestarts: 3, Steps: 2 * longRun})
	s.awaitWorld(2, time.Time{})
	node := s.addFakeNode(cluster.Healthy)
	victim := s.awaitPodThat("runs on the fake node", func(pod corev1.Pod) bool {
		return pod.Spec.NodeName == node && pod.Status.Phase == corev1.PodRunning
	})
	s.awaitReason("3 of 3 workers running")
	s.setMachines(3)

	local.KillFakeNode(node)
	s.awaitReason("stopped responding")
	evicted := s.awaitPodThat("is evicted", func(pod corev1.Pod) bool { return pod.UID == victim.UID && pod.DeletionTimestamp != nil })
	require.True(t, hasCondition(evicted, corev1.DisruptionTarget, "DeletionByTaintManager"))
	replacement := s.awaitPodThat("replaces it", func(pod corev1.Pod) bool { return pod.Name == victim.Name && pod.UID != victim.UID })
	// The deletion's time is the end of the grace period.
	require.InDelta(t, 70, replacement.CreationTimestamp.Sub(evicted.DeletionTimestamp.Time).Seconds(), 11)
	s.awaitWorld(2, evicted.DeletionTimestamp.Time)
	require.Empty(t, s.Interruptions())

	s.awaitWorld(3, replacement.CreationTimestamp.Time)
	s.release().succeeds(0)
	s.tookEveryStep(2 * longRun)
}

func replacesAWorkerOnADeadNode(t *testing.T, on platform) {
	s := on.mostlyWaiting().startOneMachineShort(t, training.Task{Launcher: training.Flytekit, Min: 2, Max: 3, Steps: 2 * longRun})
	s.awaitWorld(2, time.Time{})
	node := s.addFakeNode(cluster.Healthy)
	victim := s.awaitPodThat("runs on the fake node", func(pod corev1.Pod) bool {
		return pod.Spec.NodeName == node && pod.Status.Phase == corev1.PodRunning
	})
	s.setMachines(3)

	local.KillFakeNode(node)
	diedAt := time.Now()
	replacement := s.awaitPodThat("replaces it", func(pod corev1.Pod) bool { return roleOf(pod.Name) == roleOf(victim.Name) && pod.UID != victim.UID })
	t.Logf("the replacement came after %.0f s", time.Since(diedAt).Seconds())
	if !on.operator {
		require.NoError(t, s.get(victim.Name, &corev1.Pod{}), "the replacement does not wait for the old pod to go")
		require.True(t, rulesOut(replacement.Spec, node))
		s.awaitKubernetesEvent(victim.Name, "The task avoids node "+node)
	}
	s.awaitWorld(3, diedAt)
	s.release().succeeds(0)
	s.tookEveryStep(2 * longRun)
}

// startOneMachineShort starts three workers on two machines, so that a fake node which is added later wins the third.
func (on platform) startOneMachineShort(t *testing.T, task training.Task) *scenario {
	t.Helper()
	s := on.prepare(t, nil)
	s.setMachines(2)
	task.Machine = s.machine()
	task.Pod = func(pod *corev1.PodSpec) {
		pod.Tolerations = []corev1.Toleration{
			{Key: string(s.machine()), Operator: corev1.TolerationOpExists},
			{Key: corev1.TaintNodeUnreachable, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(15))},
		}
	}
	return s.submit(task)
}

// addFakeNode returns the name of a node that lasts until the test's end.
func (s *scenario) addFakeNode(kubelet cluster.FakeKubelet) string {
	s.t.Helper()
	return s.addFakeMachines(kubelet, 1)
}

func (s *scenario) addFakeMachines(kubelet cluster.FakeKubelet, machines int) string {
	s.t.Helper()
	name := "fake-" + s.Name
	s.t.Cleanup(func() { require.NoError(s.t, local.RemoveFakeNode(context.Background(), name)) })
	require.NoError(s.t, local.AddFakeNode(s.t.Context(), name, kubelet, s.machine(), machines))
	return name
}

func (s *scenario) awaitPodThat(does string, matches func(corev1.Pod) bool) (found corev1.Pod) {
	s.t.Helper()
	s.await("a pod that "+does, func() bool {
		pods, _ := s.Pods(s.t.Context())
		i := slices.IndexFunc(pods, matches)
		if i >= 0 {
			found = pods[i]
		}
		return i >= 0
	})
	return found
}

func hasCondition(pod corev1.Pod, kind corev1.PodConditionType, reason string) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind && c.Reason == reason })
}

func unschedulable(pod corev1.Pod) bool {
	return hasCondition(pod, corev1.PodScheduled, corev1.PodReasonUnschedulable)
}

// rulesOut reports whether every term of the pod's required node affinity excludes the node by name.
func rulesOut(pod corev1.PodSpec, node string) bool {
	if pod.Affinity == nil || pod.Affinity.NodeAffinity == nil || pod.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return false
	}
	excludes := func(field corev1.NodeSelectorRequirement) bool {
		return field.Key == "metadata.name" && field.Operator == corev1.NodeSelectorOpNotIn && slices.Contains(field.Values, node)
	}
	allows := func(term corev1.NodeSelectorTerm) bool { return !slices.ContainsFunc(term.MatchFields, excludes) }
	terms := pod.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
	return len(terms) > 0 && !slices.ContainsFunc(terms, allows)
}

// lossCounters returns the lines of propeller's metrics that count lost pods.
func (s *scenario) lossCounters() []string {
	s.t.Helper()
	metrics, err := s.Propeller.Page(s.t.Context(), "metrics")
	require.NoError(s.t, err)
	return regexp.MustCompile(`worker_losses_total\{.*`).FindAllString(metrics, -1)
}
