package coordinator

import (
	"maps"
	"slices"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/timing"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
)

// stalledRank is a rank with its member.
type stalledRank struct {
	wire.StalledRank
	member *member
}

func (r stalledRank) waits() bool { return r.WaitsIn != "" }

func (r stalledRank) works() bool { return !r.waits() }

func (m *member) isStalled() bool {
	return m.succeeded() || m.in(wire.Running) && len(m.Stalled) == m.Launcher.Processes
}

// stalledRanks has only the first rank of a pod whose ranks have all returned.
func (g *generation) stalledRanks() (live, returned []stalledRank) {
	for _, m := range g.members {
		if m.succeeded() {
			returned = append(returned, stalledRank{wire.StalledRank{Rank: m.seat.FirstRank}, m})
			continue
		}
		for _, r := range m.Stalled {
			if r.Returned {
				returned = append(returned, stalledRank{r, m})
			} else {
				live = append(live, stalledRank{r, m})
			}
		}
	}
	return live, returned
}

// findWait returns nil while any rank moves, and for a run that is only coming to its end.
func (g *generation) findWait(now time.Time) *wait {
	if g.ranks == 1 || !g.all((*member).isStalled) {
		return nil
	}
	live, returned := g.stalledRanks()
	if len(live) == 0 {
		return nil
	}
	counts := countRangesOf(live)
	about := func(r stalledRank, how report.Standstill) *wait {
		return &wait{stalledRank: r, how: how, position: counts.most, since: now.Add(-timing.Stall)}
	}
	allWait := !slices.ContainsFunc(live, stalledRank.works)
	switch straggler, missed := counts.straggler(live), slices.IndexFunc(returned, counts.isWaitedFor); {
	case allWait && len(returned) > 0:
		return about(returned[0], report.HasReturned)
	case allWait && counts.disagree(live):
		return about(live[0], report.InDifferentCollectives)
	case allWait:
		return about(live[0], report.InOneCollective)
	case straggler >= 0:
		return about(live[straggler], report.IsBehind)
	case missed >= 0:
		return about(returned[missed], report.HasReturned)
	case len(returned) > 0:
		return nil
	default:
		idle := about(live[0], report.IsBehind)
		idle.idle = true
		return idle
	}
}

// countRanges has the least and the most collectives that a rank has entered, by group.
type countRanges struct{ least, most map[string]uint64 }

func countRangesOf(ranks []stalledRank) countRanges {
	c := countRanges{least: map[string]uint64{}, most: map[string]uint64{}}
	for _, r := range ranks {
		for group, count := range r.Counts {
			if known, seen := c.least[group]; !seen || count < known {
				c.least[group] = count
			}
			if !r.Busy {
				c.most[group] = max(c.most[group], count)
			}
		}
	}
	return c
}

// straggler returns an index, or -1. It follows a chain of waits to its end: the straggler is waited for, and waits for
// nobody. Where the counts show none, as with NCCL's sends, one that works while others wait will do, and else any in a
// circle.
func (c countRanges) straggler(ranks []stalledRank) int {
	endsChain := func(r stalledRank) bool { return c.isWaitedFor(r) && !c.waitsForOthers(r) && r.works() }
	if i := slices.IndexFunc(ranks, endsChain); i >= 0 {
		return i
	}
	if slices.ContainsFunc(ranks, stalledRank.waits) {
		return slices.IndexFunc(ranks, stalledRank.works)
	}
	return slices.IndexFunc(ranks, c.isWaitedFor)
}

// disagree reports whether the task has sent its ranks into different collectives. With a stuck link or GPU they may
// also have got to different ones, but then some are simply ahead.
func (c countRanges) disagree(ranks []stalledRank) bool {
	return slices.ContainsFunc(ranks, func(r stalledRank) bool {
		atSameCount := maps.Equal(r.Counts, ranks[0].Counts)
		return atSameCount && r.WaitsIn != ranks[0].WaitsIn || c.isWaitedFor(r) && c.waitsForOthers(r) && len(r.Counts) > 1
	})
}

func (c countRanges) isWaitedFor(r stalledRank) bool {
	for group, count := range r.Counts {
		if count < c.most[group] {
			return true
		}
	}
	return c.lastSeenBeforeGroups(r)
}

func (c countRanges) waitsForOthers(r stalledRank) bool {
	for group, count := range r.Counts {
		if count > c.least[group] {
			return !r.Busy
		}
	}
	return false
}

// lastSeenBeforeGroups is for a rank that has kept the GIL since before it could tell of a group, which others have.
func (c countRanges) lastSeenBeforeGroups(r stalledRank) bool {
	_, forming := r.Counts[wire.Forming]
	_, othersForming := c.most[wire.Forming]
	return r.Busy && forming && len(c.most) > 0 && !othersForming
}
