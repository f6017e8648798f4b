package coordinator_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
)

// finds has a worker's ranks say how their training stands, in their present generation.
func (r *run) finds(name string, sizing wire.Sizing) *run {
	sizing.Generation, sizing.Framework = r.workers[name].Seat.Generation, "Lightning"
	r.workers[name].Sizing = sizing
	return r.settle()
}

// following began with two workers of two ranks each. It takes 30 s to start, and has long to go.
func following(accumulation int) wire.Sizing {
	return wire.Sizing{Workers: 2, MicroBatches: 4 * accumulation, MostWorkers: 2 * accumulation, Batches: "{}", SecondsToStart: 30, SecondsLeft: 600}
}

func TestATrainingThatCannotFollowKeepsItsSize(t *testing.T) {
	t.Run("it does not shrink, also under a new coordinator", func(t *testing.T) {
		r := newRun(t, 2, 3, 0, 0).training().finds("b", wire.Sizing{Workers: 3, Keeps: "a stream"})
		r.kill("a").wait(100).is("none").replaceCoordinator().wait(100).is("none")
		require.Equal(t, report.KeptSize{Workers: 3, Framework: "Lightning", Why: "a stream"}, r.state.Report().Kept)
		r.join("a").is("2: a b c")
	})
	t.Run("it does not grow, and the latecomer is its spare", func(t *testing.T) {
		r := newRun(t, 2, 3, 0, 0).join("a", "b").wait(30).is("1: a b").finds("b", wire.Sizing{Workers: 2, Keeps: "a stream"})
		r.join("c").wait(100).is("1: a b").kill("a").is("2: c b")
	})
	t.Run("it goes back to it, whatever an earlier training of the script says then", func(t *testing.T) {
		r := newRun(t, 1, 2, 0, 0).training().finds("a", following(1)).kill("b").is("2: a")
		r.finds("a", wire.Sizing{Workers: 2, Keeps: "a stream", StartsAgain: true}).wait(100).is("none")
		r.join("b").is("3: a b").finds("a", following(1)).kill("b").wait(100).is("none")
		generations := r.state.Report().Generations
		require.Equal(t, report.Resized, generations[len(generations)-1].Cause.Reason)
		require.Zero(t, r.workers["a"].Seat.RestartsSpent)
	})
}

func TestAWorkerThatWouldNotShortenAStepIsASpare(t *testing.T) {
	r := newRun(t, 1, 4, 0, 0).training().is("1: a b c d").finds("a", following(2))
	r.kill("b").is("2: a c").finds("a", following(2)).says(able, "a", "c").wait(100).is("2: a c")
	require.Equal(t, 1, r.state.Report().Standby)
	require.Equal(t, "{}", r.kill("c").is("3: a d").workers["d"].Seat.Batches)
}

func TestRanksThatAreTooManyStartAgain(t *testing.T) {
	tooMany := following(1)
	tooMany.StartsAgain, tooMany.Batches = true, "corrected"
	r := newRun(t, 1, 4, 0, 0).training().finds("a", following(2)).finds("c", tooMany).is("2: a b").wait(100).is("2: a b")
	require.Equal(t, "corrected", r.workers["a"].Seat.Batches, "rank 0 had yet to find that out")
}

func TestAGrowthMustRepayItsRestart(t *testing.T) {
	for name, c := range map[string]struct {
		toStart, left int
		saving        wire.Saving
		grows         bool
	}{
		"it halves the steps of a long run":       {299, 600, able, true},
		"it takes more than ten minutes to repay": {301, 6000, able, false},
		"the run ends before that":                {30, 55, able, false},
		"the run has yet to show its pace":        {30, 0, able, false},
		"the ranks would lose their steps":        {30, 600, wire.Saving{}, false},
	} {
		t.Run(name, func(t *testing.T) {
			sizing := following(1)
			sizing.SecondsToStart, sizing.SecondsLeft = c.toStart, c.left
			r := newRun(t, 1, 2, 0, 0).training().kill("b").finds("a", sizing).says(c.saving, "a").join("b").wait(20).is("2: a")
			require.Equal(t, c.grows, r.workers["a"].order.Save.Hold)
		})
	}
}
