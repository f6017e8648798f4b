package judge_test

import (
	"strings"
	"testing"
	"time"

	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/outcome"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/narrate"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/rules"
)

func TestTheTimelineTellsOfALossOnce(t *testing.T) {
	w := replacing(t).training()
	w.evict("worker-0", 10)
	verdict := w.is(11, running, "3 of 4 workers running")
	require.Equal(t, []string{"Pod execution-n0-0-worker-0 on node node-a was evicted"}, verdict.Lines)
	require.Equal(t, attempt.Evicted, verdict.Attempt.Change.Lost[0].Loss)
	require.Empty(t, w.at(12).Lines)

	w.create("worker-0", 20).Unschedulable(noCPU)
	require.Empty(t, w.is(21, running, "worker-0: 0/3 nodes").Lines)
	w.pods["worker-0"].Running(30)
	verdict = w.is(31, running, "4 of 4")
	require.Equal(t, []string{"worker-0 joined as a replacement"}, verdict.Lines)
	require.Equal(t, 21*time.Second, *verdict.Attempt.Change.Recovery)
	require.Empty(t, w.at(32).Lines)
}

// An earlier release started spares without the runtime too, and its jobs may still run.
func TestASpareTakesOver(t *testing.T) {
	w := newWorld(t, "elastic-container", fixtures.Options("retry-policy=hot-spare"), fixtures.Custom("elasticConfig: {maxReplicas: 2, maxRestarts: 1}"))
	w.object.(*kubeflowv1.PyTorchJob).Spec.PyTorchReplicaSpecs[kubeflowv1.PyTorchJobReplicaTypeWorker].Replicas = new(int32(3))
	w.training().is(6, running, "2 of 2 workers running, and 1 spare")
	w.evict("worker-0", 10)
	require.Contains(t, w.is(11, running, "2 of 2").Lines, "A spare takes its place")
	w.create("worker-0", 20).Running(21)
	require.Equal(t, []string{"worker-0 joined as the new spare"}, w.at(22).Lines)

	w.evict("worker-0", 30)
	w.evict("worker-1", 30)
	w.at(31)
	w.create("worker-0", 40).Running(41)
	w.create("worker-1", 40).Running(41)
	require.Equal(t, []string{"worker-0, worker-1 joined as a replacement"}, w.at(42).Lines, "one of them trains")
}

func TestApplicationEndsTheAttemptOnAnyLoss(t *testing.T) {
	for cause, lose := range map[string]func(*world){
		"was evicted": func(w *world) { w.evict("worker-1", 10) },
		"was deleted": func(w *world) { delete(w.pods, "worker-1") },
		"was preempted: a higher priority": func(w *world) {
			w.pods["worker-1"].Condition(corev1.DisruptionTarget, corev1.ConditionTrue, "PreemptionByScheduler", "a higher priority", 10)
		},
		"was stopped by the kubelet: Terminated": func(w *world) { w.pods["worker-1"].Exited(0, 10).Status.Reason = "Terminated" },
		"was killed (exit code 137)":             func(w *world) { w.pods["worker-1"].Exited(137, 10) },
	} {
		t.Run(cause, func(t *testing.T) {
			w := replacing(t, "retry-policy=application").training()
			lose(w)
			w.fails(11, retryable, outcome.Preempted, system, cause)
		})
	}
}

func TestReplacementsAreBounded(t *testing.T) {
	w := replacing(t, "max-replacements=3").training()
	for i := 1; i <= 3; i++ {
		w.create("worker-1", 10*i).Running(10*i + 1) // nobody saw the old pod go
		w.is(10*i+2, running)
	}
	w.create("worker-1", 40)
	w.fails(41, retryable, outcome.TooManyReplacements, system, "4 times", "max-replacements is 3")
}

func TestAWorkerThatIsGoneForGoodIsNoHole(t *testing.T) {
	t.Run("it exited 0 on a node shutdown", func(t *testing.T) {
		w := replacing(t).training()
		w.pods["worker-1"].Condition(corev1.DisruptionTarget, corev1.ConditionTrue, "TerminationByKubelet", "node shutdown", 10).Exited(0, 11)
		require.Equal(t, []rules.Removal{{Pod: w.pods["worker-1"].Pod}}, w.is(12, running, "3 of 4").Remove)
	})
	t.Run("it exited 0 on an unexplained SIGTERM", func(t *testing.T) {
		w := replacing(t).training()
		w.finish(10, "worker-1")
		require.Empty(t, w.at(11).Remove, "training may have ended")
		require.Equal(t, []rules.Removal{{Pod: w.pods["worker-1"].Pod}}, w.is(101, running).Remove)
	})
	t.Run("it is Terminating on a dead node", func(t *testing.T) {
		w := replacing(t).training()
		w.depart("worker-1", 10)
		require.Empty(t, w.at(99).Remove)
		require.Equal(t, []rules.Removal{{Pod: w.pods["worker-1"].Pod, Force: true}}, w.is(101, running, "3 of 4").Remove)
	})
	t.Run("it is a failed Horovod worker", func(t *testing.T) {
		w := newWorld(t, "horovod", fixtures.Options("min-workers=2")).training()
		w.pods["worker-1"].Exited(1, 10)
		require.Equal(t, []rules.Removal{{Pod: w.pods["worker-1"].Pod}}, w.is(11, running, "2 of 3").Remove)
	})
}

func TestQuorumLostWhileRunning(t *testing.T) {
	w := replacing(t).training()
	for _, name := range []string{"worker-0", "worker-1", "worker-2"} {
		w.depart(name, 10)
	}
	w.is(11, running, "1 of 2 workers running")
	w.departures = nil // propeller restarts
	w.is(1209, running)
	w.fails(1210, retryable, outcome.QuorumLost, system, "20m", "1 of 2")
}

func TestMaxRestartsIsBlamedOnlyWhenLossesUsedItUp(t *testing.T) {
	for losses, blamed := range map[int]bool{1: false, 4: true} {
		w := torchrun(t).training()
		for i := 1; i < losses; i++ {
			w.replace("worker-0", 1000*i)
		}
		w.evict("worker-0", 5000)
		w.is(5001, running)
		w.crash("worker-1", 5002, fixtures.PeerGone)
		w.crash("worker-2", 5002, fixtures.PeerGone)
		verdict := w.fails(5003, retryable, outcome.Preempted, system, "worker-0", "was evicted")
		message := verdict.Message + narrate.Advice(verdict.Attempt, verdict.Code)
		require.Equal(t, blamed, strings.Contains(message, "max_restarts"), message)
	}
}

func TestTrueCountOfRestarts(t *testing.T) {
	for _, restart := range []bool{false, true} {
		w := replacing(t).training()
		killThrice := func(from int) {
			for i := range 3 {
				w.pods["worker-1"].Exited(137, from+10*i).Running(from + 10*i + 1)
				w.is(from+10*i+2, running)
			}
		}
		killThrice(10)
		if w.replace("worker-1", 50); restart {
			w.departures = nil
		}
		killThrice(100)
		require.EqualValues(t, 6, w.memory.Restarts)
		require.EqualValues(t, 1, w.memory.Losses)
	}
}

func TestAWorkerThatNeverStartedCountsForNothing(t *testing.T) {
	for _, witnessed := range []bool{true, false} {
		w := replacing(t).trainingWithOnePending()
		w.checkpoint = attempt.CheckpointSeen
		if witnessed {
			w.depart("worker-3", 100)
		}
		delete(w.pods, "worker-3")
		require.Empty(t, w.is(101, running, "3 of 4").Lines)
		require.Zero(t, w.memory.Losses)
	}
}

func TestExitCode241IsSIGTERM(t *testing.T) {
	for _, code := range []int32{143, 241} {
		w := fixedPair(t).training()
		w.pods["worker-1"].Exited(code, 10)
		w.fails(11, retryable, outcome.Preempted, system, "worker-1", "was killed")
	}
}

func TestAFlyteCheckpointIsNotDiscarded(t *testing.T) {
	for name, disturb := range map[string]func(*world){
		"was evicted":   func(w *world) { w.evict("worker-0", 10) },
		"was suspended": func(w *world) { w.suspend(10) },
	} {
		t.Run(name, func(t *testing.T) {
			guarded, told := replacing(t).training(), replacing(t, "retry-policy=replica").training()
			for _, w := range []*world{guarded, told} {
				w.checkpoint = attempt.CheckpointSeen
				disturb(w)
			}
			guarded.fails(11, retryable, outcome.Preempted, system, name, "Flyte checkpoint")
			told.is(11, running)
		})
	}
}

func TestSuspension(t *testing.T) {
	t.Run("before the start has no deadline", func(t *testing.T) {
		w := fixedPair(t)
		w.suspend(0)
		w.is(3600, queued, "Suspended")
		w.resume(3600)
		w.is(3601, queued)
	})
	t.Run("while running is no fault", func(t *testing.T) {
		w := fixedPair(t).training()
		w.suspend(10)
		w.raise("worker-0", 11, fixtures.PeerGone)
		w.is(12, running, "Suspended")
		w.resume(7200)
		w.create("worker-0", 7200).Running(7201)
		w.create("worker-1", 7200).Running(7201)
		require.Zero(t, w.is(7202, running, "2 of 2").Attempt.Memory.Losses)
		w.files.Outputs = true
		w.finish(7300, "worker-0", "worker-1")
		w.is(7301, success)
	})
	for _, ending := range []kubeflowv1.JobConditionType{kubeflowv1.JobFailed, kubeflowv1.JobSucceeded} {
		t.Run("resumed before the old pods have gone, and so marked "+string(ending), func(t *testing.T) {
			w := fixedPair(t, noOutputs).training()
			w.suspend(10)
			w.resume(12)
			w.finish(13, "worker-0", "worker-1")
			w.condition(ending, 13, "")
			require.False(t, w.is(14, running, "Resuming").Reopen)
			clear(w.pods)
			require.True(t, w.is(15, running, "Resuming").Reopen)
		})
	}
}

func TestAContainerFoundDeadMayHaveDiedLongBefore(t *testing.T) {
	rebooted := func(reason, survivorsError string) *world {
		w := fixedPair(t).training()
		w.crash("worker-0", 100, survivorsError)
		w.pods["worker-1"].Exited(255, 900).Status.ContainerStatuses[0].State.Terminated.Reason = reason
		return w
	}
	for _, reason := range []string{"Unknown", "ContainerStatusUnknown"} {
		rebooted(reason, fixtures.PeerGone).fails(901, retryable, outcome.Preempted, system, "worker-1")
		rebooted(reason, fixtures.Bug).fails(901, retryable, outcome.WorkerFailed, user, "worker-0", fixtures.Bug)
	}
}
