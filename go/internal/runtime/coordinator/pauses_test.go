package coordinator_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
)

// podClock is what the pods' clocks show at the moment of any status. It has nothing to do with the coordinator's.
const podClock = 5e6

func (r *run) tell(p wire.Progress) *run {
	for _, w := range r.workers {
		w.Progress = p
		w.Progress.Generation, w.Progress.SentAt = w.Seat.Generation, podClock
	}
	return r.settle()
}

// steppedUpTo has taken a step in each second, the last of them just now.
func (r *run) steppedUpTo(last int) *run {
	return r.tell(wire.Progress{Steps: wire.Steps{Count: last, First: 1, Last: last, FirstAt: podClock - float64(last-1), LastAt: podClock}})
}

func (r *run) latest() report.Generation {
	all := r.state.Report().Generations
	return all[len(all)-1]
}

func TestAPauseRunsFromStepToStepInItsParts(t *testing.T) {
	r := newRun(t, 2, 2, 0, 0).training().steppedUpTo(100).wait(1)
	r.workers["a"].Progress.LastLines = "loss 0.5"
	r.settle().kill("a").wait(20).join("c").wait(12)
	require.True(t, r.latest().AwaitsStep)
	require.False(t, r.latest().Resume.IsKnown())

	r.tell(wire.Progress{Steps: wire.Steps{
		Count: 1, First: 91, Last: 91, BeganAt: podClock - 10, Restoring: 5, ReadyAt: podClock - 2, FirstAt: podClock, LastAt: podClock, From: report.FromMemory,
	}})
	require.Equal(t, report.Resume{
		By: report.ByAdapter, FirstStepAt: r.now, StoppedAfter: 100, FirstStep: 91, From: report.FromMemory, Redone: 10 * time.Second,
		Pause: report.Parts{
			Stopping: time.Second, Waiting: 20 * time.Second, Starting: 2 * time.Second, SetUp: 3 * time.Second, Restoring: 5 * time.Second, FirstStep: 2 * time.Second,
		},
	}, r.latest().Resume)
	require.Equal(t, "loss 0.5", r.latest().Cause.LastLines)
	require.Equal(t, "Training resumed with a world size of 4 after a pause of 33.0 s, because a was lost. "+
		"It had stopped after step 100, and went on with step 91 from a snapshot in memory, which redoes 10. "+
		"The pause: 1.0 s stopping, 20.0 s waiting for a worker, 2.0 s starting, 3.0 s set-up, 5.0 s restoring, 2.0 s first step", r.workers["b"].order.News)
}

func TestAGenerationThatTakesNoStepIsPartOfThePause(t *testing.T) {
	r := newRun(t, 2, 2, 2, 0).training().steppedUpTo(100).kill("a").wait(7).kill("b").wait(4)
	r.tell(wire.Progress{Steps: wire.Steps{Count: 1, First: 1, Last: 1, FirstAt: podClock, LastAt: podClock, From: report.FromZero}})
	require.Equal(t, 11*time.Second, r.latest().TruePause())
	require.Contains(t, r.workers["c"].order.News, "It had stopped after step 100, and began again from zero")
	require.Contains(t, r.workers["c"].order.News, "The pause, by its optimizer's steps: ")
}

func TestWithNoOptimizerAPauseGoesByCollectives(t *testing.T) {
	r := newRun(t, 2, 2, 1, 0).training().tell(wire.Progress{SteadyAt: podClock - 100, MovedAt: podClock}).kill("a").wait(9)
	r.tell(wire.Progress{SteadyAt: podClock - 3, MovedAt: podClock})
	require.Equal(t, 6*time.Second, r.latest().TruePause())
	require.Contains(t, r.workers["b"].order.News, "The pause, by its collectives: ")
}

func TestARuntimeThatTellsNoStepsHasThePauseOfItsProcesses(t *testing.T) {
	r := newRun(t, 2, 2, 0, 0).training().kill("a").wait(9).join("c")
	require.False(t, r.latest().AwaitsStep)
	require.Equal(t, "Training resumed with a world size of 4 after a pause of 9.0 s, because a was lost", r.workers["b"].order.News)
}

func TestStepsWakeThePluginSeldom(t *testing.T) {
	r, reports := newRun(t, 2, 2, 0, 0).training(), map[string]bool{}
	for step := range 600 {
		reports[r.wait(1).steppedUpTo(step+1).state.Report().Line()] = true
	}
	require.LessOrEqual(t, len(reports), 11)
	require.Greater(t, r.latest().LastStep, 250)
}

func TestALongStoryFitsALineOfALog(t *testing.T) {
	name := func(i int) string { return fmt.Sprintf("%s-worker-%d", strings.Repeat("x", 50), i) }
	r := newRun(t, 2, 2, 2, 0).join(name(0), name(1), name(2), name(3))
	for i := range 40 {
		r.now = r.now.Add(time.Hour + 123456789)
		r.tell(wire.Progress{LastLines: strings.Repeat("y", wire.MaxText), Steps: wire.Steps{
			Count: 100000, First: 100000, Last: 200000, BeganAt: podClock - 3000.5, Restoring: 15.5, ReadyAt: podClock - 2900.5, FirstAt: podClock - 2800.5,
			LastAt: podClock - 1.5, From: report.FromOwnCheckpoint,
		}})
		r.kill(r.latest().RankZero).join(name(4 + i))
	}
	require.Len(t, r.state.Report().Generations[5].Spares, 2)
	require.Less(t, len(r.state.Report().Line()), 14<<10, "which leaves room for the pods' UIDs")
}
