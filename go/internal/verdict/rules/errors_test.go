package rules_test

import (
	"testing"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/outcome"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
)

func TestADeadlockOutlastsItsPod(t *testing.T) {
	w := oneOrTwo(t, "elastic-container").training()
	w.raise("worker-0", 100, fixtures.TimedOut)
	w.is(101, running, "Timed out")
	w.depart("worker-0", 130) // a drain, or the autoscaler, removes the Succeeded pod
	w.create("worker-0", 131).Running(135)
	w.at(136)
	w.raise("worker-0", 145, fixtures.RunIsOver)
	w.at(146)
	w.at(400)
	wantResult(t, w, 30*86400, "USER")
}

func TestACrashOutlastsItsPod(t *testing.T) {
	w := torchrun(t).training()
	w.pods["worker-0"].Exited(139, 10)
	w.depart("worker-0", 40)
	w.create("worker-0", 42)
	wantResult(t, w, 43, "USER")
}

func TestATracebackOutlastsItsLog(t *testing.T) {
	w := torchrun(t).training()
	name := w.pods["worker-0"].Exited(1, 50, fixtures.TimedOut).Name // the kubelet keeps only the end of the log
	w.logs[name] = fixtures.Traceback(fixtures.TimedOut)
	w.is(51, running, "waiting for the other pods")
	delete(w.logs, name)
	w.is(60, running)
	require.Contains(t, w.fails(200, retryable, outcome.WorkerFailed, user, "timed out").Message, "/app/train.py")
}

func TestAnErrorIsToldOnceItsRunIsForgotten(t *testing.T) {
	w := newWorld(t, "torchrun-container", fixtures.Custom("elasticConfig: {minReplicas: 3, maxReplicas: 4, maxRestarts: 3}")).trainingWithOnePending()
	w.evict("worker-0", 10)
	w.is(11, running)
	w.pods["worker-1"].Exited(137, 60).OOMKilled()
	w.at(61)
	w.pods["worker-1"].Running(62).Exited(1, 70).Running(80)
	require.Contains(t, w.at(81).Message, "worker-1 on node node-a ran out of memory")
}

func TestOutOfMemory(t *testing.T) {
	w := replacing(t).training()
	w.raise("worker-0", 9, fixtures.PeerGone)
	w.pods["worker-2"].Exited(137, 10).OOMKilled()
	w.fails(11, retryable, outcome.OOMKilled, user, "worker-2 on node node-a", "512Gi")
}

func TestTheFirstCauseWins(t *testing.T) {
	for name, seconds := range map[string][2]int{"the bug is first": {10, 12}, "its effect is written first": {12, 10}} {
		t.Run(name, func(t *testing.T) {
			w := fixedPair(t).training()
			w.raise("worker-0", seconds[1], fixtures.PeerGone)
			w.raise("worker-1", seconds[0], fixtures.Bug)
			verdict := w.fails(13, permanent, "USER:RuntimeError", user)
			require.Equal(t, "Pod execution-n0-0-worker-1 on node node-a failed: "+fixtures.Bug+"\n\n"+fixtures.Traceback(fixtures.Bug), verdict.Message)
			require.Equal(t, "execution-n0-0-worker-1", verdict.Worker)
		})
	}
}

func TestAnEffectWaitsForItsCause(t *testing.T) {
	peerFailed := func() *world {
		w := fixedPair(t).training()
		w.raise("worker-0", 10, fixtures.PeerGone)
		w.is(11, running, "waiting for the other pods")
		return w
	}
	w := peerFailed()
	w.raise("worker-1", 20, fixtures.Bug)
	w.fails(21, permanent, "USER:RuntimeError", user, fixtures.Bug)

	w = peerFailed()
	w.pods["worker-1"].Silent(60)
	w.fails(61, retryable, outcome.Preempted, system, "worker-1", "stopped responding")

	peerFailed().fails(101, permanent, "USER:RuntimeError", user, "Connection closed by peer")
}

func TestAnErrorFileKeepsItsKind(t *testing.T) {
	w := fixedPair(t).training().condition(kubeflowv1.JobFailed, 11, "1 Worker replica(s) failed")
	w.raise("worker-1", 10, fixtures.Bug).Kind = core.ContainerError_RECOVERABLE
	w.fails(12, retryable, "USER:RuntimeError", user, fixtures.Bug)
}

func TestABugBeforeADisruptionIsTheUsers(t *testing.T) {
	w := fixedPair(t).training()
	w.raise("worker-0", 10, fixtures.Bug)
	w.evict("worker-1", 20)
	w.fails(21, permanent, "USER:RuntimeError", user, fixtures.Bug)
}

func TestABugDoesNotBurnThroughReplacements(t *testing.T) {
	w := torchrun(t).training()
	w.crash("worker-1", 10, fixtures.Bug)
	w.pods["worker-1"].Running(11)
	require.Contains(t, w.fails(12, retryable, outcome.WorkerFailed, user, "worker-1", fixtures.Bug).Message, "train.py")
}

func TestAFailedDownloadOfTheCodeIsRetried(t *testing.T) {
	download := func(w *world, name, log string) *world {
		w.logs[w.pods[name].Exited(1, 10).Name] = string(fixtures.Read(t, "testdata", "downloads", log+".txt"))
		return w
	}
	for pod, w := range map[string]*world{"worker-1": fixedPair(t), "worker-2": replacing(t)} {
		verdict := download(w.training(), pod, "timeout").fails(11, retryable, outcome.ContainerStartFailed, system, pod, "could not be downloaded: Read timeout")
		require.NotContains(t, verdict.Message, "│")
		require.Less(t, len(verdict.Message), 1500)
	}
	download(fixedPair(t).training(), "worker-1", "missing").fails(11, retryable, outcome.WorkerFailed, user, "code was not found")
}

func TestPodsThatTrainedApartAreTheTasksError(t *testing.T) {
	const noStore = "torch.distributed.elastic.rendezvous.api.RendezvousConnectionError: The connection to the C10d store has failed."
	w := coordinated(t, torchrunTask)
	w.finish(60, "worker-0")
	w.crash("worker-1", 70, noStore)
	w.is(71, initializing) // the third may have trained with the first
	w.crash("worker-2", 72, noStore)
	w.fails(73, permanent, outcome.WorkerFailed, user, "worker-0", "worker-1", "needs 2 nodes", "--nnodes=1")

	w = coordinated(t, torchrunTask)
	for _, name := range w.workers() {
		w.crash(name, 70, noStore)
	}
	w.fails(71, retryable, outcome.RendezvousLost, system)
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
