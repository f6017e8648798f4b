package coordinator_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
)

type counts = map[string]uint64

func world(count uint64) wire.StalledRank { return wire.StalledRank{Counts: counts{"0": count}} }

func busy(r wire.StalledRank) wire.StalledRank {
	r.Busy = true
	return r
}

// standStill has the four ranks of a and b stop.
func (r *run) standStill(ranks ...wire.StalledRank) *run {
	for i := range ranks {
		ranks[i].Rank = i
	}
	r.workers["a"].Stalled, r.workers["b"].Stalled = ranks[:2], ranks[2:]
	return r.settle()
}

func (r *run) rankTwoSleeps() *run { return r.standStill(world(8), world(8), world(7), world(8)) }

func impatient(t *testing.T, timeout time.Duration, maxRestarts int) *run {
	r := newRun(t, 2, 2, 0, maxRestarts)
	r.hangTimeout = timeout
	return r.replaceCoordinator().training()
}

func TestWhoIsWaitedFor(t *testing.T) {
	in := func(c counts) wire.StalledRank { return wire.StalledRank{Counts: c} }
	forming := func(count uint64) wire.StalledRank { return in(counts{wire.Forming: count}) }
	for name, c := range map[string]struct {
		ranks []wire.StalledRank
		want  string
	}{
		"the one behind":           {[]wire.StalledRank{world(8), world(8), world(8), world(7)}, "3 in b"},
		"the furthest behind":      {[]wire.StalledRank{world(8), world(7), world(9), world(9)}, "1 in a"},
		"one that keeps the GIL":   {[]wire.StalledRank{world(8), world(8), busy(world(5)), world(8)}, "2 in b"},
		"and has since its start":  {[]wire.StalledRank{world(2), world(2), busy(forming(1)), world(2)}, "2 in b"},
		"one that never came":      {[]wire.StalledRank{forming(1), forming(0), forming(1), forming(1)}, "1 in a"},
		"the end of a chain":       {[]wire.StalledRank{in(counts{"x": 5}), in(counts{"x": 4, "y": 3}), in(counts{"y": 2}), in(nil)}, "2 in b"},
		"any in a circle":          {[]wire.StalledRank{in(counts{"x": 5, "y": 2}), in(counts{"x": 4, "y": 3}), in(nil), in(nil)}, "0 in a"},
		"nobody, if all are equal": {[]wire.StalledRank{world(8), world(8), world(8), world(8)}, ""},
		"or all keep the GIL":      {[]wire.StalledRank{busy(world(5)), busy(world(6)), busy(world(7)), busy(world(8))}, ""},
		"or some have finished":    {[]wire.StalledRank{world(8), forming(0), forming(0), forming(0)}, ""},
		"or one still moves":       {[]wire.StalledRank{world(8), world(8), world(7)}, ""},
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
	require.True(t, r.workers["a"].order.Inquiry.LogStacks)
	r.workers["b"].Stalled = nil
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
		r.workers["a"].Phase, r.workers["a"].Failure, r.workers["a"].Stalled = wire.Ready, failure, nil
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
	r.workers["a"].Phase, r.workers["a"].Failure, r.workers["a"].Stalled = wire.Ready, wire.Failure{Blame: wire.Effect, TimedOut: true}, nil
	r.workers["a"].Launcher.MinWorkers = 2
	failedAt := r.now
	require.WithinDuration(t, failedAt, r.settle().wait(70).state.Report().WaitingSince, time.Minute)
}

func waitingIn(collective string, r wire.StalledRank) wire.StalledRank {
	r.WaitsIn = collective
	return r
}

func (r *run) allWait(count uint64) *run {
	return r.standStill(slices.Repeat([]wire.StalledRank{waitingIn("all_reduce", world(count))}, 4)...)
}

func TestRanksThatWaitInCollectives(t *testing.T) {
	reduce, returned := waitingIn("all_reduce", world(8)), wire.StalledRank{Returned: true}
	groups := func(x, y uint64) wire.StalledRank {
		return waitingIn("barrier", wire.StalledRank{Counts: counts{"x": x, "y": y}})
	}
	for name, c := range map[string]struct {
		ranks []wire.StalledRank
		want  report.Straggler
	}{
		"all in one":              {[]wire.StalledRank{reduce, reduce, reduce, reduce}, report.Straggler{How: report.InOneCollective}},
		"some have queued more":   {[]wire.StalledRank{reduce, reduce, waitingIn("barrier", world(12)), reduce}, report.Straggler{How: report.InOneCollective}},
		"in different ones":       {[]wire.StalledRank{reduce, reduce, waitingIn("barrier", world(8)), reduce}, report.Straggler{How: report.InDifferentCollectives}},
		"of different groups":     {[]wire.StalledRank{groups(5, 2), groups(4, 3), groups(5, 2), groups(4, 3)}, report.Straggler{How: report.InDifferentCollectives}},
		"for one that works":      {[]wire.StalledRank{reduce, reduce, world(8), reduce}, report.Straggler{Rank: 2}},
		"for one that returned":   {[]wire.StalledRank{reduce, returned, reduce, reduce}, report.Straggler{Rank: 1, How: report.HasReturned}},
		"as only the counts show": {[]wire.StalledRank{world(8), {Returned: true, Counts: counts{"0": 7}}, world(8), world(8)}, report.Straggler{Rank: 1, How: report.HasReturned}},
	} {
		t.Run(name, func(t *testing.T) {
			r := impatient(t, 2*time.Minute, 0).standStill(c.ranks...).wait(56)
			require.Nil(t, r.state.Report().Wait)
			c.want.Place = "train.py:1"
			require.Equal(t, c.want, r.wait(1).state.Report().Wait.Straggler)
			require.Equal(t, c.want, r.wait(59).is("1: a b").wait(1).is("2: a b").lastGeneration().Cause.Straggler)
		})
	}
}

func TestAPodThatHasReturned(t *testing.T) {
	ends := func(done, other string, rank wire.StalledRank) *run {
		r := impatient(t, 2*time.Minute, 0)
		r.workers[other].Stalled = []wire.StalledRank{rank, rank}
		return r.succeed(done).wait(200)
	}
	cause := ends("b", "a", waitingIn("barrier", world(8))).is("2: a b").lastGeneration().Cause
	require.Equal(t, []any{"b", 2, report.HasReturned}, []any{cause.Pod.Name, cause.Straggler.Rank, cause.Straggler.How})
	require.Nil(t, ends("b", "a", world(8)).wait(3600).is("1: a b").state.Report().Wait, "rank 0 may be saving")

	r := ends("a", "b", waitingIn("barrier", world(8))).is("1: a b")
	require.Equal(t, report.HasReturned, r.state.Report().Wait.How)
	require.False(t, r.wait(100).ending().Failed, "rank 0's result stands")
}

func TestATimeoutOfAllInOneCollectiveIsNotTheTasksTheFirstTime(t *testing.T) {
	timesOut := func(r *run) *run {
		return r.wait(600).failWith(wire.Failure{Blame: wire.Effect, TimedOut: true}, "a", "b")
	}
	r := timesOut(impatient(t, 0, 0).allWait(8)).is("2: a b").because(report.Stuck, "a", 603*time.Second)
	timesOut(r.wait(700).allWait(900)).is("3: a b")
	require.Equal(t, report.InOneCollective, timesOut(r.allWait(3)).ending().Hang.How)

	barrier := waitingIn("barrier", world(8))
	require.True(t, timesOut(impatient(t, 0, 0).standStill(waitingIn("broadcast", world(8)), barrier, barrier, barrier)).ending().Hung())
}

func TestProgressBetweenHangsResetsTheirCount(t *testing.T) {
	hangs := func(training time.Duration, position func(turn uint64) uint64) (survived uint64) {
		r := impatient(t, 2*time.Minute, 0)
		for ; survived < 30; survived++ {
			r.now = r.now.Add(training)
			if r.settle().allWait(position(survived)).wait(117).ending() != nil {
				break
			}
		}
		return survived
	}
	elsewhere, same := func(turn uint64) uint64 { return 1000 + 100*turn }, func(turn uint64) uint64 { return 1000 + turn%2 }
	require.EqualValues(t, 30, hangs(2*time.Hour, elsewhere))
	require.EqualValues(t, 2, hangs(2*time.Hour, same), "it has resumed from the same checkpoint")
	require.EqualValues(t, 2, hangs(time.Minute, elsewhere))
	require.EqualValues(t, 5, hangs(10*time.Minute, elsewhere), "each has to be followed by more training")
}

func TestHangsAtTheStartsOfGenerationsDaysApart(t *testing.T) {
	r := impatient(t, 2*time.Minute, 0)
	for range 5 {
		r.now = r.now.Add(24 * time.Hour)
		require.Nil(t, r.settle().kill("b").join("b").allWait(1).wait(117).ending())
	}
}

func TestASpareTakesARepeatedStragglersPlace(t *testing.T) {
	r := newRun(t, 2, 2, 1, 0)
	r.hangTimeout = time.Minute
	r.replaceCoordinator().training().rankTwoSleeps().wait(60).is("2: a b").rankTwoSleeps().wait(60).is("3: a c")
	r.wait(600).is("3: a c").kill("c").is("4: a b")
}
