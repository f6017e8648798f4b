package judge_test

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/outcome"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/judge"
)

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

func TestPeerErrorsAfterADisruptionAreThePlatforms(t *testing.T) {
	for _, exception := range []string{fixtures.PeerGone, fixtures.RunIsOver, fixtures.StoreGone, "OSError: an unknown way to lose a peer"} {
		w := fixedPair(t).training()
		w.evict("worker-1", 10)
		w.raise("worker-0", 12, exception)
		w.fails(13, retryable, outcome.Preempted, system, "worker-1", "evicted")
	}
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

func TestATemplatesRestartPolicyIsKept(t *testing.T) {
	w := newWorld(t, "torchrun-container", fixtures.Custom("{workerReplicas: {replicas: 1, restartPolicy: RESTART_POLICY_ON_FAILURE}, runPolicy: {backoffLimit: 2}}")).training()
	w.pods["worker-0"].Exited(1, 10, fixtures.Traceback(fixtures.Bug)).Running(11)
	w.is(12, running)
	w.pods["worker-0"].Exited(1, 20, fixtures.Traceback(fixtures.Bug)).Running(21)
	w.fails(22, retryable, outcome.WorkerFailed, user, fixtures.Bug, "after 2 restarts")
}

func TestAFailedJobWhosePodsAreGone(t *testing.T) {
	w := replacing(t, "retry-policy=replica").training()
	w.evict("worker-1", 10)
	w.is(11, running)
	w.pods, w.departures = nil, nil
	w.condition(kubeflowv1.JobFailed, 20, "1 Master replica(s) failed")
	w.fails(21, retryable, outcome.RendezvousLost, system)

	fixedPair(t).acknowledge().condition(kubeflowv1.JobFailed, 20, "2 Worker replica(s) failed").
		fails(21, retryable, outcome.WorkerFailed, user, "2 Worker replica(s) failed")
}

func TestARecordedVerdictStands(t *testing.T) {
	w := fixedPair(t).training()
	w.raise("worker-1", 10, fixtures.Bug)
	first := w.at(11).Outcome
	w.condition(outcome.Condition, 11, first.Encode())
	w.pods, w.files = nil, attempt.Files{Outputs: true}
	require.Equal(t, first, w.at(500).Outcome)
}

func TestTheStore(t *testing.T) {
	t.Run("is evicted", func(t *testing.T) {
		w := replacing(t).training()
		w.evict("master-0", 10)
		w.raise("worker-0", 11, fixtures.StoreGone)
		w.fails(12, retryable, outcome.RendezvousLost, system, "master-0", "evicted")
	})
	t.Run("is replaced while propeller is down", func(t *testing.T) {
		w := replacing(t).training()
		w.create("master-0", 30).Running(31)
		w.fails(40, retryable, outcome.RendezvousLost, system, "was deleted")
	})
	t.Run("has no torch", func(t *testing.T) {
		w := replacing(t).acknowledge()
		w.create("master-0", 1).Exited(1, 3, "ModuleNotFoundError: No module named 'torch'")
		require.Contains(t, w.fails(4, permanent, outcome.RendezvousLost, user, "flyte-elastic/rendezvous-image").Message, "No module named 'torch'")
	})
	t.Run("times out", func(t *testing.T) {
		w := fixedPair(t).training()
		w.raise("worker-0", 70, fixtures.StoreGone)
		w.raise("worker-1", 70, fixtures.StoreGone)
		require.Contains(t, w.fails(71, retryable, outcome.RendezvousLost, system).Message, "raise read_timeout")
	})
}

func TestAPodOverItsOwnStorageLimitIsTheUsers(t *testing.T) {
	w := replacing(t).training()
	status := &w.pods["worker-1"].Exited(137, 10).Status
	status.Phase, status.Reason, status.Message = corev1.PodFailed, "Evicted", "Pod ephemeral local storage usage exceeds the total limit of containers 1Gi."
	w.fails(11, retryable, outcome.WorkerFailed, user, "1Gi")
}

func TestADeletedJob(t *testing.T) {
	w := replacing(t).training()
	w.object.SetDeletionTimestamp(new(fixtures.At(10)))
	w.fails(11, retryable, outcome.JobDeleted, system)
}

func TestTextFromPodsIsBoundedAndPlain(t *testing.T) {
	w := fixedPair(t).training()
	w.raise("worker-1", 10, "ValueError: \x1b[31mred\x1b[0m \xff\x00\u202e{{.x}} %s"+strings.Repeat("é", 1<<18))
	message := w.fails(11, permanent, "USER:RuntimeError", user, "ValueError: red", "{{.x}} %s").Message
	require.Less(t, len(message), 8100)
	require.True(t, utf8.ValidString(message))
	require.False(t, strings.ContainsAny(message, "\x1b\x00\u202e"))
}

func FuzzTextFromPods(f *testing.F) {
	for _, seed := range []string{"", fixtures.Traceback(fixtures.Bug), "[rank1]: " + fixtures.Traceback(fixtures.PeerGone), "Root Cause (first observed failure):\nSignal 9 (SIGKILL)"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		flytekit, plain := fixedPair(t).training(), torchrun(t).training()
		for _, name := range flytekit.names() {
			flytekit.raise(name, 10, "").Message = text
		}
		plain.logs[plain.pods["worker-0"].Exited(1, 10).Name] = text
		for _, verdict := range []*judge.Judgment{flytekit.at(1000), plain.at(1000)} {
			require.NotEqual(t, success, verdict.Phase)
			require.True(t, utf8.ValidString(verdict.Message))
			require.Less(t, len(verdict.Message), 8100)
		}
	})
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
