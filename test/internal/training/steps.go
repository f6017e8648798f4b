package training

import (
	"bytes"
	"encoding/json"
	"os"
	"time"
)

// Step is one training step, as rank 0 recorded it.
type Step struct {
	Time        float64
	Step, World int
	Loss        float64
	Pod         string
	// ProcessAge is the age in seconds of the process that took the step.
	ProcessAge float64
	// Rank, PID and Mark are only in the record of a start. Mark is what a sitecustomize has left.
	Rank, PID int
	Mark      string
	// Seconds is only in a measure, whose Mark names it.
	Seconds float64
}

// At returns when the step ended.
func (s Step) At() time.Time { return time.UnixMilli(int64(s.Time * 1000)) }

// Steps returns the steps taken so far. Those after a checkpoint appear again after a restart.
func (r *Run) Steps() []Step { return r.read("progress") }

// Starts returns a record of each rank's start.
func (r *Run) Starts() []Step { return r.read("starts") }

// Weights returns, as the Mark of each rank that finished, a digest of its model.
func (r *Run) Weights() []Step { return r.read("weights") }

// Measures returns what rank 0 has timed.
func (r *Run) Measures() []Step { return r.read("measures") }

// Interruptions returns the times at which a rank found that it had lost a peer.
func (r *Run) Interruptions() []Step { return r.read("interruptions") }

// LastSave is how far the ranks of a "slow-save" task have got after their last step.
type LastSave struct {
	// Returned has the other ranks, Saving a rank 0 whose save never ends, and Saved one whose save is complete.
	Returned, Saving, Saved []Step
}

// LastSave returns what the ranks of all attempts have recorded so far.
func (r *Run) LastSave() LastSave {
	return LastSave{Returned: r.read("returned"), Saving: r.read("saving"), Saved: r.read("saved")}
}

func (r *Run) read(file string) []Step {
	content, _ := os.ReadFile(r.File(file)) // there is none before its first line
	var steps []Step
	for line := range bytes.Lines(content) {
		var step Step
		if json.Unmarshal(line, &step) == nil {
			steps = append(steps, step)
		}
	}
	return steps
}

// LastStep returns the latest step, or the zero Step.
func (r *Run) LastStep() Step {
	if steps := r.Steps(); len(steps) > 0 {
		return steps[len(steps)-1]
	}
	return Step{}
}

// Restart is a step whose process had not taken the one before.
type Restart struct{ Before, After Step }

// Restarts returns those that ended after the given time.
func Restarts(steps []Step, after time.Time) (restarts []Restart) {
	const clockTick = 0.02
	for i := 1; i < len(steps); i++ {
		if startedAt := steps[i].Time - steps[i].ProcessAge; steps[i].At().After(after) && startedAt > steps[i-1].Time-clockTick {
			restarts = append(restarts, Restart{Before: steps[i-1], After: steps[i]})
		}
	}
	return restarts
}

// Resumption returns the step that ended the first restart after the given time.
func Resumption(steps []Step, after time.Time) (Step, bool) {
	if restarts := Restarts(steps, after); len(restarts) > 0 {
		return restarts[0].After, true
	}
	return Step{}, false
}
