package coordinator

import (
	"cmp"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
)

// newWait follows a chain of waits to its end: the straggler is waited for, and waits for nobody. If they wait in a
// circle, any that is waited for will do.
func (g *generation) newWait(now time.Time) *wait {
	counts, since := g.countRanges(), now.Add(-wire.StillTime)
	var inCircle *wait
	for _, m := range g.members {
		for _, r := range m.Still {
			if !counts.isWaitedFor(r) {
				continue
			}
			candidate := &wait{member: m, rank: r, since: since}
			if !counts.waitsForOthers(r) {
				return candidate
			}
			inCircle = cmp.Or(inCircle, candidate)
		}
	}
	first := g.members[0]
	return cmp.Or(inCircle, &wait{member: first, rank: first.Still[0], idle: true, since: since})
}

// countRanges has the least and the most collectives that a rank has entered, by group.
type countRanges struct{ least, most map[string]uint64 }

func (g *generation) countRanges() countRanges {
	c := countRanges{least: map[string]uint64{}, most: map[string]uint64{}}
	for _, m := range g.members {
		for _, r := range m.Still {
			for group, count := range r.Counts {
				if known, seen := c.least[group]; !seen || count < known {
					c.least[group] = count
				}
				if !r.Busy {
					c.most[group] = max(c.most[group], count)
				}
			}
		}
	}
	return c
}

func (c countRanges) isWaitedFor(r wire.StillRank) bool {
	for group, count := range r.Counts {
		if count < c.most[group] {
			return true
		}
	}
	return c.lastSeenBeforeGroups(r)
}

func (c countRanges) waitsForOthers(r wire.StillRank) bool {
	for group, count := range r.Counts {
		if count > c.least[group] {
			return !r.Busy
		}
	}
	return false
}

// lastSeenBeforeGroups is for a rank that has kept the GIL since before it could tell of a group, which others have.
func (c countRanges) lastSeenBeforeGroups(r wire.StillRank) bool {
	_, forming := r.Counts[wire.Forming]
	_, othersForming := c.most[wire.Forming]
	return r.Busy && forming && len(c.most) > 0 && !othersForming
}
