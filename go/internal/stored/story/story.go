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
}

// With returns the totals once a generation has started.
func (t Totals) With(g report.Generation) Totals {
	switch {
	case t.FromMilli == 0:
		return Totals{FromMilli: g.StartedAt.UnixMilli(), Late: t.Late || g.Number > 1}
	case t.SuspendedMilli != 0:
		t.Paused, t.SuspendedMilli = t.Paused+max(g.StartedAt.Sub(time.UnixMilli(t.SuspendedMilli)), 0), 0
	case g.Cause.Reason == "":
		t.Untold++
	default:
		t.Paused, t.Restarts = t.Paused+g.Pause, t.Restarts+1
		if g.Cause.Saved {
			t.Saved++
		}
	}
	return t
}

// Suspended returns the totals once the job has been suspended.
func (t Totals) Suspended(at time.Time) Totals {
	if t.FromMilli != 0 {
		t.Suspensions, t.SuspendedMilli = t.Suspensions+1, cmp.Or(t.SuspendedMilli, at.UnixMilli())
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

// Times say how a run was spent. Starting is 0 if the totals are Late.
type Times struct {
	Starting, Training, Paused time.Duration
}

// Times returns how the run was spent.
func (s *Story) Times() (times Times) {
	from := time.UnixMilli(s.FromMilli)
	if !s.Late {
		times.Starting = max(from.Sub(s.Began), 0)
	}
	times.Paused = s.Paused + max(s.Until.Sub(cmp.Or(s.StoppedAt, s.Until)), 0)
	times.Training = max(s.Until.Sub(from)-times.Paused, 0)
	return times
}

// End returns when the generation with an index stopped, and why. The last has no cause.
func (s *Story) End(i int) (time.Time, report.Cause) {
	at, cause := cmp.Or(s.StoppedAt, s.Until), report.Cause{}
	if i+1 < len(s.Generations) {
		next := s.Generations[i+1]
		at, cause = next.StartedAt.Add(-next.Pause), next.Cause
	}
	if started := s.Generations[i].StartedAt; at.Before(started) {
		return started, cause
	}
	return at, cause
}
