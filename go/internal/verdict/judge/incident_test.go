package judge_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/outcome"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/narrate"
)

func oneOrTwo(t *testing.T, template string) *world {
	return newWorld(t, template, fixtures.Custom("elasticConfig: {minReplicas: 1, maxReplicas: 2, maxRestarts: 1}"))
}

func TestADeadlockFailsWithItsTimeout(t *testing.T) {
	t.Run("flytekit", func(t *testing.T) {
		w := oneOrTwo(t, "elastic-container").training()
		w.raise("worker-0", 100, fixtures.TimedOut)
		require.Empty(t, w.is(101, running, "Timed out").Remove)
		w.fails(171, permanent, "USER:RuntimeError", user, "worker-0", "Timed out")
	})
	t.Run("torchrun, whose restarts overwrite the log", func(t *testing.T) {
		w := oneOrTwo(t, "torchrun-container").training()
		w.crash("worker-0", 100, fixtures.TimedOut)
		w.is(101, running, "Timed out")
		for _, second := range []int{110, 130} {
			w.pods["worker-0"].Running(second - 5)
			w.crash("worker-0", second, fixtures.RunIsOver)
			require.Empty(t, w.is(second+1, running, "Timed out").Remove)
		}
		require.Contains(t, w.fails(171, retryable, outcome.WorkerFailed, user, "worker-0", "Timed out").Message, "train.py")
	})
}

func TestAnErrorFileWithNoTimeOrWorkerWaitsOnlyOnce(t *testing.T) {
	w := fixedPair(t).training()
	file := w.raise("worker-0", 10, fixtures.PeerGone)
	file.Worker, file.Timestamp = "", nil
	w.is(11, running)
	w.is(100, running)
	w.fails(101, permanent, "USER:RuntimeError", user, "Connection closed by peer")
}

func TestALossThatWasOutlivedExplainsNothing(t *testing.T) {
	for _, later := range []int{80, 86400} {
		for _, exception := range []string{fixtures.TimedOut, fixtures.Bug} {
			w := replacing(t).training()
			w.replace("worker-1", 10)
			w.raise("worker-0", later, exception)
			w.raise("worker-2", later, fixtures.PeerGone)
			w.fails(later+100, permanent, "USER:RuntimeError", user, "worker-0", exception)
		}
	}
}

func TestACollectiveThatALossLeftHangingIsThePlatforms(t *testing.T) {
	const watchdog = "torch.distributed.DistBackendError: Watchdog caught collective operation timeout: WorkNCCL(Timeout(ms)=600000) ran for 600031 milliseconds before timing out."
	w := replacing(t).training()
	w.replace("worker-1", 10)
	w.raise("worker-0", 611, watchdog)
	w.fails(612, retryable, outcome.Preempted, system, "worker-1", "was evicted")
}

func TestACrashBeforeALossIsTheCrash(t *testing.T) {
	fixed := fixtures.Custom("elasticConfig: {minReplicas: 2, maxReplicas: 2}")
	for _, victim := range []string{"worker-0", "worker-1"} {
		for _, w := range []*world{torchrun(t), newWorld(t, "torchrun-container", fixed)} {
			w.training().pods["worker-0"].Exited(139, 10)
			w.evict(victim, 40)
			w.fails(41, retryable, outcome.WorkerFailed, user, "worker-0", "SIGSEGV")
		}
	}
}

func TestATaskThatCannotFollowAShrinkingWorld(t *testing.T) {
	const lightning = "ValueError: You set `devices=1` and `num_nodes=2` in Lightning, but the product (2) does not match the world size (1)."
	for exception, second := range map[string]int{lightning: 500, "AssertionError: two shards are needed": 60} {
		w := oneOrTwo(t, "elastic-container").training()
		w.evict("worker-1", 10)
		w.create("worker-1", 20).Unschedulable(noCPU)
		w.is(21, running)
		w.raise("worker-0", second, exception)
		require.Contains(t, w.fails(second+1, retryable, outcome.Preempted, system, "worker-1", "was evicted", "1 of").Message, exception)
	}
}

func TestAWorkerThatCannotReachTheStoreIsReplaced(t *testing.T) {
	w := replacing(t).training()
	w.raise("worker-3", 70, fixtures.StoreGone)
	require.Empty(t, w.is(71, running, "3 of 4").Remove)
	require.Len(t, w.is(160, running).Remove, 1)
}

func TestAMachinesFaultNamesItsNode(t *testing.T) {
	w := fixedPair(t).training()
	w.raise("worker-0", 10, "RuntimeError: CUDA error: unspecified launch failure")
	w.raise("worker-1", 11, fixtures.BadMemory)
	require.Equal(t, w.pods["worker-1"].Name, w.fails(12, retryable, outcome.NodeFault, system, "node-a", "ECC").Worker)
}

func TestARanksFaultIsNotThatOfItsLaunchersNode(t *testing.T) {
	for mpirun, node := range map[string]string{"mpirun noticed that process rank 1 on node execution-n0-0-worker-1 exited\n": "node-b", "": ""} {
		w := newWorld(t, "mpi").training()
		w.pods["worker-1"].Spec.NodeName = "node-b"
		w.pods["launcher"].Exited(1, 10, fixtures.Traceback(fixtures.BadMemory), mpirun)
		verdict := w.fails(11, retryable, outcome.NodeFault, system, node)
		require.Equal(t, node, verdict.SuspectNode)
		require.NotContains(t, verdict.Message, "node-a")
	}
}

// reject creates a pod that the kubelet of node-b does not admit.
func (w *world) reject(name string, second int, reason string) {
	pod := w.create(name, second)
	pod.Spec.NodeName, pod.Status.Phase, pod.Status.Reason = "node-b", corev1.PodFailed, reason
	pod.Status.Message = "Pod was rejected: Allocate failed due to no healthy devices present"
}

func TestANodeThatRejectsEveryPod(t *testing.T) {
	t.Run("is avoided, while the quorum trains on", func(t *testing.T) {
		w := replacing(t).trainingWithOnePending()
		w.checkpoint = attempt.CheckpointSeen
		var lines, reasons []string
		for i := range 100 {
			w.depart("worker-3", 10+i)
			w.reject("worker-3", 10+i, "UnexpectedAdmissionError")
			verdict := w.is(10+i, running)
			require.Equal(t, i >= 2, len(verdict.Avoid) == 1)
			lines, reasons = append(lines, verdict.Lines...), append(reasons, verdict.Message)
		}
		require.Len(t, lines, 1)
		require.Contains(t, lines[0], "on node node-b was rejected")
		require.Equal(t, []string{"3 of 4 workers running; node node-b rejects the job's pods"}, slices.Compact(reasons))
		require.Zero(t, w.memory.Losses)
	})
	t.Run("ends a job that replaces no worker", func(t *testing.T) {
		for reason, code := range map[string]outcome.Code{"UnexpectedAdmissionError": outcome.NodeFault, "OutOfcpu": outcome.Preempted} {
			w := fixedPair(t).acknowledge()
			w.create("worker-0", 1).Running(2)
			w.reject("worker-1", 1, reason)
			w.pods["worker-1"].Status.Message = map[outcome.Code]string{outcome.NodeFault: w.pods["worker-1"].Status.Message}[code]
			w.fails(3, retryable, code, system, "node-b")
		}
	})
	t.Run("is bounded by quorum-timeout", func(t *testing.T) {
		w := oneOrTwo(t, "elastic-container").acknowledge()
		for second := 1; second < 1200; second += 5 {
			w.reject("worker-0", second, "UnexpectedAdmissionError")
			w.is(second, initializing)
		}
		w.fails(1201, retryable, outcome.QuorumLost, system, "node-b rejects")
	})
}

func TestPodsThatThePluginStoppedAreNotLost(t *testing.T) {
	w := torchrun(t).training()
	w.crash("worker-1", 10, fixtures.Bug)
	w.condition(outcome.Condition, 11, w.at(11).Encode())
	w.pods["worker-0"].Deleted(12)
	stopped := w.pods["worker-1"].Running(12).Exited(143, 13)
	stopped.Spec.ActiveDeadlineSeconds, stopped.Status.Phase, stopped.Status.Reason = new(int64(1)), corev1.PodFailed, "DeadlineExceeded"

	rows := narrate.Pods(w.at(14).Attempt)
	require.Equal(t, []string{"Stopped", "stopped once the task had ended"}, []string{rows[1].State, rows[1].Cause})
	require.Equal(t, []string{"Stopped", "failed: " + fixtures.Bug}, []string{rows[2].State, rows[2].Cause})
}
