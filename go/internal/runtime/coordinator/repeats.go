package coordinator

import (
	"maps"
	"time"
)

const (
	// maxHangs in one place, with no progress between them, end the run.
	maxHangs = 3
	// sureProgress is the most training that is asked for between two hangs at different steps.
	sureProgress = time.Hour
	maxDoublings = 16
)

// repeats tells a setback that comes back because of the task from those that a long run meets now and then.
type repeats struct {
	// byPlace counts those since the run last made progress, and total all.
	byPlace map[string]int
	total   int
	// position is where the last one came, and trained how long ranks have run since.
	position map[string]uint64
	trained  time.Duration
}

// setback is a hang, or a break of the ranks' connections.
type setback struct {
	place string
	// position is the collectives that its generation had entered, or nil if that is not known.
	position map[string]uint64
	cost     time.Duration
}

// count returns how many there have been in a row in that place.
func (r *repeats) count(s setback) int {
	if r.byPlace == nil || r.hasProgressed(s) {
		r.byPlace = map[string]int{}
	}
	r.byPlace[s.place]++
	r.total, r.position, r.trained = r.total+1, s.position, 0
	return r.byPlace[s.place]
}

// hasProgressed asks for more training each time, starting from what a setback costs, so that no run loops for ever.
// One that comes at the same position again has resumed from the same checkpoint, however long that took.
func (r *repeats) hasProgressed(s setback) bool {
	needed := s.cost << min(r.total-1, maxDoublings)
	if s.position == nil {
		return r.trained >= needed
	}
	return !maps.Equal(s.position, r.position) && r.trained >= min(needed, sureProgress)
}
