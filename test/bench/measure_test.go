package main

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/test/internal/training"
)

// stepping is a process that takes a step each second, and was created half a second before its first.
func stepping(firstAt float64, first, last int) (steps []training.Step) {
	for step := first; step <= last; step++ {
		age := float64(step - first)
		steps = append(steps, training.Step{Time: firstAt + age, Step: step, ProcessAge: age + 0.5})
	}
	return steps
}

func TestALossAndTheGrowthAfterItAreBothCounted(t *testing.T) {
	run := trial{faults: []time.Time{time.UnixMilli(109_500)}, releasedAt: time.Unix(200, 0)}
	run.steps = append(run.steps, stepping(100, 1, 10)...)
	run.steps = append(run.steps, stepping(112, 8, 12)...)
	run.steps = append(run.steps, stepping(118, 13, 20)...)

	require.Equal(t, []float64{2, 1}, run.pauses())
	require.InDelta(t, 3, run.paused(), 1e-9)
	require.Equal(t, 3, run.stepsRedone())
	require.InDelta(t, 70, run.keptShare(20*time.Second), 1e-9)
}

func TestALongGapBetweenSavesWeighsMore(t *testing.T) {
	require.InDelta(t, (10*5+30*15)/40.0, meanAge([]training.Step{{Time: 100}, {Time: 110}}, time.Unix(140, 0)), 1e-9)
}

func TestAFinishedRunIsNotMadeAgain(t *testing.T) {
	*results = t.TempDir()
	want := &trial{began: time.Unix(1, 0).UTC(), steps: stepping(100, 1, 2), userRetries: 1, runtime: []runtimeUsage{{CPU: 2}}}
	_, err := once("a case/ours/0", func() (*trial, error) { return nil, context.Canceled })
	require.ErrorIs(t, err, context.Canceled)
	for _, next := range []*trial{want, {}} {
		got, err := once("a case/ours/0", func() (*trial, error) { return next, nil })
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
}
