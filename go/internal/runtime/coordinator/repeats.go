package coordinator

import (
	"math"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/timing"
)

const (
	// maxHangs in one place, with no progress between them, end the run.
	maxHangs     = 3
	maxDoublings = 16
	// jitter is the share by which the collectives up to one step may differ, as when a task logs by the clock.
	jitter = 0.01
)

// repeats tells a setback that comes back because of the task from those that a long run meets now and then.
type repeats struct {
	// byPlace counts those since the run last made progress, and total all.
	byPlace map[string]int
	total   int
	// position is where the last one came. Since then the ranks have run for earlier, and then for latest in the last
	// generation.
	position        map[string]uint64
	earlier, latest time.Duration
}

func (r *repeats) addGeneration(trained time.Duration) {
	r.earlier, r.latest = r.earlier+r.latest, trained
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
	r.total, r.position, r.earlier, r.latest = r.total+1, s.position, 0, 0
	return r.byPlace[s.place]
}

// hasProgressed asks for more training each time, starting from what a setback costs. One that comes at the same
// position again has resumed from the same checkpoint, however long its generation took to get there.
func (r *repeats) hasProgressed(s setback) bool {
	needed := s.cost << min(r.total-1, maxDoublings)
	if s.position != nil {
		needed = min(needed, timing.SureProgress)
	}
	if s.position != nil && isAboutEqual(s.position, r.position) {
		return r.earlier >= needed
	}
	return r.earlier+r.latest >= needed
}

func isAboutEqual(a, b map[string]uint64) bool {
	for group, count := range a {
		if math.Abs(float64(count)-float64(b[group])) > jitter*float64(count) {
			return false
		}
	}
	return true
}
