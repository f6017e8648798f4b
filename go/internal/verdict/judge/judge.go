// Package judge runs one round of the verdict, for the plugin and for explain alike: it advances the attempt with the
// evidence that this needs, assesses it, and narrates the result.
package judge

import (
	"cmp"
	"math"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/outcome"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/narrate"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/rules"
)

// Judgment is the result of a round.
type Judgment struct {
	outcome.Outcome
	rules.Actions
	// Lines are for the task's timeline.
	Lines []string
	// Attempt is nil where nothing was observed.
	Attempt *attempt.Attempt
}

// Gather adds to the evidence all that is needed. It is the caller's I/O.
type Gather func(*attempt.Evidence, attempt.Needs) error

// Round asks for each kind of evidence at most once, and for none while a task is simply running.
func Round(memory attempt.Memory, o attempt.Observation, gather Gather) (*Judgment, error) {
	if o.Job.Recorded != nil {
		return WithStory(&Judgment{Outcome: *o.Job.Recorded, Attempt: attempt.Advance(memory, o)}), nil
	}
	for {
		a := attempt.Advance(memory, o)
		needs := a.Needs()
		if !needs.Any() {
			verdict := rules.Assess(a)
			// The files may show that a task succeeded after all, or why it did not.
			if needs.Files = verdict.Phase.IsFailure() && o.Evidence.Files == nil; !needs.Files {
				return WithStory(&Judgment{Outcome: verdict.Saying(narrate.Message(a, verdict)), Actions: verdict.Actions, Lines: narrate.Timeline(a), Attempt: a}), nil
			}
		}
		if err := gather(&o.Evidence, needs); err != nil {
			return nil, err
		}
	}
}

// WithStory has the last event sum the run up.
func WithStory(j *Judgment) *Judgment {
	if !j.Phase.IsTerminal() {
		return j
	}
	if j.Story = j.Attempt.Story(); j.Story != nil {
		j.Lines = append(j.Lines, narrate.Summary(j.Story))
	}
	return j
}

// StandsUntil returns how long the judgment holds if the job and its pods stay as they are. That is no time at all,
// unless every pod runs and is to stay, and the only timer is the job's deadline.
func (j *Judgment) StandsUntil() time.Time {
	a := j.Attempt
	if j.Phase.IsTerminal() || !a.Settled || len(j.Remove) > 0 {
		return time.Time{}
	}
	_, deadline := a.Job.Deadline()
	return cmp.Or(deadline, a.Now.Add(math.MaxInt64))
}
