package assess_test

import (
	"testing"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/flyte-elastic/flyte-elastic/go/internal/assess"
	"github.com/flyte-elastic/flyte-elastic/go/internal/fixtures"
)

func TestTerminalConditionsComeFirstInAnyOrder(t *testing.T) {
	const created, restarting, failed, succeeded = kubeflowv1.JobCreated, kubeflowv1.JobRestarting, kubeflowv1.JobFailed, kubeflowv1.JobSucceeded
	for _, order := range [][]kubeflowv1.JobConditionType{{created, failed}, {failed, created}, {failed, restarting}, {succeeded, failed, created}} {
		w := fixedPair(t)
		for _, kind := range order {
			w.condition(kind, 9, "the operator's words")
		}
		w.fails(10, retryable, assess.WorkerFailed, user, "the operator's words")
	}
	w := fixedPair(t).training().condition(succeeded, 9, "").condition(restarting, 9, "")
	w.files.Outputs = true
	w.finish(9, "worker-0", "worker-1")
	w.is(10, success)
}

func TestSucceededIsNoProof(t *testing.T) {
	fixedPair(t, noOutputs).acknowledge().condition(kubeflowv1.JobSucceeded, 9, "").fails(10, retryable, assess.NoResult, system)

	w := fixedPair(t).training().condition(kubeflowv1.JobSucceeded, 9, "")
	w.finish(9, "worker-0", "worker-1")
	w.fails(10, retryable, assess.NoResult, user, "wrote no outputs")
}

func TestAnEvictedWorkerThatExitsZeroIsNoSuccess(t *testing.T) {
	for name, edits := range map[string][]fixtures.Edit{"with outputs": nil, "without": {noOutputs}} {
		t.Run(name, func(t *testing.T) {
			w := fixedPair(t, edits...).training().condition(kubeflowv1.JobSucceeded, 11, "")
			w.evict("worker-1", 10).Exited(0, 11)
			w.finish(12, "worker-0")
			w.fails(13, retryable, assess.Preempted, system, "worker-1 on node node-a was evicted")

			w = newWorld(t, "elastic-1-str", edits...).training()
			w.evict("pod", 10).Exited(0, 11)
			w.fails(13, retryable, assess.Preempted, system, "was evicted")
		})
	}
}

func TestRankZeroMayFinishItsUpload(t *testing.T) {
	uploading := func(t *testing.T) *world {
		w := fixedPair(t).training().condition(kubeflowv1.JobSucceeded, 10, "")
		w.finish(10, "worker-1")
		require.Empty(t, w.is(1500, running, "waiting for worker-0").Remove)
		return w
	}
	t.Run("and its deck", func(t *testing.T) {
		w := uploading(t)
		w.files.Outputs = true
		w.is(1600, running)
		w.finish(1610, "worker-0")
		w.is(1611, success)
	})
	t.Run("but not for ever", func(t *testing.T) {
		uploading(t).fails(1811, retryable, assess.NoResult, user, "worker-0", "30m")
	})
	t.Run("and a hang after the outputs is a success", func(t *testing.T) {
		w := uploading(t)
		w.files.Outputs = true
		w.is(1600, running)
		w.is(1721, success)
	})
}

func TestOutputsBeatASparesErrorButNotABug(t *testing.T) {
	ended := func(exception string) *world {
		w := replacing(t).training()
		w.files.Outputs = true
		w.create("worker-3", 1).Unschedulable(noCPU)
		w.raise("worker-0", 10, exception)
		w.finish(10, "worker-1", "worker-2")
		return w
	}
	for _, spare := range []string{fixtures.RunIsOver, "AttributeError: 'NoneType' object has no attribute 'is_failed'"} {
		w := ended(spare)
		require.Equal(t, []string{w.pods["worker-0"].Name}, w.is(11, success).Unused)
	}
	ended(fixtures.Bug).fails(11, permanent, "USER:RuntimeError", user, fixtures.Bug)
}

func TestOutputsBeatTheErrorOfAReplacedWorker(t *testing.T) {
	w := replacing(t, "retry-policy=replica").training()
	w.evict("worker-1", 10)
	w.raise("worker-1", 11, "RuntimeError: DataLoader worker (pid 7) is killed by signal: Terminated")
	w.is(12, running)
	w.create("worker-1", 20).Running(21)
	w.is(22, running)
	w.files.Outputs = true
	w.finish(100, "worker-0", "worker-1", "worker-2", "worker-3")
	w.is(101, success)
}

func TestNoOutputsAndEveryRankExitsClean(t *testing.T) {
	w := fixedPair(t, noOutputs).training()
	w.finish(10, "worker-1")
	w.is(11, running)
	w.finish(12, "worker-0")
	w.is(13, success)
}

func TestCopilotFinishesItsUpload(t *testing.T) {
	w := newWorld(t, "torchrun-container", fixtures.Custom("elasticConfig: {maxReplicas: 1}")).training()
	w.declares = true
	pod := w.pods["pod"].Exited(0, 10)
	pod.Status.Phase = corev1.PodRunning
	pod.Status.InitContainerStatuses = []corev1.ContainerStatus{{Name: "flyte-copilot-uploader", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}}
	w.is(11, running)
	w.files.Outputs = true
	w.is(12, running)
	pod.Status.InitContainerStatuses[0].State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}
	w.is(13, success)
}

func TestALiveSidecarDoesNotKeepTheTaskRunning(t *testing.T) {
	w := newWorld(t, "elastic-pod-template").training()
	w.files.Outputs = true
	for _, pod := range w.pods {
		pod.Exited(0, 10).Status.Phase = corev1.PodRunning
	}
	w.is(11, success)
}

func TestTheLeaderDecides(t *testing.T) {
	t.Run("a worker's outputs prove nothing", func(t *testing.T) {
		w := newWorld(t, "pytorch-2-workers").training()
		w.files.Outputs = true
		w.finish(10, "worker-0", "worker-1")
		w.is(7200, running)
		w.raise("master-0", 7201, fixtures.Bug)
		w.fails(7202, permanent, "USER:RuntimeError", user, "master-0", fixtures.Bug)
	})
	t.Run("a failed rank fails a launcher that exits 0", func(t *testing.T) {
		w := newWorld(t, "mpi").training().condition(kubeflowv1.JobSucceeded, 11, "")
		w.files.Outputs = true
		w.raise("worker-1", 10, fixtures.Bug).Kind = core.ContainerError_RECOVERABLE
		w.create("worker-1", 1).Running(2) // the pod only hosts the rank
		w.finish(11, "launcher")
		w.fails(12, retryable, "USER:RuntimeError", user, "worker-1", fixtures.Bug)
	})
	t.Run("MPI workers do not hold up the end", func(t *testing.T) {
		w := newWorld(t, "mpi").training()
		w.files.Outputs = true
		w.finish(11, "launcher")
		w.is(12, success)
	})
}
