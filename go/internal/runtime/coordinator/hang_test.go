package coordinator_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/report"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
)

type counts = map[string]uint64

func world(count uint64) wire.StillRank { return wire.StillRank{Counts: counts{"0": count}} }

func busy(r wire.StillRank) wire.StillRank {
	r.Busy = true
	return r
}

// standStill has the four ranks of a and b stop.
func (r *run) standStill(ranks ...wire.StillRank) *run {
	for i := range ranks {
		ranks[i].Rank = i
	}
	r.workers["a"].Still, r.workers["b"].Still = ranks[:2], ranks[2:]
	return r.settle()
}

func (r *run) rankTwoSleeps() *run { return r.standStill(world(8), world(8), world(7), world(8)) }

func impatient(t *testing.T, timeout time.Duration, maxRestarts int) *run {
	r := newRun(t, 2, 2, 0, maxRestarts)
	r.hangTimeout = timeout
	return r.replaceCoordinator().training()
}

func TestWhoIsWaitedFor(t *testing.T) {
	in := func(c counts) wire.StillRank { return wire.StillRank{Counts: c} }
	forming := func(count uint64) wire.StillRank { return in(counts{wire.Forming: count}) }
	for name, c := range map[string]struct {
		ranks []wire.StillRank
		want  string
	}{
		"the one behind":           {[]wire.StillRank{world(8), world(8), world(8), world(7)}, "3 in b"},
		"the furthest behind":      {[]wire.StillRank{world(8), world(7), world(9), world(9)}, "1 in a"},
		"one that keeps the GIL":   {[]wire.StillRank{world(8), world(8), busy(world(5)), world(8)}, "2 in b"},
		"and has since its start":  {[]wire.StillRank{world(2), world(2), busy(forming(1)), world(2)}, "2 in b"},
		"one that never came":      {[]wire.StillRank{forming(1), forming(0), forming(1), forming(1)}, "1 in a"},
		"the end of a chain":       {[]wire.StillRank{in(counts{"x": 5}), in(counts{"x": 4, "y": 3}), in(counts{"y": 2}), in(nil)}, "2 in b"},
		"any in a circle":          {[]wire.StillRank{in(counts{"x": 5, "y": 2}), in(counts{"x": 4, "y": 3}), in(nil), in(nil)}, "0 in a"},
		"nobody, if all are equal": {[]wire.StillRank{world(8), world(8), world(8), world(8)}, ""},
		"or all keep the GIL":      {[]wire.StillRank{busy(world(5)), busy(world(6)), busy(world(7)), busy(world(8))}, ""},
		"or some have finished":    {[]wire.StillRank{world(8), forming(0), forming(0), forming(0)}, ""},
		"or one still moves":       {[]wire.StillRank{world(8), world(8), world(7)}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			r := impatient(t, 0, 0).standStill(c.ranks...).wait(56)
			require.Nil(t, r.state.Report().Wait)
			var got string
			if wait := r.wait(1).state.Report().Wait; wait != nil {
				got = fmt.Sprint(wait.Rank, " in ", wait.Pod.Name)
			}
			require.Equal(t, c.want, got)
			r.wait(3600).is("1: a b")
		})
	}
}

func TestAStragglerMovesOn(t *testing.T) {
	r := impatient(t, 0, 0).rankTwoSleeps().wait(97)
	require.True(t, r.workers["a"].order.Inquiry.Aloud)
	r.workers["b"].Still = nil
	wait := r.settle().state.Report().Wait
	require.Equal(t, report.Straggler{Rank: 2, Place: "train.py:1"}, wait.Straggler)
	require.Equal(t, 100*time.Second, wait.Until.Sub(wait.Since))
}

func TestIdleRanksAreANoteAndNoFault(t *testing.T) {
	r := impatient(t, time.Minute, 0).standStill(world(8), world(8), world(8), world(8)).wait(3600).is("1: a b")
	require.True(t, r.state.Report().Wait.Idle)
}

func TestTheThirdHangInOnePlaceEndsTheRun(t *testing.T) {
	r := impatient(t, 2*time.Minute, 0).rankTwoSleeps().wait(116).is("1: a b").wait(1).is("2: a b").because(report.Hung, "b", 2*time.Minute)
	r.rankTwoSleeps().wait(117).is("3: a b")
	r.workers["b"].line = 1
	r.rankTwoSleeps().wait(117).is("4: a b")
	r.workers["b"].line = 0
	require.Equal(t, &report.Ending{
		Failed: true, Generation: 4, Pod: r.workers["b"].Pod, At: r.now.Add(117 * time.Second), Traceback: "its stack",
		Hang: report.Hang{Straggler: report.Straggler{Rank: 2, Place: "train.py:1"}, Waited: 2 * time.Minute, Times: 3},
	}, r.rankTwoSleeps().wait(117).ending())
}

func TestATimeoutIsTheStragglers(t *testing.T) {
	fails := func(r *run, failure wire.Failure) *run {
		r.workers["a"].Phase, r.workers["a"].Failure, r.workers["a"].Still = wire.Ready, failure, nil
		return r.settle().wait(15)
	}
	timeout := wire.Failure{Blame: wire.Effect, TimedOut: true}
	r := fails(impatient(t, 0, 1).rankTwoSleeps().wait(10), timeout).because(report.Straggled, "b", 28*time.Second)
	ending := fails(r.rankTwoSleeps().wait(10), timeout).ending()
	require.Equal(t, report.Hang{Straggler: report.Straggler{Rank: 2, Place: "train.py:1"}, Waited: 13 * time.Second}, ending.Hang)
	require.Equal(t, "b", ending.Pod.Name)

	abort := wire.Failure{Blame: wire.Effect, Aborted: true}
	require.True(t, fails(impatient(t, 0, 0).rankTwoSleeps().wait(600), abort).ending().Hung())
	for _, other := range []wire.Failure{{Blame: wire.OwnError, TimedOut: true}, {Blame: wire.Effect}, abort} {
		require.Equal(t, "a", fails(impatient(t, 0, 0).rankTwoSleeps().wait(10), other).ending().Pod.Name)
	}
}

func TestALongHangIsNoWaitForAQuorum(t *testing.T) {
	r := impatient(t, 0, 1).rankTwoSleeps().wait(1800)
	r.workers["b"].stuck = true
	r.workers["a"].Phase, r.workers["a"].Failure, r.workers["a"].Still = wire.Ready, wire.Failure{Blame: wire.Effect, TimedOut: true}, nil
	r.workers["a"].Launcher.MinWorkers = 2
	failedAt := r.now
	require.WithinDuration(t, failedAt, r.settle().wait(70).state.Report().WaitingSince, time.Minute)
}
