package plugin

import (
	"testing"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
)

func TestUnchangedRoundsBackOff(t *testing.T) {
	// cost returns what the first of 100 rounds asks of the API server and the blob store, and what all of them do.
	cost := func(a *trial) (first, all int64) {
		asked := func() int64 { return int64(a.requests) + a.blobs.reads.Load() }
		a.sync()
		before := asked()
		for i := range 100 {
			a.at(20 + 10*i)
			if a.round(); i == 0 {
				first = asked() - before
			}
		}
		return first, asked() - before
	}
	queued := launch(t, elastic)
	job := queued.object(firstAttempt)
	status := partsOf(job).status
	status.LastReconcileTime = new(fixtures.At(1))
	queued.put(job)
	oneDone := launch(t, "pytorch-2-workers").training()
	oneDone.put(oneDone.pods["worker-0"].Exited(0, 10).Pod)

	for _, a := range []*trial{queued, oneDone} {
		first, all := cost(a)
		require.Positive(t, first)
		require.Greater(t, all, 3*first, "it stopped looking")
		require.LessOrEqual(t, all, 10*first)
	}
}

func TestADeadlineEndsATaskInWhichNothingChanges(t *testing.T) {
	a := launch(t, "elastic-run-policy").training()
	a.at(86400)
	require.Equal(t, core.TaskExecution_RUNNING, a.settle().last().GetPhase())
	a.at(86401)
	require.Equal(t, "DeadlineExceeded", a.settle().failure().GetCode())
}
