package rules_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/outcome"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/rules"
)

var sidecar = corev1.ContainerStatus{Name: "sidecar", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}

func TestCleanupFreesMachinesAndKeepsLogs(t *testing.T) {
	for policy, want := range map[string]struct{ deleted, stopped string }{
		"CLEANPOD_POLICY_NONE":    {"master-0 worker-2 worker-3", "worker-1"},
		"CLEANPOD_POLICY_RUNNING": {"master-0 worker-1 worker-2 worker-3", ""},
		"CLEANPOD_POLICY_ALL":     {"master-0 worker-0 worker-1 worker-2 worker-3", ""},
	} {
		t.Run(policy, func(t *testing.T) {
			w := newWorld(t, "elastic-container", fixtures.Custom("{elasticConfig: {minReplicas: 2, maxReplicas: 4, maxRestarts: 1}, runPolicy: {cleanPodPolicy: "+policy+"}}")).training()
			w.files.Outputs = true
			w.finish(10, "worker-0")
			status := &w.pods["worker-1"].Exited(0, 10).Status
			status.Phase, status.ContainerStatuses = corev1.PodRunning, append(status.ContainerStatuses, sidecar)
			w.raise("worker-2", 10, fixtures.RunIsOver)
			w.create("worker-3", 1)
			w.condition(outcome.Condition, 11, w.is(11, success).Encode())

			o := w.observation(12)
			cleanup := rules.PlanCleanup(attempt.Advance(attempt.Memory{}, o))
			require.Equal(t, want.deleted, shortNames(cleanup.Delete))
			require.Equal(t, want.stopped, shortNames(cleanup.Stop))
		})
	}
}

func TestThePodAtFaultKeepsItsLogEvenBeforeItExits(t *testing.T) {
	w := fixedPair(t).training()
	w.files.Errors = append(w.files.Errors, fixtures.ErrorFile(w.pods["worker-1"].Name, 10, fixtures.Bug))
	w.raise("worker-0", 11, fixtures.PeerGone)
	w.condition(outcome.Condition, 12, w.fails(12, permanent, "USER:RuntimeError", user, "worker-1").Encode())

	o := w.observation(12)
	cleanup := rules.PlanCleanup(attempt.Advance(attempt.Memory{}, o))
	require.Empty(t, cleanup.Delete)
	require.Equal(t, "worker-1", shortNames(cleanup.Stop))
}

func TestAPodThatEndsBeforeItIsMarkedRunningKeepsItsLog(t *testing.T) {
	w := newWorld(t, "torchrun-container", fixtures.Custom("elasticConfig: {maxReplicas: 1}"))
	w.create("pod", 1).Exited(0, 2).Status.Phase = corev1.PodPending
	o := w.observation(3)
	require.Equal(t, rules.Cleanup{Keeps: true, KeepsLive: true}, rules.PlanCleanup(attempt.Advance(attempt.Memory{}, o)), "stopping it would fail it")
}

func TestPodsOnADeadNodeGoWithTheTask(t *testing.T) {
	w := coordinated(t, torchrunTask, noOutputs).ranksRun()
	w.pods["worker-1"].Silent(10)
	w.pods["worker-2"].Silent(10).Evicted(20)
	cleanup := rules.PlanCleanup(attempt.Advance(attempt.Memory{}, w.observation(21)))
	require.Equal(t, "worker-1 worker-2", shortNames(cleanup.Stranded))
	require.Equal(t, "master-0 worker-0", shortNames(cleanup.Delete))
}

func shortNames(pods []*corev1.Pod) string {
	var names []string
	for _, pod := range pods {
		names = append(names, strings.TrimPrefix(pod.Name, "execution-n0-0-"))
	}
	return strings.Join(names, " ")
}
