package worker

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
)

const (
	bug      = "Traceback (most recent call last):\n  File \"train.py\", line 7, in <module>\nValueError: no labels"
	lostPeer = "Traceback (most recent call last):\n  File \"train.py\", line 9, in <module>\nRuntimeError: [pair.cc:534] Connection closed by peer [10.0.0.3]:4242"
)

func (w *Worker) told(order wire.Order) Action {
	w.Order = order
	return w.Next()
}

func seat(generation int) wire.Order { return wire.Order{Seat: wire.Seat{Generation: generation}} }

func ended(generation int, failed bool) wire.Order {
	return wire.Order{Ending: report.Ending{Generation: generation, Failed: failed, At: time.Unix(1, 0)}}
}

func exit(code int, traceback string) RankEnd { return RankEnd{ExitCode: code, Traceback: traceback} }

func training(t *testing.T) *Worker {
	t.Helper()
	w := &Worker{Status: wire.Status{Phase: wire.Ready}}
	require.Equal(t, StartRanks, w.told(seat(1)))
	w.Phase = wire.Running
	return w
}

func TestRanksOfTwoGenerationsNeverRunTogether(t *testing.T) {
	w := training(t)
	require.Equal(t, Wait, w.told(wire.Order{}), "a new coordinator has yet to decide")
	require.Equal(t, StopRanks, w.told(seat(3)))
	require.Equal(t, Wait, w.Next())
	w.RanksEnded(RankEnd{})
	require.Equal(t, StartRanks, w.Next())
	require.Equal(t, 3, w.Seat.Generation)
}

func TestARankThatReturnsAfterASignalHasNotFinished(t *testing.T) {
	joined, evicted := training(t), training(t)
	require.Equal(t, StopRanks, joined.told(wire.Order{DoneWith: 1, Gently: true}))
	evicted.Notified = true
	require.Equal(t, StopRanks, evicted.told(wire.Order{DoneWith: 1}))
	require.Equal(t, Wait, evicted.Next())
	for _, w := range []*Worker{joined, evicted} {
		w.RanksEnded(RankEnd{})
		require.Equal(t, wire.Ready, w.Phase)
	}
}

func TestOnlyTheLastGenerationReturnsToTheTask(t *testing.T) {
	for name, c := range map[string]struct {
		end   RankEnd
		order wire.Order
		want  Action
		code  int
	}{
		"its result":        {RankEnd{}, ended(1, false), LetReturn, 7},
		"its failure":       {exit(1, lostPeer), ended(1, true), LetReturn, 7},
		"an old result":     {RankEnd{}, ended(2, false), Dismiss, 0},
		"a peer has failed": {RankEnd{}, ended(1, true), Dismiss, 1},
	} {
		t.Run(name, func(t *testing.T) {
			w := training(t)
			w.RanksEnded(c.end)
			require.Equal(t, c.want, w.told(c.order))
			code, _ := w.LastWord(7, "")
			require.Equal(t, c.code, code)
		})
	}
}

func TestRanksThatOutlastRankZeroGoOnToTheirEnd(t *testing.T) {
	for _, end := range []RankEnd{{}, exit(1, bug)} {
		w := training(t)
		require.Equal(t, Wait, w.told(ended(1, false)))
		w.RanksEnded(end)
		require.Equal(t, LetReturn, w.Next())
	}
}

func TestTheMostTellingFailure(t *testing.T) {
	for name, c := range map[string]struct {
		ends    []RankEnd
		killed  bool
		blame   wire.Blame
		summary string
	}{
		"a cause outranks its effect": {[]RankEnd{exit(1, lostPeer), exit(-15, bug)}, false, wire.OwnError, "ValueError: no labels"},
		"a lost peer":                 {[]RankEnd{exit(1, lostPeer)}, false, wire.Effect, "Connection closed by peer"},
		"the watchdog":                {[]RankEnd{exit(-6, "")}, false, wire.Effect, "SIGABRT"},
		"a segfault":                  {[]RankEnd{exit(-9, ""), exit(-11, "")}, true, wire.OwnError, "SIGSEGV"},
		"another's SIGKILL":           {[]RankEnd{exit(-9, "")}, false, wire.OwnError, "SIGKILL"},
		"the supervisor's SIGKILL":    {[]RankEnd{exit(-9, ""), exit(0, "")}, true, wire.NoFailure, ""},
		"an exit code":                {[]RankEnd{exit(-15, ""), exit(3, "")}, false, wire.Unexplained, "exit code 3"},
		"an error that was handled":   {[]RankEnd{exit(0, bug)}, false, wire.NoFailure, ""},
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
	for name, then := range map[string]wire.Order{"it is over": {DoneWith: 1}, "it has failed": seat(1), "the run has ended": ended(1, false)} {
		w := training(t)
		w.Notified = true
		require.Equal(t, Wait, w.told(saving), name)
		require.Equal(t, StopRanks, w.told(then), name)
		require.Equal(t, Wait, w.Next(), "%s: the task gets SIGTERM only once its ranks have ended", name)
		w.RanksEnded(RankEnd{ExitCode: -9})
		require.Equal(t, PassOnNotice, w.Next(), name)
		require.Equal(t, Wait, w.Next(), name)
	}
}

func TestANoticeStopsNoRanksThatWentWithADismissedLauncher(t *testing.T) {
	w := training(t)
	require.Equal(t, Dismiss, w.told(ended(1, true)))
	w.LauncherLeft()
	w.Notified = true
	require.Equal(t, PassOnNotice, w.Next())
}
