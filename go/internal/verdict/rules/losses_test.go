package rules_test

import (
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

func TestAFinishedPodsDeletionIsNoLoss(t *testing.T) {
	for _, restart := range []bool{false, true} {
		t.Run(map[bool]string{false: "control", true: "restart"}[restart], func(t *testing.T) {
			w := newWorld(t, "torchrun-container", fixtures.Custom("elasticConfig: {minReplicas: 2, maxReplicas: 2}")).training()
			w.finish(100, "worker-1")
			w.logs[w.pods["worker-1"].Name] = fixtures.LeftBarrier
			w.is(101, running)
			w.depart("worker-1", 700)
			delete(w.pods, "worker-1")
			if restart {
				w.departures = nil
			}
			w.is(701, running)
			w.finish(800, "worker-0")
			w.logs[w.pods["worker-0"].Name] = "saved\n"
			wantResult(t, w, 801, "Success")
		})
	}
}

func TestAPodThatIsWrittenOffUnstartedIsNoLoss(t *testing.T) {
	w := replacing(t).trainingWithOnePending()
	w.checkpoint = attempt.CheckpointSeen
	pod := w.create("worker-3", 50).Waiting("ContainerCreating")
	w.is(51, running)
	pod.Exited(137, 60).Status.ContainerStatuses[0].State.Terminated.Reason = "ContainerStatusUnknown"
	pod.Status.Phase, pod.Status.Reason, pod.Status.Message = corev1.PodFailed, "Evicted", "The node was low on resource: ephemeral-storage."
	wantResult(t, w, 61, "Running")
}

func TestALossFromVersion1IsCountedOnce(t *testing.T) {
	w := replacing(t).training()
	w.replace("worker-1", 10)
	w.departures = nil
	w.memory = attempt.Memory{
		Placed: true, Ran: true, Census: attempt.Census{Total: 6, Newest: fixtures.At(20).Unix(), AtNewest: 1},
		Losses: 1, LastLoss: "old", LastLossAt: fixtures.At(10).Unix(), LastStartAt: fixtures.At(21).Unix(),
	}
	w.checkpoint = attempt.CheckpointSeen
	w.is(1000, running)
	require.EqualValues(t, 1, w.memory.Losses)
	w.raise("worker-0", 2000, fixtures.Bug)
	wantResult(t, w, 2001, "USER")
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

func TestADeletedJob(t *testing.T) {
	w := replacing(t).training()
	w.object.SetDeletionTimestamp(new(fixtures.At(10)))
	w.fails(11, retryable, outcome.JobDeleted, system)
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
