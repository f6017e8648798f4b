// Package rehearsal compares a run through a fault with an undisturbed one, for the command try. It does no I/O of its own.
package rehearsal

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"math"
	"slices"
)

// Step is what one optimizer step has computed, in all ranks together. python/_flyte_elastic/rank/trace.py records it.
type Step struct {
	Samples []string `json:"samples"`
	Weights Sums     `json:"weights"`
	// Before are the weights that a process's first step began with.
	Before Sums `json:"before"`
	// Draws is true if the model drew random numbers, as for dropout.
	Draws bool `json:"draws"`
}

// Sums stand for weights.
type Sums [3]float64

func (s Sums) plus(other Sums) Sums { return Sums{s[0] + other[0], s[1] + other[1], s[2] + other[2]} }

func (s Sums) distance(other Sums) float64 {
	return math.Abs(s[0]-other[0]) + math.Abs(s[1]-other[1]) + math.Abs(s[2]-other[2])
}

// ReadSteps returns those that all ranks of a generation have recorded.
func ReadSteps(folder fs.FS, generation int) (steps []Step) {
	files, _ := fs.Glob(folder, fmt.Sprintf("steps-%d-*", generation))
	for i, file := range files {
		own := readRank(folder, file)
		if i == 0 {
			steps = make([]Step, len(own))
		}
		steps = steps[:min(len(steps), len(own))]
		for j, all := range steps {
			samples := slices.Compact(slices.Sorted(slices.Values(slices.Concat(all.Samples, own[j].Samples))))
			steps[j] = Step{Samples: samples, Weights: all.Weights.plus(own[j].Weights), Before: all.Before.plus(own[j].Before), Draws: all.Draws || own[j].Draws}
		}
	}
	return steps
}

// readRank passes over a line that a kill has cut short.
func readRank(folder fs.FS, file string) (steps []Step) {
	content, _ := fs.ReadFile(folder, file)
	for line := range bytes.Lines(content) {
		var step Step
		if json.Unmarshal(line, &step) == nil {
			steps = append(steps, step)
		}
	}
	return steps
}
