package report

import "time"

// Resume is how a generation came to the end of its first step.
type Resume struct {
	By          Measure   `json:"by"`
	FirstStepAt time.Time `json:"firstStepAt"`
	// Pause runs from the last step before it. A generation with no Cause has only the parts from Starting on.
	Pause Parts `json:"pause"`
	// StoppedAfter is the number of the last step before it, and FirstStep that of its own first. 0 is unknown.
	StoppedAfter int    `json:"stoppedAfter,omitempty"`
	FirstStep    int    `json:"firstStep,omitempty"`
	From         Source `json:"from,omitempty"`
	// Redone is the time that the steps which it takes again had taken.
	Redone time.Duration `json:"redone,omitempty"`
}

// Measure is what shows where a task's steps end.
type Measure string

// The measures.
const (
	ByAdapter Measure = "adapter"
	// ByOptimizer is for a task with no adapter. Its set-up includes what it loads.
	ByOptimizer Measure = "optimizer"
	// ByCollectives is for one that has no optimizer of torch's either. It is right to about a second.
	ByCollectives Measure = "collectives"
)

// Source is what a training goes on from.
type Source string

// The sources.
const (
	UnknownSource     Source = ""
	FromMemory        Source = "memory"
	FromBlobStore     Source = "blob-store"
	FromOwnCheckpoint Source = "checkpoint"
	FromZero          Source = "zero"
)

// Parts are those of a pause, in their order.
type Parts struct {
	// Stopping has the save, if there was one. Otherwise it has the step that was cut short.
	Stopping  time.Duration `json:"stopping,omitempty"`
	Waiting   time.Duration `json:"waiting,omitempty"`
	Starting  time.Duration `json:"starting,omitempty"`
	SetUp     time.Duration `json:"setUp,omitempty"`
	Restoring time.Duration `json:"restoring,omitempty"`
	FirstStep time.Duration `json:"firstStep,omitempty"`
}

// Total returns their sum.
func (p Parts) Total() time.Duration {
	return p.Stopping + p.Waiting + p.Starting + p.SetUp + p.Restoring + p.FirstStep
}

// IsKnown reports whether the generation has taken a step, as far as can be seen.
func (r Resume) IsKnown() bool { return r.By != "" }

// StepsRedone returns how many steps are taken again, and whether that is known.
func (r Resume) StepsRedone() (int, bool) {
	return max(r.StoppedAfter+1-r.FirstStep, 0), r.StoppedAfter > 0 && r.FirstStep > 0
}

// TruePause returns the time from step to step where that is known, and else the time for which no ranks ran.
func (g Generation) TruePause() time.Duration {
	if g.Resume.IsKnown() {
		return g.Resume.Pause.Total()
	}
	return g.Pause
}

// Spare is a worker that stood by.
type Spare struct {
	Slot  string    `json:"slot"`
	Since time.Time `json:"since"`
}
