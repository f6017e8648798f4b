package worker

import (
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/timing"
)

// Patience says how long a generation's processes are left to end by themselves. Under torch's own agent a healthy rank
// runs on until its next collective fails, and so finishes a save.
type Patience struct {
	since time.Time
	// writingAt is when they were last seen to save or to upload.
	writingAt time.Time
}

// NewPatience begins when they are told to stop.
func NewPatience(now time.Time) Patience { return Patience{since: now} }

// SeeWriting takes in that one of them is saving or uploading.
func (p *Patience) SeeWriting(now time.Time) { p.writingAt = now }

// HasSeenWriting reports whether they have been saving.
func (p Patience) HasSeenWriting() bool { return !p.writingAt.IsZero() }

// Lasts reports whether they are still waited for, if they get that long after the order and after each write.
func (p Patience) Lasts(quiet time.Duration, now time.Time) bool {
	return now.Sub(p.since) < quiet || p.WritesGoOn(quiet, now)
}

// WritesGoOn reports whether they have written within that time, and may still take more.
func (p Patience) WritesGoOn(quiet time.Duration, now time.Time) bool {
	return p.HasSeenWriting() && now.Sub(p.writingAt) < quiet && now.Sub(p.since) < timing.Save
}

// QuietTime is how long ranks that are not saving get to come to a step. Those that are exiting have none left to take.
func (w *Worker) QuietTime(exiting bool) time.Duration {
	if exiting || w.Order.Hung {
		return timing.Lull
	}
	return timing.Stop
}
