//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-elastic/flyte-elastic/test/internal/cluster"
	"github.com/flyte-elastic/flyte-elastic/test/internal/training"
)

// unsavedTask has no checkpoint code, so only a snapshot can keep it from starting over.
func unsavedTask(workers int) training.Task { return savingTask("unsaved", workers, workers) }

func outlivesAKillWithNoCheckpointCode(t *testing.T, on platform) {
	task := unsavedTask(2)
	undisturbed := on.start(t, task).release()
	undisturbed.succeeds(0)

	task.Options = spares("1")
	s := undisturbed.another(nil).submit(task)
	s.awaitReason("and 1 spare")
	last := s.awaitStep(30)
	s.keepsItsTokenInASecret()
	require.Greater(t, s.outlivesRankZero(s.kill, "was lost").Step, last.Step-15, "three seconds of steps")
	s.release().succeeds(0)
	require.Equal(t, undisturbed.Weights()[0].Mark, s.Weights()[0].Mark)
}

func (s *scenario) keepsItsTokenInASecret() {
	s.t.Helper()
	var secret corev1.Secret
	require.NoError(s.t, s.get(s.Job(0)+"-flyte-elastic", &secret))
	require.Equal(s.t, s.Job(0), secret.OwnerReferences[0].Name)
	pods, err := s.Pods(s.t.Context())
	require.NoError(s.t, err)
	specs, err := json.Marshal(pods)
	require.NoError(s.t, err)
	require.NotContains(s.t, string(specs), string(secret.Data["token"]))
}

// dropAttempts deletes the objects of attempts that cannot run yet, one after the other.
func (s *scenario) dropAttempts(attempts ...int) {
	s.t.Helper()
	for _, attempt := range attempts {
		var object client.Object
		s.await(fmt.Sprint("attempt ", attempt), func() bool {
			kinds := []client.Object{&corev1.Pod{}, &corev1.PodTemplate{}, &kubeflowv1.PyTorchJob{}}
			if i := slices.IndexFunc(kinds, func(kind client.Object) bool { return s.get(s.Job(attempt), kind) == nil }); i >= 0 {
				object = kinds[i]
			}
			return object != nil
		})
		require.NoError(s.t, local.Client.Delete(s.t.Context(), object))
		s.awaitEvent("its end", func(e cluster.Event) bool {
			return int(e.GetRetryAttempt()) == attempt && e.GetPhase() == core.TaskExecution_FAILED
		})
	}
}

// evictAllWorkers leaves their replacements no machine, so that nobody can take the snapshot over.
func (s *scenario) evictAllWorkers() {
	s.t.Helper()
	s.awaitStep(s.LastStep().Step + 10)
	s.setMachines(0)
	pods := []string{s.pod("worker-0"), s.pod("worker-1"), s.pod("master-0")}
	for _, pod := range pods {
		s.hold(s.evict(pod).Add(5 * time.Second))
	}
	s.await("the workers' end", func() bool {
		all, err := s.Pods(s.t.Context())
		return err == nil && !slices.ContainsFunc(all, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
	})
}

func resumesAfterNoticesToAllPods(t *testing.T, on platform) {
	s := on.startOnMachines(t, 2, unsavedTask(2))
	s.evictAllWorkers()
	s.setMachines(2)
	s.evictAllWorkers()
	s.dropAttempts(0, 1)
	s.setMachines(2)
	s.release().succeeds(2)
	s.redidNoStep()
}

func resumesASinglePodTwoAttemptsLater(t *testing.T, on platform) {
	s := on.startOnMachines(t, 1, unsavedTask(1))
	s.awaitStep(10)
	s.setMachines(0)
	s.evict(s.Job(0))
	s.fails("Preempted", system, "was evicted")
	s.dropAttempts(1)
	s.setMachines(1)
	s.release().succeeds(2)
	s.redidNoStep()
}

// resumesAfterSuspensions is suspended twice, and the second time goes on two attempts later.
func (q queue) resumesAfterSuspensions() {
	s := q.add(unsavedTask(2), cluster.LowPriority)
	for _, dropped := range [][]int{nil, {0, 1}} {
		s.awaitStep(s.LastStep().Step + 10)
		urgent := q.add(training.Task{Launcher: training.Torchrun, Steps: longRun}, cluster.HighPriority)
		urgent.awaitStep(1)
		s.dropAttempts(dropped...)
		urgent.release().succeeds(0)
	}
	s.release().succeeds(2)
	s.redidNoStep()
}
