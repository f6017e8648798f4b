package supervisor

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/report"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
)

const (
	bug      = "Traceback (most recent call last):\n  File \"train.py\", line 7, in <module>\nValueError: no labels"
	lostPeer = "Traceback (most recent call last):\n  File \"train.py\", line 9, in <module>\nRuntimeError: [pair.cc:534] Connection closed by peer [10.0.0.3]:4242"
)

func (w *worker) told(order wire.Order) action {
	w.order = order
	return w.next()
}

func seat(generation int) wire.Order { return wire.Order{Seat: wire.Seat{Generation: generation}} }

func ended(generation int, failed bool) wire.Order {
	return wire.Order{Ending: report.Ending{Generation: generation, Failed: failed, At: time.Unix(1, 0)}}
}

func training(t *testing.T) *worker {
	t.Helper()
	w := &worker{Status: wire.Status{Phase: wire.Ready}}
	require.Equal(t, startRanks, w.told(seat(1)))
	w.Phase = wire.Running
	return w
}

func TestRanksOfTwoGenerationsNeverRunTogether(t *testing.T) {
	w := training(t)
	require.Equal(t, wait, w.told(wire.Order{}), "a new coordinator has yet to decide")
	require.Equal(t, stopRanks, w.told(seat(3)))
	require.Equal(t, wait, w.next())
	w.ranksEnded(wire.Failure{})
	require.Equal(t, startRanks, w.next())
	require.Equal(t, 3, w.Seat.Generation)
}

func TestARankThatReturnsAfterASignalHasNotFinished(t *testing.T) {
	joined, evicted := training(t), training(t)
	require.Equal(t, stopRanks, joined.told(wire.Order{OutOf: 1, Gently: true}))
	evicted.Notified = true
	require.Equal(t, passOnNotice, evicted.told(wire.Order{OutOf: 1}))
	require.Equal(t, wait, evicted.next())
	for _, w := range []*worker{joined, evicted} {
		w.ranksEnded(wire.Failure{})
		require.Equal(t, wire.Ready, w.Phase)
	}
}

func TestOnlyTheLastGenerationReturnsToTheTask(t *testing.T) {
	for name, c := range map[string]struct {
		failure wire.Failure
		order   wire.Order
		want    action
		code    int
	}{
		"its result":        {wire.Failure{}, ended(1, false), letReturn, 7},
		"its failure":       {wire.Failure{Blame: wire.Effect}, ended(1, true), letReturn, 7},
		"an old result":     {wire.Failure{}, ended(2, false), dismiss, 0},
		"a peer has failed": {wire.Failure{}, ended(1, true), dismiss, 1},
	} {
		t.Run(name, func(t *testing.T) {
			w := training(t)
			w.ranksEnded(c.failure)
			require.Equal(t, c.want, w.told(c.order))
			code, _ := w.lastWord(7)
			require.Equal(t, c.code, code)
		})
	}
}

func TestRanksThatOutlastRankZeroGoOnToTheirEnd(t *testing.T) {
	for _, failure := range []wire.Failure{{}, {Blame: wire.OwnError}} {
		w := training(t)
		require.Equal(t, wait, w.told(ended(1, false)))
		w.ranksEnded(failure)
		require.Equal(t, letReturn, w.next())
	}
}

func TestTheMostTellingFailure(t *testing.T) {
	for name, c := range map[string]struct {
		ends    []rankEnd
		killed  bool
		blame   wire.Blame
		summary string
	}{
		"a cause outranks its effect": {[]rankEnd{{1, lostPeer}, {-15, bug}}, false, wire.OwnError, "ValueError: no labels"},
		"a lost peer":                 {[]rankEnd{{1, lostPeer}}, false, wire.Effect, "Connection closed by peer"},
		"the watchdog":                {[]rankEnd{{-6, ""}}, false, wire.Effect, "SIGABRT"},
		"a segfault":                  {[]rankEnd{{-9, ""}, {-11, ""}}, true, wire.OwnError, "SIGSEGV"},
		"another's SIGKILL":           {[]rankEnd{{-9, ""}}, false, wire.OwnError, "SIGKILL"},
		"the supervisor's SIGKILL":    {[]rankEnd{{-9, ""}, {0, ""}}, true, wire.NoFailure, ""},
		"an exit code":                {[]rankEnd{{-15, ""}, {3, ""}}, false, wire.Unexplained, "exit code 3"},
		"an error that was handled":   {[]rankEnd{{0, bug}}, false, wire.NoFailure, ""},
	} {
		t.Run(name, func(t *testing.T) {
			failure := mostTelling(c.ends, c.killed)
			require.Equal(t, c.blame, failure.Blame)
			require.Contains(t, failure.Summary, c.summary)
		})
	}
}

func TestANoticeWaitsOnlyWhileASaveMayCome(t *testing.T) {
	saving := seat(1)
	saving.Save.Possible = true
	for name, then := range map[string]wire.Order{"it is over": {OutOf: 1}, "it has failed": seat(1), "the run has ended": ended(1, false)} {
		w := training(t)
		w.Notified = true
		require.Equal(t, wait, w.told(saving), name)
		require.Equal(t, passOnNotice, w.told(then), name)
		require.Equal(t, wait, w.next(), name)
	}
}
