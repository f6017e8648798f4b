// Package story adds up the generations of a run. It is stored, in plugin state and in the recorded verdict: add fields,
// and never change the meaning of one.
package story

import (
	"cmp"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
)

// Totals outlast the coordinators that reported them. Times are Unix milliseconds, and 0 is never.
type Totals struct {
	// FromMilli is when the first generation that they count started. Late is true if others came before that.
	FromMilli int64         `json:"fromMilli"`
	Late      bool          `json:"late,omitempty"`
	Paused    time.Duration `json:"paused,omitempty"`
	// Restarts counts the generations after the first, and Saved those of them before which the ranks saved.
	Restarts int `json:"restarts,omitempty"`
	Saved    int `json:"saved,omitempty"`
	// Untold counts further restarts, whose cause and pause were lost with a coordinator.
	Untold int `json:"untold,omitempty"`
	// SuspendedMilli is when the job was suspended, until its ranks run again.
	Suspensions    int   `json:"suspensions,omitempty"`
	SuspendedMilli int64 `json:"suspendedMilli,omitempty"`
	// SetUp is the time from the first generation's start to its first step, and Redone that of steps which were lost.
	SetUp  time.Duration `json:"setUp,omitempty"`
	Redone time.Duration `json:"redone,omitempty"`
	// AwaitedMilli is the start of a generation whose first step is yet to come. Unsettled is the part of Paused that
	// the true pause will then replace.
	AwaitedMilli int64         `json:"awaitedMilli,omitempty"`
	Unsettled    time.Duration `json:"unsettled,omitempty"`
}

// With returns the totals once a generation has started.
func (t Totals) With(g report.Generation) Totals {
	switch {
	case t.FromMilli == 0:
		return Totals{FromMilli: g.StartedAt.UnixMilli(), Late: t.Late || g.Number > 1}
	case t.SuspendedMilli != 0:
		t.Paused, t.SuspendedMilli = t.Paused+max(g.StartedAt.Sub(time.UnixMilli(t.SuspendedMilli)), 0), 0
	case g.Cause.Reason == "":
		t.Untold, t.AwaitedMilli, t.Unsettled = t.Untold+1, 0, 0
	default:
		pause := g.Pause
		if t.AwaitedMilli != 0 { // the generation before it has taken no step
			pause, t.AwaitedMilli = max(g.StartedAt.Sub(time.UnixMilli(t.AwaitedMilli)), 0), 0
		}
		t.Paused, t.Restarts = t.Paused+pause, t.Restarts+1
		if g.AwaitsStep {
			t.AwaitedMilli, t.Unsettled = g.StartedAt.UnixMilli(), t.Unsettled+pause
		}
		if g.Cause.Saved {
			t.Saved++
		}
	}
	return t
}

// WithResume returns the totals once a generation that they count has taken its first step, or never will.
func (t Totals) WithResume(g report.Generation) Totals {
	switch untilStep := max(g.Resume.FirstStepAt.Sub(g.StartedAt), 0); {
	case !g.Resume.IsKnown():
		return t
	case g.StartedAt.UnixMilli() == t.FromMilli:
		t.SetUp = untilStep
	case g.Cause.Reason == "":
		t.Paused += untilStep
	default:
		t.Paused, t.Redone = t.Paused-t.Unsettled+g.TruePause(), t.Redone+g.Resume.Redone
	}
	t.AwaitedMilli, t.Unsettled = 0, 0
	return t
}

// Suspended returns the totals once the job has been suspended.
func (t Totals) Suspended(at time.Time) Totals {
	if t.FromMilli != 0 {
		t.Suspensions, t.SuspendedMilli = t.Suspensions+1, cmp.Or(t.SuspendedMilli, t.AwaitedMilli, at.UnixMilli())
		t.AwaitedMilli, t.Unsettled = 0, 0
	}
	return t
}

// Story is a run so far, or a whole one.
type Story struct {
	Totals
	// Began is when the job was created.
	Began time.Time `json:"began"`
	Until time.Time `json:"until"`
	// StoppedAt is when the last generation stopped, if that was before the end.
	StoppedAt time.Time `json:"stoppedAt,omitzero"`
	// Generations are the latest that the last coordinator knows.
	Generations []report.Generation `json:"generations,omitempty"`
}

// Times say how a run was spent. Starting is 0 if the totals are Late. Training leaves out what was Redone.
type Times struct {
	Starting, Training, Redone, Paused time.Duration
}

// Times returns how the run was spent.
func (s *Story) Times() (times Times) {
	from, stoppedAt := time.UnixMilli(s.FromMilli).Add(s.SetUp), cmp.Or(s.StoppedAt, s.Until)
	if s.AwaitedMilli != 0 {
		stoppedAt = time.UnixMilli(s.AwaitedMilli)
	}
	if !s.Late {
		times.Starting = max(from.Sub(s.Began), 0)
	}
	times.Paused, times.Redone = s.Paused+max(s.Until.Sub(stoppedAt), 0), s.Redone
	times.Training = max(s.Until.Sub(from)-times.Paused-times.Redone, 0)
	return times
}

// Start returns when the generation with an index began to train. For one that never did, that is when it stopped.
func (s *Story) Start(i int) time.Time {
	switch g := s.Generations[i]; {
	case g.Resume.IsKnown():
		return g.Resume.FirstStepAt
	case g.AwaitsStep:
		return s.stop(i)
	default:
		return g.StartedAt
	}
}

// End returns when it stopped training, and why. The last has no cause.
func (s *Story) End(i int) (at time.Time, cause report.Cause) {
	if at = s.stop(i); i+1 < len(s.Generations) {
		cause = s.Generations[i+1].Cause
		if s.Generations[i+1].Resume.IsKnown() {
			at = s.Start(i + 1).Add(-s.Generations[i+1].TruePause())
		}
		at = cmp.Or(s.Generations[i].LastStepAt, at)
	}
	if started := s.Start(i); at.Before(started) {
		return started, cause
	}
	return at, cause
}

func (s *Story) stop(i int) time.Time {
	if i+1 < len(s.Generations) {
		return s.Generations[i+1].StartedAt.Add(-s.Generations[i+1].Pause)
	}
	return cmp.Or(s.StoppedAt, s.Until)
}
