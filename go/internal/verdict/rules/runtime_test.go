package rules_test

import (
	"testing"
	"time"

	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/outcome"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
)

const flytekitTask, torchrunTask = "elastic-2-defaults", "torchrun-container"

// coordinated is two workers and a spare under the runtime, whose containers run from second 2.
func coordinated(t *testing.T, name string, edits ...fixtures.Edit) *world {
	w := newWorld(t, name, edits...)
	edits = append(edits, fixtures.Custom("elasticConfig: {minReplicas: 2, maxReplicas: 2}"), fixtures.Options("spares=1"))
	w.object, w.report.Version = fixtures.ObjectUnder(t, fixtures.WithRuntime, fixtures.Template(t, name, edits...)), report.Version
	for _, name := range w.names() {
		w.create(name, 1).Running(2)
	}
	return w.acknowledge()
}

func (w *world) generation(second int, cause report.Cause) *world {
	w.report.Training, w.report.Workers, w.report.WaitingSince = true, 2, time.Time{}
	w.report.Generations = append(w.report.Generations, report.Generation{
		Number: len(w.report.Generations) + 1, Workers: 2, Ranks: 2, StartedAt: fixtures.At(second).Time, Cause: cause, Pause: 400 * time.Millisecond,
	})
	return w
}

func (w *world) ranksRun() *world {
	w.generation(4, report.Cause{}).is(5, running, "2 of 2 workers training")
	return w
}

func (w *world) id(name string) report.Pod {
	return report.Pod{Name: w.pods[name].Name, UID: string(w.pods[name].UID)}
}

func (w *world) runEnds(second int, name, exception string) *world {
	w.report.Ending = &report.Ending{Failed: exception != "", Pod: w.id(name), At: fixtures.At(second).Time}
	if exception != "" {
		w.report.Ending.Traceback, w.report.Ending.ExitCode = fixtures.Traceback(exception), 1
	}
	return w
}

func (w *world) exits(name string, second int, code int32, exit report.Exit) {
	w.pods[name].Exited(code, second, report.Account{Exit: exit, Ending: w.report.Ending}.Message())
}

func TestRunningMeansThatRanksRun(t *testing.T) {
	w := coordinated(t, flytekitTask)
	require.True(t, w.is(3, initializing, "0 of 2 workers ready to train").StandsUntil().IsZero())
	w.report.Standby = 1
	require.False(t, w.ranksRun().is(6, running, "and 1 spare").StandsUntil().IsZero())

	coordinated(t, flytekitTask).is(700, running)
	unheard := coordinated(t, flytekitTask)
	unheard.report = report.Report{}
	require.True(t, unheard.is(3, running, "2 of 2 workers running").StandsUntil().IsZero(), "the log is read again")
}

func TestTheCoordinatorsLossIsNone(t *testing.T) {
	w := coordinated(t, flytekitTask).ranksRun()
	for second := 10; second < 1000; second += 20 {
		w.replace("master-0", second)
	}
	w.pods["master-0"].Exited(137, 1000).OOMKilled()
	w.is(1001, running)
	require.Zero(t, w.memory.Losses+w.memory.Restarts)
}

func TestAKilledRankIsOutOfMemoryIfItsContainerSaysSo(t *testing.T) {
	w := coordinated(t, flytekitTask).ranksRun()
	w.report.Ending = &report.Ending{Failed: true, Pod: w.id("worker-1"), At: fixtures.At(10).Time, ExitCode: -9}
	w.files.Errors = append(w.files.Errors, fixtures.ErrorFile(w.id("worker-1").Name, 11, "RuntimeError: SIGKILL"))
	w.is(11, running)
	w.exits("worker-1", 12, 0, report.Returned)
	w.pods["worker-1"].OOMKilled()
	w.fails(13, retryable, outcome.OOMKilled, user)
}

func TestOnlyRankZerosEndIsASuccess(t *testing.T) {
	finished := func() *world {
		w := coordinated(t, torchrunTask, noOutputs).ranksRun().runEnds(50, "worker-0", "")
		w.exits("worker-1", 51, 0, report.Returned)
		w.exits("worker-2", 51, 0, report.Dismissed)
		w.is(52, running, "waiting for worker-0")
		return w
	}
	w := finished()
	w.exits("worker-0", 53, 0, report.Returned)
	w.is(54, success)

	w = finished()
	w.evict("worker-0", 53)
	w.fails(54, retryable, outcome.Preempted, system, "was evicted while it held rank 0")
}

func TestTheRuntimesCulpritIsChargedWhateverCameBefore(t *testing.T) {
	failed := func(t *testing.T, name string) *world {
		w := coordinated(t, name).ranksRun()
		w.evict("worker-0", 10)
		w.is(11, running)
		return w.runEnds(12, "worker-1", fixtures.Bug)
	}
	t.Run("by its error file", func(t *testing.T) {
		w := failed(t, flytekitTask)
		w.raise("worker-2", 12, "AssertionError: a peer's bad end")
		w.is(13, running, "to report its error")
		w.raise("worker-1", 14, fixtures.Bug)
		w.fails(15, permanent, "USER:RuntimeError", user, "worker-1", fixtures.Bug)
	})
	t.Run("by its account, with no log and no coordinator", func(t *testing.T) {
		w := failed(t, torchrunTask)
		w.exits("worker-2", 13, 1, report.Dismissed)
		w.exits("worker-1", 13, 1, report.Returned)
		delete(w.pods, "master-0")
		require.Contains(t, w.fails(14, retryable, outcome.WorkerFailed, user, "worker-1", fixtures.Bug).Message, "/app/train.py")
	})
	t.Run("by the coordinator's word, if its pod is lost", func(t *testing.T) {
		w := failed(t, flytekitTask)
		w.evict("worker-1", 13)
		w.fails(14, retryable, outcome.WorkerFailed, user, "worker-1", fixtures.Bug)
	})
	t.Run("unless it could not be restarted", func(t *testing.T) {
		w := failed(t, flytekitTask)
		w.report.Ending.NotRestartable = true
		w.raise("worker-1", 14, fixtures.Bug)
		w.fails(15, retryable, outcome.Preempted, system, "worker-0", "was evicted", "fresh ones")
	})
}

func TestAWorkerThatGotSIGTERMIsLostWhateverItsExitCode(t *testing.T) {
	for _, code := range []int32{0, 1, 143} {
		w := coordinated(t, flytekitTask).ranksRun()
		w.exits("worker-0", 10, code, report.Terminated)
		require.Equal(t, code == 0, len(w.is(11, running).Remove) == 1, "the kubelet restarts only a container that failed")
		w.is(500, running)
	}
}

func TestATaskWithoutTheShimIsJudgedAsOnStock(t *testing.T) {
	w := coordinated(t, torchrunTask)
	w.report.Detached = "it ignores PYTHONPATH"
	require.Contains(t, w.is(5, running, "2 of 2 workers running").Lines[0], "trains without the runtime")
	require.Empty(t, w.at(6).Lines)
	w.report = report.Report{}
	w.evict("worker-1", 10)
	w.fails(11, retryable, outcome.Preempted, system, "was evicted")
}

func TestABadRuntimeImageIsThePlatformsFault(t *testing.T) {
	w := coordinated(t, flytekitTask)
	for _, name := range w.names() {
		w.create(name, 1).Waiting("PodInitializing")
	}
	w.pods["worker-0"].Status.InitContainerStatuses = []corev1.ContainerStatus{{
		Name: "flyte-elastic-runtime", State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 128, Reason: "StartError"}},
	}}
	w.fails(5, retryable, outcome.ContainerStartFailed, system, "plugins.elastic.runtime.image")
	w.pods["worker-0"].Status.InitContainerStatuses = nil
	w.pods["master-0"].Waiting("ImagePullBackOff")
	w.fails(200, retryable, outcome.ImagePullFailed, system, "plugins.elastic.runtime.image")
}

func TestALossDoesNotPutAFinishedRunInDoubt(t *testing.T) {
	for _, task := range []string{flytekitTask, torchrunTask} {
		w := coordinated(t, task, noOutputs).ranksRun()
		w.replace("worker-1", 10)
		w.generation(25, report.Cause{Reason: report.Notified}).runEnds(50, "worker-0", "")
		for _, name := range w.workers() {
			w.exits(name, 51, 0, report.Returned)
		}
		w.is(52, success)
	}
}

func TestAKillIsNoErrorWhenItsPodIsDeletedLater(t *testing.T) {
	w := coordinated(t, flytekitTask).ranksRun()
	w.pods["worker-1"].Exited(137, 10)
	w.is(11, running)
	w.evict("worker-1", 360)
	w.is(361, running)
	w.departures = nil
	w.is(362, running)
}

func TestANodeThatDiesWithTheResultIsALoss(t *testing.T) {
	w := coordinated(t, flytekitTask).ranksRun().runEnds(50, "worker-0", "")
	w.exits("worker-1", 51, 0, report.Returned)
	w.exits("worker-2", 51, 0, report.Dismissed)
	w.report.Silent = []report.Silence{{Pod: w.id("worker-0"), Since: fixtures.At(51).Time}}
	w.is(62, running, "waiting for worker-0")
	w.pods["worker-0"].Silent(101)
	w.fails(102, retryable, outcome.Preempted, system, "rank 0")
}

func TestTheErrorThatEndedTheRunOutlastsItsPod(t *testing.T) {
	w := coordinated(t, flytekitTask).ranksRun().runEnds(50, "worker-1", fixtures.Bug)
	w.raise("worker-1", 51, fixtures.Bug)
	delete(w.pods, "worker-1")
	w.fails(80, permanent, "USER:RuntimeError", user, fixtures.Bug)
}

func TestNoLossIsGuessedToBeBehindAnErrorOfTheCommand(t *testing.T) {
	w := coordinated(t, torchrunTask).ranksRun()
	w.evict("worker-0", 10)
	w.evict("worker-2", 10)
	w.is(11, running)
	w.crash("worker-1", 12, fixtures.Bug)
	w.fails(13, retryable, outcome.WorkerFailed, user, fixtures.Bug)
}

func TestALossExplainsALostPeerInALaunchAfterTheRun(t *testing.T) {
	w := coordinated(t, torchrunTask).ranksRun().runEnds(50, "worker-0", "")
	w.exits("worker-2", 51, 0, report.Dismissed)
	w.evict("worker-1", 100)
	w.crash("worker-0", 101, fixtures.PeerGone)
	w.fails(102, retryable, outcome.Preempted, system, "worker-1", "was evicted")
}

func TestAJobThatTheOperatorEndsAfterALossIsRetried(t *testing.T) {
	w := coordinated(t, torchrunTask).ranksRun()
	w.evict("worker-1", 10)
	w.condition(kubeflowv1.JobFailed, 11, "")
	w.pods["worker-1"].Exited(143, 11)
	w.fails(12, retryable, outcome.Preempted, system, "worker-1", "was evicted")
}
