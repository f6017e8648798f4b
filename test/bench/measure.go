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

// pauses each run from a step to the next, less a usual step.
func (t *trial) pauses() (pauses []float64) {
	for _, restart := range t.restarts() {
		pauses = append(pauses, restart.After.Time-restart.Before.Time-usualStep(t.stepsBetween(t.began, t.releasedAt)))
	}
	return pauses
}

func usualStep(steps []training.Step) float64 {
	var intervals []float64
	for i, step := range steps[1:] {
		intervals = append(intervals, step.Time-steps[i].Time)
	}
	return quantile(intervals, 0.5)
}

func (t *trial) paused() float64 { return sum(t.pauses()) }

// slowerAfterwards is how much longer than usual the steps that follow the last pause take together.
func (t *trial) slowerAfterwards() float64 {
	first := t.restarts()[len(t.restarts())-1].After
	later := t.stepsBetween(first.At(), t.lastEventAt)[stepsAfterRecovery]
	return later.Time - first.Time - stepsAfterRecovery*usualStep(t.stepsBetween(t.began, t.releasedAt))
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
	kept := steps[len(steps)-1].Step - first.Step
	return 100 * float64(kept) * usualStep(steps) / span.Seconds()
}

// measured returns the measures with a name that ended in a span of time.
func (t *trial) measured(name string, from, to time.Time) (found []training.Step) {
	for _, each := range t.measures {
		if each.Mark == name && !each.At().Before(from) && !each.At().After(to) {
			found = append(found, each)
		}
	}
	return found
}

func secondsOf(measures []training.Step) (seconds []float64) {
	for _, each := range measures {
		seconds = append(seconds, each.Seconds)
	}
	return seconds
}

func sum(values []float64) (total float64) {
	for _, value := range values {
		total += value
	}
	return total
}

// meanAge is how old the latest of some saves is, on average over a span that begins with the first.
func meanAge(saves []training.Step, until time.Time) float64 {
	var area float64
	saves = append(slices.Clone(saves), training.Step{Time: float64(until.UnixMilli()) / 1000})
	for i, next := range saves[1:] {
		gap := next.Time - saves[i].Time
		area += gap * gap / 2
	}
	return area / (saves[len(saves)-1].Time - saves[0].Time)
}

// quantile is by nearest rank.
func quantile(values []float64, q float64) float64 {
	if len(values) == 0 {
		return math.NaN()
	}
	sorted := slices.Sorted(slices.Values(values))
	return sorted[max(0, int(math.Ceil(q*float64(len(sorted))))-1)]
}
