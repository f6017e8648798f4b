package coordinator_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
)

func (r *run) says(saving wire.Saving, names ...string) *run {
	for _, name := range names {
		r.workers[name].Saving = saving
	}
	return r.settle()
}

func (r *run) notify(name string) *run {
	r.workers[name].Notified = true
	return r.settle()
}

func (r *run) ordersSave(want wire.Save) *run {
	for _, w := range r.workers {
		if w.Phase == wire.Running {
			require.Equal(r.t, want, w.order.Save)
		}
	}
	return r
}

func (r *run) lastGeneration() report.Generation {
	all := r.state.Report().Generations
	return all[len(all)-1]
}

var able = wire.Saving{Able: true}

func held(passed int) wire.Saving { return wire.Saving{Able: true, Held: true, Passed: passed} }

func saved(passed int) wire.Saving {
	return wire.Saving{Able: true, Held: true, Passed: passed, Saved: true}
}

func TestAllRanksSaveAtABoundaryThatNoneHasPassed(t *testing.T) {
	for _, loseCoordinator := range []bool{false, true} {
		r := newRun(t, 2, 2, 1, 0).training().says(able, "a", "b").ordersSave(wire.Save{Possible: true})
		r.notify("a").says(held(7), "a").ordersSave(wire.Save{Possible: true, Hold: true})
		if r.says(held(8), "b"); loseCoordinator {
			r.replaceCoordinator()
		}
		r.ordersSave(wire.Save{Possible: true, Hold: true, At: 9}).says(saved(7), "a").wait(3600).is("1: a b")
		require.True(t, r.state.IsNeeded(time.Minute))
		r.says(saved(8), "b").is("2: c b").because(report.Notified, "a", 0)
		require.True(t, r.lastGeneration().Cause.Saved)
		require.False(t, r.state.IsNeeded(time.Minute))
	}
}

func TestANewCoordinatorLearnsThatTheRanksHadSaved(t *testing.T) {
	r := newRun(t, 2, 2, 0, 0).training().says(able, "a", "b").notify("a").says(held(7), "a", "b").says(saved(7), "a", "b")
	require.True(t, r.kill("a").replaceCoordinator().join("a").is("2: a b").lastGeneration().Cause.Saved)
}

func TestNobodyWaitsForASaveThatCannotCome(t *testing.T) {
	for name, other := range map[string]wire.Saving{"its own handler": {HandlesSIGTERM: true}, "a failure": {Able: true, Failed: true}} {
		t.Run(name, func(t *testing.T) {
			r := newRun(t, 2, 2, 0, 0).training().says(able, "a").says(other, "b").notify("a").ordersSave(wire.Save{})
			require.False(t, r.state.IsNeeded(0))
		})
	}
	newRun(t, 2, 2, 0, 0).training().notify("a").ordersSave(wire.Save{})
	newRun(t, 2, 2, 1, 0).training().says(able, "a", "b").notify("c").ordersSave(wire.Save{Possible: true})
}

func TestALossDuringASaveIsALoss(t *testing.T) {
	r := newRun(t, 2, 2, 2, 0).training().says(able, "a", "b").notify("a").says(held(7), "a", "b").says(saved(7), "a")
	require.False(t, r.kill("b").is("2: c d").lastGeneration().Cause.Saved)
}

func TestAJoinWaitsForASave(t *testing.T) {
	joining := func() *run {
		return newRun(t, 1, 2, 0, 0).join("a").wait(10).says(able, "a").join("b").says(held(3), "a").is("1: a")
	}
	grown := joining().says(saved(3), "a").is("2: a b").because(report.Joined, "b", 0).lastGeneration()
	require.True(t, grown.Cause.Saved)
	require.False(t, joining().wait(599).is("1: a").wait(1).is("2: a b").lastGeneration().Cause.Saved)
	joining().says(wire.Saving{Able: true, Failed: true}, "a").is("2: a b")
}

func TestASaveThatComesTooLateLetsTheRunFinish(t *testing.T) {
	r := newRun(t, 2, 3, 0, 0).join("a").join("b").wait(30).is("1: a b").says(able, "a", "b").join("c").says(held(9), "a", "b")
	require.True(t, r.state.IsNeeded(time.Minute))
	r.workers["b"].Phase = wire.Succeeded
	require.Equal(t, wire.Running, r.wait(3600).workers["a"].Phase)
	require.Len(t, r.state.Report().Generations, 1)
}

func TestTheNextGenerationWaitsForASaveUnderWay(t *testing.T) {
	saving := func() *run {
		r := newRun(t, 2, 2, 2, 0).training()
		r.workers["a"].stuck, r.workers["a"].FinishingSave = true, true
		return r.kill("b").wait(600)
	}
	r := saving()
	require.Len(t, r.state.Report().Generations, 1)
	r.workers["a"].stuck = false
	r.settle().is("2: a c")
	require.Len(t, saving().wait(15).state.Report().Generations, 2, "it has had its ten minutes")
}

func TestRanksAreOvertakenOnceTheirSuccessorsMayHaveSaved(t *testing.T) {
	r := newRun(t, 2, 2, 1, 0).training()
	r.workers["a"].stuck, r.workers["a"].frozen = true, true
	r.wait(10).is("2: c b").workers["a"].frozen = false
	require.False(t, r.wait(4).workers["a"].order.Overtaken)
	require.True(t, r.wait(1).workers["a"].order.Overtaken)
	require.False(t, r.workers["b"].order.Overtaken)
}
