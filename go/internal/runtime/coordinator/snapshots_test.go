package coordinator_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/snapshot"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/manifest"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
)

// holding has these workers hold all of the snapshots of some steps, which generation 1 took.
func (r *run) holding(steps []int, names ...string) *run {
	var parts []manifest.Part
	for _, step := range steps {
		parts = slices.AppendSeq(parts, takenAt(step).Parts())
	}
	for name, w := range r.workers {
		if w.Keeping.Address, w.Keeping.Machine = name, name; slices.Contains(names, name) {
			w.Keeping.Holdings = snapshot.HoldingsOf(parts)
		}
	}
	return r.settle()
}

func takenAt(step int) manifest.ID {
	return manifest.ID{Fit: "f", Step: step, TakenAt: int64(step), Origin: manifest.Origin{Generation: 1, Workers: 2, Ranks: 4}}
}

// offers returns the step that each seat of the generation which follows is offered, or 0.
func (r *run) offers(after func()) map[string]int {
	steps := map[string]int{}
	r.onDecision = func() {
		for name, w := range r.workers {
			if plan := w.order.Snapshots; w.order.Seat.Generation > 0 && plan != nil {
				offer, _ := plan.OfferFor("f")
				steps[name] = offer.ID.Step
			}
		}
	}
	after()
	return steps
}

func withSnapshots(t *testing.T, spares int) *run {
	return newRun(t, 2, 2, spares, 1).training().holding([]int{4, 6}, "a", "b")
}

func TestEachSeatIsOfferedTheLastWholeSnapshot(t *testing.T) {
	r := withSnapshots(t, 1)
	require.Equal(t, map[string]int{"b": 6, "c": 6}, r.offers(func() { r.replaceCoordinator().kill("a").is("2: c b") }))
	require.Nil(t, r.workers["b"].order.Snapshots, "a plan is not repeated once its seat is taken")
}

func TestOnlyAnErrorThatTheTaskRaisesEndsItsSnapshots(t *testing.T) {
	for exitCode, step := range map[int]int{1: 0, -9: 6} {
		r := withSnapshots(t, 0)
		failure := wire.Failure{Blame: wire.Unexplained, ExitCode: exitCode}
		require.Equal(t, map[string]int{"a": step, "b": step}, r.offers(func() {
			r.failWith(failure, "a")
			r.wait(3).is("2: a b")
		}))
	}
}

func TestASnapshotThatCannotBeRestoredIsGivenUpByAll(t *testing.T) {
	r := withSnapshots(t, 0)
	require.Equal(t, map[string]int{"a": 4, "b": 4}, r.offers(func() {
		r.workers["b"].Keeping.Unrestored = takenAt(6)
		r.settle().is("2: a b").because(report.Unrestored, "b", 0)
	}))
	require.Zero(t, r.workers["a"].Seat.RestartsSpent)
}

func TestWhatAPodWithANoticeOwesToItsSnapshots(t *testing.T) {
	leave := func(r *run, names ...string) *run {
		for _, name := range names {
			r.workers[name].Notified, r.workers[name].Phase = true, wire.Ready
		}
		return r.settle()
	}
	r := leave(withSnapshots(t, 0), "a")
	require.Equal(t, wire.Relieved, r.workers["a"].order.Custody)
	require.Equal(t, wire.Write, r.workers["b"].order.Custody)
	require.Empty(t, leave(r, "b").workers["b"].order.Custody, "it writes them, and goes")

	r = withSnapshots(t, 1)
	r.workers["b"].frozen = true // so that its ranks are yet to end
	require.Equal(t, wire.WriteLater, leave(r, "a").workers["c"].order.Custody, "a spare is about to take over")

	r = leave(withSnapshots(t, 2), "a", "b").is("2: c d")
	require.Equal(t, wire.Awaited, r.workers["a"].order.Custody)
	require.Empty(t, r.wait(30).workers["a"].order.Custody)
	require.Equal(t, wire.Relieved, r.holding([]int{6}, "c").workers["a"].order.Custody)
}

func TestTheRanksLearnWhetherANoticeLeavesAQuorum(t *testing.T) {
	for spares, leavesNone := range []bool{true, false} {
		r := withSnapshots(t, spares)
		r.says(able, "a", "b")
		r.notify("a")
		require.Equal(t, leavesNone, r.workers["b"].order.Save.LeavesNoQuorum)
	}
}
