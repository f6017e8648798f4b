package main

import (
	"math"
	"slices"
	"time"

	"github.com/flyte-elastic/flyte-elastic/test/internal/training"
)

// All times are in seconds.

func (t *trial) firstStep() float64 { return t.steps[0].At().Sub(t.began).Seconds() }

func (t *trial) lastStepToSuccess() float64 {
	return t.lastEventAt.Sub(t.steps[len(t.steps)-1].At()).Seconds()
}

// restarts are those from the first fault on.
func (t *trial) restarts() []training.Restart {
	if len(t.faults) == 0 {
		return nil
	}
	return training.Restarts(t.steps, t.faults[0])
}

// pauses each end with the first step of a restart. They begin with the step before it, or with its fault if that is later.
func (t *trial) pauses() (pauses []float64) {
	unanswered := t.faults
	for _, restart := range t.restarts() {
		began := restart.Before.At()
		if len(unanswered) > 0 && unanswered[0].Before(restart.After.At()) {
			began, unanswered = slices.MaxFunc([]time.Time{began, unanswered[0]}, time.Time.Compare), unanswered[1:]
		}
		pauses = append(pauses, restart.After.At().Sub(began).Seconds())
	}
	return pauses
}

func (t *trial) paused() (sum float64) {
	for _, pause := range t.pauses() {
		sum += pause
	}
	return sum
}

func (t *trial) stepsRedone() (count int) {
	for _, restart := range t.restarts() {
		count += max(0, restart.Before.Step+1-restart.After.Step)
	}
	return count
}

// stepsBetween returns those that ended in a span of time.
func (t *trial) stepsBetween(from, to time.Time) []training.Step {
	return slices.DeleteFunc(slices.Clone(t.steps), func(s training.Step) bool { return s.At().Before(from) || s.At().After(to) })
}

// meanStepTime is for steps that no restart lies between.
func meanStepTime(steps []training.Step) float64 {
	first, last := steps[0], steps[len(steps)-1]
	return (last.Time - first.Time) / float64(last.Step-first.Step)
}

// keptShare is the progress in a span from the first step, in percent of what the median step's pace would give.
func (t *trial) keptShare(span time.Duration) float64 {
	first := t.steps[0]
	steps := t.stepsBetween(first.At(), first.At().Add(span))
	var intervals []float64
	for i, step := range steps[1:] {
		intervals = append(intervals, step.Time-steps[i].Time)
	}
	kept := steps[len(steps)-1].Step - first.Step
	return 100 * float64(kept) * quantile(intervals, 0.5) / span.Seconds()
}

// quantile is by nearest rank.
func quantile(values []float64, q float64) float64 {
	if len(values) == 0 {
		return math.NaN()
	}
	sorted := slices.Sorted(slices.Values(values))
	return sorted[max(0, int(math.Ceil(q*float64(len(sorted))))-1)]
}
