package rules_test

import (
	"testing"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/outcome"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
)

func TestAFullWorldOfExitsDoesNotOutweighTheLog(t *testing.T) {
	w := newWorld(t, "elastic-container", noOutputs, fixtures.Custom("elasticConfig: {minReplicas: 1, maxReplicas: 2, maxRestarts: 1}")).training()
	w.storeReports("worker-0")
	w.finish(100, "worker-0") // flytekit's exit 0 on SIGTERM, in the last save
	w.logs[w.pods["worker-0"].Name] = fixtures.Traceback("torch.distributed.elastic.multiprocessing.api.SignalException: Process 1 got signal: 15")
	w.is(101, running)
	w.finish(400, "worker-1")
	w.logs[w.pods["worker-1"].Name] = fixtures.LeftBarrier
	wantResult(t, w, 401, "SYSTEM")
}

func TestTerminalConditionsComeFirstInAnyOrder(t *testing.T) {
	const created, restarting, failed, succeeded = kubeflowv1.JobCreated, kubeflowv1.JobRestarting, kubeflowv1.JobFailed, kubeflowv1.JobSucceeded
	for _, order := range [][]kubeflowv1.JobConditionType{{created, failed}, {failed, created}, {failed, restarting}, {succeeded, failed, created}} {
		w := fixedPair(t)
		for _, kind := range order {
			w.condition(kind, 9, "the operator's words")
		}
		w.fails(10, retryable, outcome.WorkerFailed, user, "the operator's words")
	}
	w := fixedPair(t).training().condition(succeeded, 9, "").condition(restarting, 9, "")
	w.files.Outputs = true
	w.finish(9, "worker-0", "worker-1")
	w.is(10, success)
}

func TestSucceededIsNoProof(t *testing.T) {
	fixedPair(t, noOutputs).acknowledge().condition(kubeflowv1.JobSucceeded, 9, "").fails(10, retryable, outcome.NoResult, system)

	w := fixedPair(t).training().condition(kubeflowv1.JobSucceeded, 9, "")
	w.finish(9, "worker-0", "worker-1")
	w.fails(10, retryable, outcome.NoResult, user, "wrote no outputs")
}

func TestAnEvictedWorkerThatExitsZeroIsNoSuccess(t *testing.T) {
	for name, edits := range map[string][]fixtures.Edit{"with outputs": nil, "without": {noOutputs}} {
		t.Run(name, func(t *testing.T) {
			w := fixedPair(t, edits...).training().condition(kubeflowv1.JobSucceeded, 11, "")
			w.evict("worker-1", 10).Exited(0, 11)
			w.finish(12, "worker-0")
			w.fails(13, retryable, outcome.Preempted, system, "worker-1 on node node-a was evicted")

			w = newWorld(t, "elastic-1-str", edits...).training()
			w.evict("pod", 10).Exited(0, 11)
			w.fails(13, retryable, outcome.Preempted, system, "was evicted")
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
		uploading(t).fails(1811, retryable, outcome.NoResult, user, "worker-0", "30m")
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
		w := replacing(t).trainingWithOnePending()
		w.files.Outputs = true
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
	const unknown = "OSError: an unknown way to be stopped"
	for name, leave := range map[string]func(*world){
		"its own":        func(w *world) { w.raise("worker-1", 12, unknown) },
		"unsigned":       func(w *world) { file := w.raise("worker-1", 12, unknown); file.Worker, file.Timestamp = "", nil },
		"the co-pilot's": func(w *world) { w.files.Errors = append(w.files.Errors, uploadFailed) },
	} {
		t.Run(name, func(t *testing.T) {
			for _, w := range []*world{replacing(t), torchrun(t)} {
				w.training().evict("worker-1", 10)
				w.declares = true
				leave(w)
				w.create("worker-1", 14).Running(20)
				w.is(21, running)
				w.departures, w.files.Outputs = nil, true
				w.finish(3600, w.workers()...)
				w.is(3601, success)
			}
		})
	}
}

var uploadFailed = &core.ContainerError{Code: "OutputUploadFailed", Kind: core.ContainerError_RECOVERABLE, Message: "file not found at path [/var/outputs/loss]"}

func TestRankZeroIsLostDuringItsLastSave(t *testing.T) {
	tasks := map[string]func(*testing.T) *world{
		"flytekit": func(t *testing.T) *world { return replacing(t) }, "torchrun": torchrun,
		"no outputs": func(t *testing.T) *world { return newWorld(t, "elastic-2-to-4-gpu", noOutputs) },
	}
	for name, task := range tasks {
		t.Run(name+", and the store tells", func(t *testing.T) {
			w := task(t).training()
			w.storeReports("worker-2")
			w.evict("worker-2", 100)
			w.fails(101, retryable, outcome.Preempted, system, "worker-2", "was evicted", "rank 0")
		})
		t.Run(name+", and its slot is taken before propeller is back", func(t *testing.T) {
			w := task(t).training()
			w.storeReports("worker-2")
			w.create("worker-2", 110).Running(111)
			w.fails(120, retryable, outcome.Preempted, system, "rank 0")
		})
		t.Run(name+", but it is another rank", func(t *testing.T) {
			w := task(t).training()
			w.storeReports("worker-2")
			w.evict("worker-0", 100)
			w.is(101, running)
		})
		for log, readable := range map[string]bool{"the logs tell": true, "nothing tells": false} {
			t.Run(name+", and "+log, func(t *testing.T) {
				w := task(t).training()
				w.evict("worker-0", 100)
				w.is(101, running)
				delete(w.pods, "worker-0")
				for _, name := range w.workers() {
					if w.finish(400, name); readable {
						w.logs[w.pods[name].Name] = fixtures.LeftBarrier
					}
				}
				w.fails(401, retryable, outcome.Preempted, system, "worker-0", "was evicted")
			})
		}
	}
}

func TestAWorldThatHasShrunkCanFinish(t *testing.T) {
	for name, c := range map[string]struct {
		end  int
		logs bool
	}{"soon, by its logs": {160, true}, "later, without them": {1000, false}} {
		t.Run(name, func(t *testing.T) {
			w := torchrun(t).training()
			w.evict("worker-0", 100)
			w.is(101, running)
			delete(w.pods, "worker-0")
			if w.finish(c.end, w.workers()...); c.logs {
				w.logs[w.pods["worker-2"].Name] = "step 600\n"
			}
			w.is(c.end+1, success)
		})
	}
}

func TestExitCodeZeroWaitsForThePodsLastWord(t *testing.T) {
	for _, name := range []string{"elastic-1-str", "elastic-2-defaults"} {
		for _, edits := range [][]fixtures.Edit{nil, {noOutputs}} {
			w := newWorld(t, name, edits...).training()
			for _, pod := range w.pods {
				pod.Exited(0, 10).Status.Phase = corev1.PodRunning
			}
			w.is(11, running)
			for _, pod := range w.pods {
				pod.Condition(corev1.DisruptionTarget, corev1.ConditionTrue, "TerminationByKubelet", "node shutdown", 30).Status.Phase = corev1.PodSucceeded
			}
			w.fails(31, retryable, outcome.Preempted, system, "node shutdown")
		}
	}
	w := newWorld(t, "elastic-1-str", noOutputs).training()
	w.pods["pod"].Exited(0, 10).Status.Phase = corev1.PodRunning // for a sidecar, and for good
	w.is(51, success)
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
