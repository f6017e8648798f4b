package rules_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/outcome"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
)

func TestWaitsOfAllRanksAreTold(t *testing.T) {
	for how, want := range map[report.Standstill][2]string{
		report.InOneCollective:        {"all ranks are waiting in one collective that does not end", "All ranks waited in one collective"},
		report.InDifferentCollectives: {"all ranks are waiting in different collectives", "All ranks waited in different collectives"},
		report.HasReturned:            {"which has returned", "had returned, and kept the others waiting for 2m0s"},
	} {
		t.Run(fmt.Sprint(how), func(t *testing.T) {
			w, straggler := coordinated(t, flytekitTask).ranksRun(), report.Straggler{Rank: 1, How: how}
			w.report.Wait = &report.Wait{Straggler: straggler, Pod: w.id("worker-1"), Since: fixtures.At(10).Time}
			w.is(70, running, want[0])
			w.runEnds(130, "worker-1", fixtures.Bug).report.Ending.Hang = report.Hang{Straggler: straggler, Waited: 120e9, Times: 3}
			w.fails(131, retryable, outcome.Hung, user, want[1])
		})
	}
}

var rankOne = report.Straggler{Rank: 1, Place: "train.py:12 in load"}

func TestAStragglerIsNamedAndSoIsItsMovingOn(t *testing.T) {
	w := coordinated(t, flytekitTask).ranksRun()
	w.report.Wait = &report.Wait{Straggler: rankOne, Pod: w.id("worker-1"), Since: fixtures.At(10).Time}
	rank := "1 in pod " + w.pods["worker-1"].Name + " on node node-a"
	w.is(70, running, "2 of 2 workers training; the others are waiting for rank "+rank+", at train.py:12 in load")

	w.report.Wait.Until = fixtures.At(110).Time
	movedOn := w.at(111)
	require.Equal(t, "2 of 2 workers training", movedOn.Message)
	require.Equal(t, []string{"Rank " + rank + " has moved on, after the others had waited for 1m40s, at train.py:12 in load"}, movedOn.Lines)
	require.Empty(t, w.at(112).Lines)
}

func TestAHangIsTheStragglersThoughItsPeerRaised(t *testing.T) {
	w := coordinated(t, torchrunTask).ranksRun().runEnds(100, "worker-1", "none")
	w.report.Ending.Hang = report.Hang{Straggler: rankOne, Waited: time.Minute}
	w.pods["worker-0"].Exited(1, 101, fixtures.Traceback("RuntimeError: Timed out waiting 60000ms for recv operation to complete"))
	w.fails(102, retryable, outcome.Hung, user, "Rank 1 in pod "+w.pods["worker-1"].Name, "until they timed out, at train.py:12 in load")
}

func TestAFaultOfTheMachineIsNoHang(t *testing.T) {
	w := coordinated(t, torchrunTask).ranksRun().runEnds(100, "worker-1", "none")
	w.report.Ending.Hang = report.Hang{Straggler: rankOne, Waited: time.Minute}
	w.pods["worker-0"].Exited(1, 101, fixtures.Traceback("RuntimeError: CUDA error: uncorrectable ECC error encountered"))
	w.fails(102, retryable, outcome.NodeFault, system)
}

func TestAKeptSizeAndAnInexactResumeAreToldOnce(t *testing.T) {
	w := coordinated(t, flytekitTask).ranksRun()
	w.report.Kept, w.report.Inexact = report.KeptSize{Workers: 3, Framework: "Lightning"}, "its loader is an iterable"
	require.Equal(t, []string{
		"The task keeps the size that it began with, because Lightning cannot follow a change. After a loss it waits until it has 3 workers again",
		"The task may redo steps after a restart, or not resume exactly: its loader is an iterable",
	}, w.at(51).Lines)
	w.report.Training, w.report.Standby = false, 2
	waiting := w.at(52)
	require.Empty(t, waiting.Lines)
	require.Contains(t, waiting.Message, "2 of 3 workers ready to train")
}

func TestAnEarlierReleasesChangeOfSizeIsWarnedOf(t *testing.T) {
	w := coordinated(t, flytekitTask).ranksRun().generation(50, report.Cause{Reason: report.Joined, Saved: true})
	w.report.Generations[1].Resized = "Lightning"
	lines := w.at(51).Lines
	require.Contains(t, lines[0], "a worker joined. The ranks saved first")
	require.Regexp(t, "Lightning depends on it.*fixed size", lines[1])
}

func TestTheLastEventSumsUpEvenWhatALostCoordinatorKnew(t *testing.T) {
	w := coordinated(t, torchrunTask).ranksRun()
	w.generation(30, report.Cause{Reason: report.Vanished, Pod: w.id("worker-1")}).is(31, running)
	w.report.Generations = nil
	w.generation(60, report.Cause{Reason: report.Notified, Pod: w.id("worker-0"), Saved: true}).is(61, running)
	w.runEnds(104, "worker-0", "")
	for _, name := range w.workers() {
		w.exits(name, 105, 0, report.Returned)
	}
	last := w.is(106, success)
	require.Equal(t, []string{
		"In all: 1m39s training, 0.8 s paused, 4.0 s starting. 2 restarts, 1 with a save first. The latest: worker-0 was told to stop (saved)",
	}, last.Lines)
	require.Equal(t, last.Story.Times(), outcome.Decode(last.Encode()).Story.Times())
}

func TestTheSummaryDoesNotGuessAtARestartThatTookTheCoordinator(t *testing.T) {
	w := coordinated(t, torchrunTask).ranksRun()
	w.report.Generations = nil
	w.generation(60, report.Cause{}).is(61, running)
	w.runEnds(104, "worker-0", "")
	for _, name := range w.workers() {
		w.exits(name, 105, 0, report.Returned)
	}
	require.Contains(t, w.is(106, success).Lines[0], "starting. Not counted: 1 restart that the coordinator did not outlive")
}

func TestTheNextAttemptWaitsForASingleNodesSave(t *testing.T) {
	evicted := func() *world {
		w := newWorld(t, "torchrun-container")
		template := fixtures.Template(t, "torchrun-container", fixtures.Custom("{elasticConfig: {minReplicas: 1, maxReplicas: 1}, workerReplicas: {replicas: 1}}"))
		w.object = fixtures.ObjectUnder(t, fixtures.WithRuntime, template)
		w.training().pods[w.names()[0]].Evicted(50)
		w.is(51, running, "was evicted", "it may be saving")
		return w
	}
	w := evicted()
	w.exits(w.names()[0], 55, 143, report.Terminated)
	w.fails(56, retryable, outcome.Preempted, system)
	evicted().fails(200, retryable, outcome.Preempted, system)
}
