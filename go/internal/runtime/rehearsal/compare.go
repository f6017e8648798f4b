package rehearsal

import (
	"fmt"
	"slices"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
)

// roundingShare is how far weights may be off, as a share of what a usual step changes, and still count as rounded.
const roundingShare = 0.02

// Likeness is how the samples or the weights of two runs compare.
type Likeness string

// The likenesses.
const (
	Same         Likeness = "same"
	Rounded      Likeness = "same but for rounding"
	Different    Likeness = "different"
	Incomparable Likeness = "cannot be compared"
)

// Run is one through a single fault.
type Run struct {
	// Before are the steps until the fault, and After those of all later generations.
	Before, After []Step
	// Resume is that of the generation after the fault. IsResized is true if any had another size than the first.
	Resume    report.Resume
	IsResized bool
	// Inexact is the runtime's own reason to doubt the resume, if it has one.
	Inexact string
}

// Finding is what a run has shown.
type Finding struct {
	Redone           int
	Samples, Weights Likeness
	// Advice says what to change. The task has Failed if that is needed for a right result.
	Advice string
	Failed bool
	// IsDoubtful is true if undisturbed runs that differ from each other would explain it too.
	IsDoubtful bool
	// LacksOptimizer is true if it went on with its weights, and with an optimizer that began anew.
	LacksOptimizer bool
}

// Comparison is an undisturbed run.
type Comparison []Step

// Repeats reports whether another undisturbed run has computed the same.
func (c Comparison) Repeats(other []Step) bool {
	samples, weights, _ := c.against(other, 0)
	return len(c) == len(other) && samples == Same && weights != Different
}

// Judge takes the undisturbed runs to be alike, unless told otherwise.
func (c Comparison) Judge(run Run, repeats bool) Finding {
	done := c.resumedAfter(run, repeats)
	f := Finding{Redone: max(len(run.Before)-done, 0), Samples: Incomparable, Weights: Incomparable}
	if done == 0 {
		f.Failed, f.Advice = true, neverResumes(run)
		return f
	}
	if own := Comparison(run.Before); len(run.After) > 0 && !own.isNear(run.After[0].Before, own.weightsAfter(done)) {
		f.Failed, f.Advice = true, "It resumed with weights that no step had left. Save all of the model between two steps, and load that before it trains."
		return f
	}
	if run.Resume.By == report.ByOptimizer && run.Resume.From == report.FromZero {
		f.Failed, f.LacksOptimizer = true, true
		f.Advice = fmt.Sprintf("It resumed with the weights of step %d, but its optimizer began anew. Save and load that too, with any scheduler.", done)
		return f
	}
	if !repeats {
		f.Advice = "Two undisturbed runs differ, so nothing can be compared with them. Set a seed, before the model and the data are made."
		return f
	}
	var firstOff int
	f.Samples, f.Weights, firstOff = c.against(run.After, done)
	switch {
	case run.IsResized && run.Resume.By != report.ByAdapter:
		f.Samples, f.Weights = Incomparable, Incomparable
		f.Advice = "Its global batch changes with the number of workers, so each run learns something else. To keep it, give the task a fixed size, " +
			"or use flyte_elastic.resumable with accumulate."
	case run.IsResized && f.Samples == Same && f.Weights == Different && slices.ContainsFunc(c, func(s Step) bool { return s.Draws }):
		f.Weights, f.Advice = Incomparable, "Its model draws random numbers, as dropout does, and those differ with another number of workers. That does no harm."
	default:
		f.Advice = c.adviceFor(run, f, done, firstOff)
		f.Failed, f.IsDoubtful = f.Advice != "", f.Advice != ""
	}
	return f
}

func neverResumes(run Run) string {
	start := fmt.Sprintf("It began again from zero, after %d steps. ", len(run.Before))
	if run.Resume.By == report.ByAdapter {
		return start + "It had no snapshot to use" + because(run.Inexact) + ". Have it save checkpoints in {run}, and load the latest."
	}
	return start + "Go through its steps with flyte_elastic.resumable. Or have it save checkpoints, more often if it does, and load the latest as it starts."
}

func because(why string) string {
	if why == "" {
		return ""
	}
	return ": " + why
}

func (c Comparison) adviceFor(run Run, f Finding, done, firstOff int) string {
	var advice string
	switch {
	case f.Samples == Different && !c.hasSamples(run.After[firstOff-done], firstOff):
		advice = fmt.Sprintf("It resumed with the weights of step %d, but step %d had other samples. Restore its place in the data, with the epoch and "+
			"the random state that it shuffles or augments by, or give the loader to flyte_elastic.resumable.", done, firstOff+1)
	case f.Weights == Different && run.Resume.From == report.FromMemory:
		advice = fmt.Sprintf("Step %d had the right samples, and left other weights. It depends on something that changes as the task trains, and that the snapshot "+
			"lacks. Keep that on the model or a callback, or give it to flyte_elastic.resumable.", firstOff+1)
	case f.Weights == Different:
		advice = fmt.Sprintf("Step %d had the right samples, and left other weights. Save and load the optimizer, the scheduler and each rank's random state too, "+
			"or give them to flyte_elastic.resumable.", firstOff+1)
	case done+len(run.After) != len(c):
		advice = fmt.Sprintf("It resumed after step %d and took %d more, but a whole run has %d. Go on from the step that was saved.", done, len(run.After), len(c))
	default:
		return ""
	}
	if run.Inexact != "" {
		advice += " The runtime says: " + run.Inexact + "."
	}
	return advice
}

// resumedAfter returns how many of the steps before the fault were kept. Weights tell that best, and else the steps
// that followed, since a run ends at its usual step.
func (c Comparison) resumedAfter(run Run, repeats bool) int {
	byCount := min(max(len(c)-len(run.After), 0), len(run.Before))
	if len(run.After) == 0 {
		return byCount
	}
	own, with := Comparison(run.Before), run.After[0].Before
	if len(own) == 0 || own.isNear(with, own.weightsAfter(byCount)) {
		return byCount
	}
	for done := len(own); done >= 0; done-- {
		if own.isNear(with, own.weightsAfter(done)) {
			return done
		}
	}
	if !repeats && run.Resume.FirstStep > 0 {
		return min(run.Resume.FirstStep-1, len(own))
	}
	return byCount
}

func (c Comparison) weightsAfter(steps int) Sums {
	if steps == 0 {
		return c[0].Before
	}
	return c[min(steps, len(c))-1].Weights
}

func (c Comparison) isNear(a, b Sums) bool {
	var moved float64
	for i, step := range c {
		moved += step.Weights.distance(c.weightsAfter(i))
	}
	return a.distance(b) <= roundingShare*moved/float64(len(c))
}

// hasSamples allows a process's first step more, since a task may call its model as it sets up.
func (c Comparison) hasSamples(step Step, index int) bool {
	lacksOne := slices.ContainsFunc(c[index].Samples, func(sample string) bool { return !slices.Contains(step.Samples, sample) })
	return !lacksOne && (len(step.Samples) == len(c[index].Samples) || step.Before != Sums{})
}

// against compares steps with those from an index on. It also returns the index of the first that is off.
func (c Comparison) against(steps []Step, from int) (samples, weights Likeness, firstOff int) {
	samples, weights, firstOff = Same, Same, -1
	for i, step := range steps[:min(len(steps), max(len(c)-from, 0))] {
		if !c.hasSamples(step, from+i) {
			samples = Different
		}
		if want := c[from+i].Weights; weights != Different && step.Weights != want {
			weights = map[bool]Likeness{true: Rounded, false: Different}[c.isNear(step.Weights, want)]
		}
		if firstOff < 0 && (samples == Different || weights == Different) {
			firstOff = from + i
		}
	}
	return samples, weights, firstOff
}
