package coordinator

import (
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/snapshot"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/timing"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/manifest"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
)

// maxSpoilt is more snapshots than ranks could fail to restore in a row.
const maxSpoilt = 4 * snapshot.MaxFits

// snapshots is what the coordinator knows of them. It learns all but spoilt from the statuses.
type snapshots struct {
	// census is nil while it has to be taken again.
	census *snapshot.Census
	spoilt []manifest.ID
	// These follow from the members, and hold for one decision.
	compiledAt             string
	hasNotice, keepsQuorum bool
}

func (s *State) noteHoldings(m *member, status *wire.Status) {
	if m.Notified != status.Notified || !isSame(m.Keeping.Holdings, status.Keeping.Holdings) {
		s.snapshots.census = nil
	}
}

// census reads every member, so it is taken only when it is needed. A member that is away may well be dead.
func (s *State) census() *snapshot.Census {
	if s.snapshots.census != nil {
		return s.snapshots.census
	}
	var staying, leaving []snapshot.Holder
	for _, m := range s.members {
		if m.Notified || m.away {
			leaving = append(leaving, m.Keeping.Holder)
		} else {
			staying = append(staying, m.Keeping.Holder)
		}
	}
	census := snapshot.Count(staying, leaving)
	s.snapshots.census = &census
	return &census
}

// needs are those of the latest generation.
func (s *State) needs() snapshot.Needs {
	origin := s.origin
	origin.Errors = s.errors
	return snapshot.Needs{Origin: origin, Spoilt: s.snapshots.spoilt}
}

// planSnapshots chooses those that a new generation resumes from. Its pods must all take them, and have as many ranks.
func (s *State) planSnapshots(members []*member) {
	var seated []snapshot.Holder
	for _, m := range members {
		if m.plan = nil; m.Keeping.Machine != "" && m.Launcher.Processes == members[0].Launcher.Processes {
			seated = append(seated, m.Keeping.Holder)
		}
	}
	if len(seated) == len(members) {
		for i, plan := range s.census().Plans(seated, s.needs()) {
			members[i].plan = plan
		}
	}
}

func (m *member) failedToRestore() bool {
	return m.in(wire.Running) && m.Keeping.Unrestored != manifest.ID{}
}

// giveUpSnapshot has all ranks start again, so that none goes on from it.
func (s *State) giveUpSnapshot(m *member, now time.Time) {
	s.snapshots.spoilt, s.snapshots.census = keepLast(s.snapshots.spoilt, m.Keeping.Unrestored, maxSpoilt), nil
	s.stop(pause{cause: report.Cause{Reason: report.Unrestored, Pod: m.Pod}, since: now}, now)
}

// surveyMembers prepares a decision's orders.
func (s *State) surveyMembers() {
	known, staying, quorum := &s.snapshots, 0, 0
	known.compiledAt, known.hasNotice = "", s.pause != nil && s.pause.cause.Reason == report.Notified
	for _, m := range s.members {
		known.hasNotice = known.hasNotice || m.Notified && m.Seat.Generation > 0
		quorum = max(quorum, s.sizes(m).MinWorkers)
		if m.Notified || m.away || m.Phase == wire.Starting {
			continue
		}
		if staying++; m.Keeping.HasCompiled && known.compiledAt == "" {
			known.compiledAt = m.Keeping.Address
		}
	}
	known.keepsQuorum = staying >= quorum
}

// addSnapshots completes an order. A seat's plan is sent only until the seat has been taken, since it is long.
func (s *State) addSnapshots(order *wire.Order, m *member, now time.Time) {
	if m.Keeping.Machine == "" || wire.Ended(s.ending) {
		return
	}
	known, isSeated := &s.snapshots, order.Seat.Generation > 0
	if isSeated && m.Seat != m.seat {
		order.Snapshots = m.plan
	}
	if !m.Keeping.HasCompiled && m.Seat.Generation == 0 {
		order.CompiledAt = known.compiledAt
	}
	order.Save.LeavesNoQuorum = order.Save.Hold && !known.keepsQuorum
	if !isSeated || m.Notified {
		order.Custody = s.custodyOf(m, now)
	}
}

func (s *State) custodyOf(m *member, now time.Time) wire.Custody {
	isBetweenGenerations := s.current == nil || s.current.phase == Stopping
	switch {
	case !m.Notified && (!s.snapshots.hasNotice || !isBetweenGenerations):
		return ""
	case !m.Notified && s.snapshots.keepsQuorum:
		return wire.WriteLater
	case !m.Notified:
		return wire.Write
	case s.census().CanDoWithout(m.Keeping.Holdings):
		return wire.Relieved
	case s.snapshots.keepsQuorum && now.Sub(m.leftAt) < timing.Handover:
		return wire.Awaited
	default:
		return ""
	}
}
