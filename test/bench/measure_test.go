package main

import (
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
	run := trial{faults: []time.Time{time.UnixMilli(109_500)}}
	run.steps = append(run.steps, stepping(100, 1, 10)...)
	run.steps = append(run.steps, stepping(112, 8, 12)...)
	run.steps = append(run.steps, stepping(118, 13, 20)...)

	require.Equal(t, []float64{2.5, 2}, run.pauses())
	require.InDelta(t, 4.5, run.paused(), 1e-9)
	require.Equal(t, 3, run.stepsRedone())
	require.InDelta(t, 70, run.keptShare(20*time.Second), 1e-9)
}
