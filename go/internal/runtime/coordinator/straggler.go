package coordinator

import (
	"maps"
	"slices"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/timing"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
)

// stillRank is a rank with its member.
type stillRank struct {
	wire.StillRank
	member *member
}

func (r stillRank) waits() bool { return r.WaitsIn != "" }

func (r stillRank) works() bool { return !r.waits() }

func (m *member) isStill() bool {
	return m.succeeded() || m.in(wire.Running) && len(m.Still) == m.Launcher.Processes
}

// stillRanks has only the first rank of a pod whose ranks have all returned.
func (g *generation) stillRanks() (live, returned []stillRank) {
	for _, m := range g.members {
		if m.succeeded() {
			returned = append(returned, stillRank{wire.StillRank{Rank: m.seat.FirstRank}, m})
			continue
		}
		for _, r := range m.Still {
			if r.Returned {
				returned = append(returned, stillRank{r, m})
			} else {
				live = append(live, stillRank{r, m})
			}
		}
	}
	return live, returned
}

// findWait returns nil while any rank moves, and for a run that is only coming to its end.
func (g *generation) findWait(now time.Time) *wait {
	if g.ranks == 1 || !g.all((*member).isStill) {
		return nil
	}
	live, returned := g.stillRanks()
	if len(live) == 0 {
		return nil
	}
	counts := countRangesOf(live)
	about := func(r stillRank, how report.Standstill) *wait {
		return &wait{member: r.member, rank: r.StillRank, how: how, position: counts.most, since: now.Add(-timing.Stall)}
	}
	allWait := !slices.ContainsFunc(live, stillRank.works)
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

func countRangesOf(ranks []stillRank) countRanges {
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
func (c countRanges) straggler(ranks []stillRank) int {
	endsChain := func(r stillRank) bool { return c.isWaitedFor(r) && !c.waitsForOthers(r) && r.works() }
	if i := slices.IndexFunc(ranks, endsChain); i >= 0 {
		return i
	}
	if slices.ContainsFunc(ranks, stillRank.waits) {
		return slices.IndexFunc(ranks, stillRank.works)
	}
	return slices.IndexFunc(ranks, c.isWaitedFor)
}

// disagree reports whether the task has sent its ranks into different collectives. With a stuck link or GPU they may
// also have got to different ones, but then some are simply ahead.
func (c countRanges) disagree(ranks []stillRank) bool {
	return slices.ContainsFunc(ranks, func(r stillRank) bool {
		atSameCount := maps.Equal(r.Counts, ranks[0].Counts)
		return atSameCount && r.WaitsIn != ranks[0].WaitsIn || c.isWaitedFor(r) && c.waitsForOthers(r) && len(r.Counts) > 1
	})
}

func (c countRanges) isWaitedFor(r stillRank) bool {
	for group, count := range r.Counts {
		if count < c.most[group] {
			return true
		}
	}
	return c.lastSeenBeforeGroups(r)
}

func (c countRanges) waitsForOthers(r stillRank) bool {
	for group, count := range r.Counts {
		if count > c.least[group] {
			return !r.Busy
		}
	}
	return false
}

// lastSeenBeforeGroups is for a rank that has kept the GIL since before it could tell of a group, which others have.
func (c countRanges) lastSeenBeforeGroups(r stillRank) bool {
	_, forming := r.Counts[wire.Forming]
	_, othersForming := c.most[wire.Forming]
	return r.Busy && forming && len(c.most) > 0 && !othersForming
}
