package rules_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/diagnose"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/outcome"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/rules"
)

var (
	brokenGPU = report.Error{Kind: string(diagnose.MachineFault), Summary: fixtures.BadMemory, Detail: fixtures.Traceback(fixtures.BadMemory)}
	noCode    = report.Error{Kind: string(diagnose.DownloadFailed), Summary: "the task's code could not be downloaded: Read timeout"}
	badImport = report.Error{Kind: string(diagnose.TaskError), Summary: "ModuleNotFoundError: No module named 'peft'"}
)

func (w *world) leavesItsMachine(name string, second int) fixtures.Pod {
	return w.pods[name].Exited(0, second, report.Account{Exit: report.Terminated, Error: brokenGPU}.Message())
}

func (w *world) failsUnjoined(name string, second int, told report.Error) fixtures.Pod {
	return w.pods[name].Exited(1, second, report.Account{Exit: report.Unjoined, Error: told}.Message())
}

// raisesUnjoined does what flytekit does, which tells the supervisor nothing.
func (w *world) raisesUnjoined(name string, second int) {
	w.raise(name, second, fixtures.Bug)
	w.pods[name].Exited(0, second, report.Account{Exit: report.Unjoined}.Message())
}

func TestABrokenMachineIsALoss(t *testing.T) {
	for _, task := range []string{flytekitTask, torchrunTask} {
		w := coordinated(t, task, noOutputs).ranksRun()
		broken := w.leavesItsMachine("worker-1", 10)
		verdict := w.is(11, running)
		require.Contains(t, verdict.Lines[0], "met a fault of its machine: "+fixtures.BadMemory)
		require.Equal(t, []rules.Removal{{Pod: broken.Pod}}, verdict.Remove)
		require.Equal(t, []string{broken.Spec.NodeName}, verdict.Avoid)
		require.EqualValues(t, 1, w.memory.Losses)

		w.depart("worker-1", 12)
		w.create("worker-1", 13).Running(14)
		w.is(15, running)
		w.runEnds(50, "worker-0", "")
		for _, name := range w.workers() {
			w.exits(name, 51, 0, report.Returned)
		}
		w.is(52, success)
	}
}

func TestBrokenMachinesAreBoundedByMaxReplacements(t *testing.T) {
	w := coordinated(t, flytekitTask, fixtures.Options("max-replacements=1")).ranksRun()
	w.leavesItsMachine("worker-1", 10)
	w.is(11, running)
	w.leavesItsMachine("worker-0", 20)
	require.Contains(t, w.fails(21, retryable, outcome.TooManyReplacements, system).Message, fixtures.BadMemory)
}

func TestAMachinesErrorInEveryPod(t *testing.T) {
	failed := func(exception string) *world {
		w := coordinated(t, flytekitTask).ranksRun().runEnds(10, "worker-1", exception)
		w.report.Ending.InEveryPod = true
		for name, pod := range w.pods {
			pod.On("node-of-" + name)
		}
		w.raise("worker-0", 11, exception)
		w.raise("worker-1", 11, exception)
		return w
	}
	failed(fixtures.BadMemory).fails(12, permanent, "USER:RuntimeError", user, fixtures.BadMemory)
	failed("RuntimeError: CUDA error 802: system not yet initialized").fails(12, retryable, outcome.NodeFault, system)

	w := failed(fixtures.BadMemory)
	for _, pod := range w.pods {
		pod.On("the-one-node")
	}
	w.fails(12, retryable, outcome.NodeFault, system, "the-one-node")
}

func TestASinglePodsAbortIsItsMachinesIfTheRuntimeSawThat(t *testing.T) {
	w := newWorld(t, "elastic-1-str")
	w.training().runEnds(10, "pod", fixtures.BadMemory)
	w.raise("pod", 11, "torch.multiprocessing.spawn.ProcessExitedException: process 0 terminated with signal SIGABRT")
	w.exits("pod", 11, 0, report.Returned)
	w.fails(12, retryable, outcome.NodeFault, system, "uncorrectable ECC error")
}

func TestAWorkerThatFailsBeforeItHasJoined(t *testing.T) {
	t.Run("is started again by the kubelet, and else replaced", func(t *testing.T) {
		w := coordinated(t, flytekitTask)
		failed := w.failsUnjoined("worker-1", 4, noCode)
		require.Empty(t, w.is(5, initializing, "worker-1: failed before it had joined the others: "+noCode.Summary).Remove)
		verdict := w.is(25, initializing)
		require.Equal(t, []rules.Removal{{Pod: failed.Pod}}, verdict.Remove)
		require.Empty(t, verdict.Avoid)
		w.depart("worker-1", 26)
		require.Contains(t, w.at(27).Lines[0], noCode.Summary)
		require.EqualValues(t, 1, w.memory.Losses)
	})
	t.Run("is replaced at once if it has written an error file", func(t *testing.T) {
		w := coordinated(t, flytekitTask, noOutputs).ranksRun()
		w.evict("worker-0", 9)
		w.files.Errors = append(w.files.Errors, fixtures.ErrorFile(w.id("worker-2").Name, 9, fixtures.Bug))
		w.is(9, running)
		w.raisesUnjoined("worker-2", 10)
		require.Contains(t, w.is(11, running).Remove, rules.Removal{Pod: w.pods["worker-2"].Pod})
		w.depart("worker-2", 12)
		w.create("worker-2", 13).Running(14)
		w.is(15, running)
		w.departures = nil
		w.runEnds(50, "worker-1", "")
		w.exits("worker-1", 51, 0, report.Returned)
		w.exits("worker-2", 51, 0, report.Returned)
		w.is(52, success)
	})
	t.Run("has its node avoided the second time", func(t *testing.T) {
		w := coordinated(t, flytekitTask).ranksRun()
		w.failsUnjoined("worker-1", 10, badImport).On("node-b")
		w.failsUnjoined("worker-2", 10, badImport).On("node-b")
		require.Equal(t, []string{"node-b"}, w.is(11, running).Avoid)
	})
}

func TestAnErrorWithWhichNoPodJoinsIsTheTasks(t *testing.T) {
	allFail := func(fail func(w *world, name string)) *world {
		w := coordinated(t, flytekitTask)
		for i, name := range w.workers() {
			w.is(3+i, initializing)
			fail(w, name)
		}
		return w
	}
	allFail(func(w *world, name string) { w.failsUnjoined(name, 3, badImport) }).fails(7, retryable, outcome.WorkerFailed, user, "peft")
	allFail(func(w *world, name string) { w.raisesUnjoined(name, 3) }).fails(7, permanent, "USER:RuntimeError", user, fixtures.Bug)
	allFail(func(w *world, name string) { w.failsUnjoined(name, 3, noCode) }).fails(7, retryable, outcome.ContainerStartFailed, system, "Read timeout")

	w := coordinated(t, flytekitTask, fixtures.Options("max-replacements=1"))
	w.raisesUnjoined("worker-0", 3)
	w.is(4, initializing)
	w.raisesUnjoined("worker-1", 5)
	w.fails(6, permanent, "USER:RuntimeError", user, fixtures.Bug)
}

func TestPodsThatFailOneByOneBeforeAnyJoins(t *testing.T) {
	t.Run("stay until the others have shown how far they get", func(t *testing.T) {
		w := coordinated(t, flytekitTask)
		w.raisesUnjoined("worker-2", 3)
		require.Empty(t, w.is(4, initializing).Remove)
		require.Len(t, w.is(100, initializing).Remove, 1, "the others may be preparing their data")
	})
	t.Run("count though they are being deleted", func(t *testing.T) {
		w := coordinated(t, flytekitTask)
		for _, name := range []string{"worker-2", "worker-1"} {
			w.raisesUnjoined(name, 3)
			w.is(3, initializing)
			w.pods[name].DeletionTimestamp = new(fixtures.At(3))
		}
		w.raisesUnjoined("worker-0", 3)
		w.fails(4, permanent, "USER:RuntimeError", user, fixtures.Bug)
	})
}

func TestPodsThatEachLaunchAloneAreTheTasksError(t *testing.T) {
	w := coordinated(t, torchrunTask)
	w.report.Ending = &report.Ending{Failed: true, Pod: w.id("worker-1"), At: fixtures.At(10).Time, ExitCode: 1, LoneLaunches: true}
	for _, name := range w.workers() {
		w.exits(name, 11, 1, report.Dismissed)
	}
	w.fails(12, permanent, outcome.WorkerFailed, user, "--nnodes=1 in each of the task's 3 pods")
}

func TestAPeerThatHadReturnedIsNamedAsTheCause(t *testing.T) {
	w := coordinated(t, torchrunTask).ranksRun()
	w.report.Ending = &report.Ending{Failed: true, Pod: w.id("worker-1"), At: fixtures.At(10).Time, ExitCode: 1, PeerReturned: true}
	w.exits("worker-0", 11, 1, report.Dismissed)
	w.exits("worker-2", 11, 1, report.Dismissed)
	w.crash("worker-1", 11, fixtures.PeerGone)
	require.Contains(t, w.fails(12, retryable, outcome.WorkerFailed, user, "worker-1", "disagree on the number of steps").Message, "Connection closed")
}
