package judge_test

import (
	"testing"

	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/outcome"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
)

// These cases have evidence that comes late, goes missing or misleads.

func wantResult(t *testing.T, w *world, second int, want string) {
	t.Helper()
	verdict := w.at(second)
	require.Equal(t, want, result(verdict), verdict.Message)
}

func TestAnOldLossDoesNotExplainALaunchersBug(t *testing.T) {
	for _, marked := range []bool{false, true} {
		t.Run(map[bool]string{false: "control", true: "operator marked it"}[marked], func(t *testing.T) {
			w := newWorld(t, "horovod", fixtures.Options("min-workers=2")).training()
			w.replace("worker-1", 10)
			w.is(1000, running)
			w.crash("launcher", 86400, fixtures.Bug)
			if marked {
				w.condition(kubeflowv1.JobFailed, 86400, "launcher failed")
			}
			wantResult(t, w, 86401, "USER")
		})
	}
}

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

func TestALossThatNobodySawDoesNotHideABug(t *testing.T) {
	for _, restart := range []bool{false, true} {
		name := map[bool]string{false: "control", true: "restart"}[restart]
		t.Run("crash first, "+name, func(t *testing.T) {
			w := torchrun(t).training()
			w.pods["worker-0"].Exited(139, 10)
			w.evict("worker-1", 40)
			w.create("worker-1", 45).Running(46)
			if restart {
				w.departures = nil
			}
			wantResult(t, w, 60, "USER")
		})
		t.Run("outlived, "+name, func(t *testing.T) {
			w := replacing(t).training()
			w.evict("worker-1", 10)
			w.create("worker-1", 15).Running(16)
			w.raise("worker-0", 600, fixtures.Bug)
			if restart {
				w.departures = nil
			}
			wantResult(t, w, 601, "USER")
		})
	}
}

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

func TestNoLogOutweighsTheStoresReport(t *testing.T) {
	for name, log := range map[string]string{
		"control": fixtures.LeftBarrier, "empty": "", "redirected": "starting torchrun\n",
		"wrapper": fixtures.LeftBarrier + "training done\n", "wrapper with step": fixtures.LeftBarrier + "step 2/2: sync logs\n",
		"wandb": fixtures.LeftBarrier + "wandb: Run summary:\nwandb: epoch 3\nwandb: loss 0.12\n",
	} {
		t.Run(name, func(t *testing.T) {
			w := torchrun(t).training()
			w.storeReports("worker-0")
			w.evict("worker-0", 100) // propeller is away until the barrier has passed
			delete(w.pods, "worker-0")
			for _, name := range w.workers() {
				w.finish(400, name)
				w.logs[w.pods[name].Name] = log
			}
			wantResult(t, w, 401, "SYSTEM")
		})
	}
}

func TestTheStoreIsAskedAboutALossThatIsSeenLate(t *testing.T) {
	w := torchrun(t).training()
	w.storeReports("worker-0")
	w.evict("worker-0", 100)
	delete(w.pods, "worker-0")
	wantResult(t, w, 225, "SYSTEM")
}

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

func TestPodsThatAreRefusedAfterAResumeEndTheTask(t *testing.T) {
	w := fixedPair(t).training()
	w.suspend(10)
	w.at(11)
	clear(w.pods)
	w.resume(100)
	for _, second := range []int{110, 2000, 30 * 86400} {
		w.refuse(second-1, `pods "x" is forbidden: violates PodSecurity "restricted:latest"`)
		if w.at(second).Phase.IsTerminal() {
			return
		}
	}
	t.Errorf("never ends: %s", w.at(30*86400+1).Message)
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

func TestALostPodsUnsignedFileIsOutlived(t *testing.T) {
	w := replacing(t).training()
	w.evict("worker-1", 10)
	w.is(11, running)
	w.raise("worker-1", 12, "OSError: an unknown way to be stopped").Worker = ""
	w.create("worker-1", 14).Running(20)
	w.is(21, running)
	w.is(1000, running)
	w.evict("worker-2", 86400)
	wantResult(t, w, 86401, "Running")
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

func TestALateJoinReopensNoIncident(t *testing.T) {
	w := replacing(t).training()
	w.evict("worker-1", 10)
	w.create("worker-1", 20).Unschedulable(noCPU)
	w.is(21, running)
	w.is(80000, running)
	w.raise("worker-0", 86400, fixtures.Bug)
	w.pods["worker-1"].Running(86403) // on the machine that worker-0 has freed
	wantResult(t, w, 86405, "USER")
}

func TestABareExitAfterAnOutlivedLossIsTheUsers(t *testing.T) {
	w := torchrun(t).training()
	w.replace("worker-1", 10)
	w.is(600, running)
	w.pods["worker-0"].Exited(1, 800)
	wantResult(t, w, 801, "USER")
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
