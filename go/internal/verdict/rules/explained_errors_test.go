package rules_test

import (
	"strings"
	"testing"

	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/outcome"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/narrate"
)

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

func TestPeerErrorsAfterADisruptionAreThePlatforms(t *testing.T) {
	for _, exception := range []string{fixtures.PeerGone, fixtures.RunIsOver, fixtures.StoreGone, "OSError: an unknown way to lose a peer"} {
		w := fixedPair(t).training()
		w.evict("worker-1", 10)
		w.raise("worker-0", 12, exception)
		w.fails(13, retryable, outcome.Preempted, system, "worker-1", "evicted")
	}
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
