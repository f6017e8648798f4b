//go:build e2e

package e2e

import (
	"context"
	"slices"
	"testing"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/flyte-elastic/flyte-elastic/test/internal/cluster"
	"github.com/flyte-elastic/flyte-elastic/test/internal/training"
)

// queue has room for one task.
type queue struct {
	*scenario
	nodes int
}

func (on platform) newQueue(t *testing.T, nodes int) queue {
	t.Helper()
	q := queue{on.mostlyWaiting().prepare(t, nil), nodes}
	q.setMachines(8)
	return q
}

func (q queue) add(task training.Task, priority string) *scenario {
	q.t.Helper()
	s := q.another(cluster.Queued)
	require.NoError(q.t, local.AddQueue(q.t.Context(), q.Name, s.Name, s.machine(), q.nodes))
	task.Min, task.Max, task.Machine = q.nodes, q.nodes, s.machine()
	task.Labels = map[string]string{"kueue.x-k8s.io/queue-name": q.Name, "kueue.x-k8s.io/priority-class": priority}
	if q.nodes == 1 {
		task.Options = map[string]string{"single-node": "pod"}
	}
	return s.submit(task)
}

func sharesAQuota(t *testing.T, on platform) {
	t.Parallel()
	if on.operator {
		installOperator(t)
	}
	require.NoError(t, local.StartKueue(t.Context()))
	t.Cleanup(func() { require.NoError(t, local.StopKueue(context.Background())) })
	short := training.Task{Launcher: training.Torchrun}

	t.Run("a job", func(t *testing.T) {
		q := on.newQueue(t, 2)
		first := q.add(savingTask("loop", 2, 2), cluster.LowPriority)
		first.awaitStep(3)
		second := q.add(short, cluster.LowPriority)
		waiting := second.awaitReason(map[bool]string{true: "Suspended", false: "waiting for Kueue"}[on.operator])
		require.NotEqual(t, core.TaskExecution_RUNNING, waiting.GetPhase())
		first.outlivesRankZero(first.evict, "was told to stop. The ranks saved first")
		first.awaitStep(first.LastStep().Step + 2)
		require.Empty(t, second.Starts(), "a lost pod's quota goes to its replacement")

		urgent := q.add(short, cluster.HighPriority)
		first.awaitReason("Suspended")
		urgent.succeeds(0)
		first.release().succeeds(0)
		first.redidNoStep()
		require.Contains(t, first.lastEvent(), "1 suspension")
		second.succeeds(0)
		second.awaitNoFinalizers()
	})
	t.Run("snapshots", func(t *testing.T) { on.newQueue(t, 2).resumesAfterSuspensions() })
	if on.operator {
		return // it has no part in a single Pod
	}
	t.Run("a single Pod", func(t *testing.T) {
		q := on.newQueue(t, 1)
		first := q.add(savingTask("loop", 1, 1), cluster.LowPriority)
		first.awaitStep(3)
		second := q.add(short, cluster.LowPriority)
		second.awaitReason("waiting for Kueue")
		urgent := q.add(short, cluster.HighPriority)
		first.fails("Preempted", system, "was preempted")
		urgent.succeeds(0)
		first.release().succeeds(1)
		first.redidNoStep()
		second.succeeds(0)
	})
}

func (s *scenario) awaitNoFinalizers() {
	s.t.Helper()
	s.eventually("no pod is held", func() bool {
		pods, err := s.Pods(s.t.Context())
		return err == nil && !slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return len(pod.Finalizers) > 0 })
	})
}
