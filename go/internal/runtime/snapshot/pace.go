package snapshot

import (
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/timing"
)

// timePerCost is how many times its cost a snapshot is followed by none. It leaves room below 2% for what is not measured.
const timePerCost = 60

// inNewMemory is how many of a generation's snapshots are the first to use their pages. Those can cost ten times what
// later ones do, so they do not set the pace.
const inNewMemory = 2

// Pace says when the next snapshot is due. Its zero value has one due at once.
type Pace struct {
	begun  int
	lastAt time.Time
	// paidAt is when the training will have paid for all that snapshots have cost so far.
	paidAt time.Time
}

// Begin takes in that a snapshot is being taken.
func (p *Pace) Begin(now time.Time) { p.begun, p.lastAt = p.begun+1, now }

// Charge takes in some time that snapshots have cost.
func (p *Pace) Charge(cost time.Duration, now time.Time) {
	if p.paidAt.Before(now) {
		p.paidAt = now
	}
	p.paidAt = p.paidAt.Add(cost * timePerCost)
	if limit := now.Add(timing.SnapshotCredit*timePerCost + timing.SnapshotWarmUp); p.begun <= inNewMemory && p.paidAt.After(limit) {
		p.paidAt = limit
	}
}

// Postpone has none due for a while, after one that has failed.
func (p *Pace) Postpone(now time.Time) {
	p.lastAt = now.Add(timing.SnapshotRetry - timing.SnapshotInterval)
}

// Wait returns 0 if one is due.
func (p *Pace) Wait(now time.Time) time.Duration {
	return max(p.lastAt.Add(timing.SnapshotInterval).Sub(now), p.paidAt.Add(-timing.SnapshotCredit*timePerCost).Sub(now), 0)
}
