package rules_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/outcome"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
)

var rankOne = report.Straggler{Rank: 1, Place: "train.py:12 in load"}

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
