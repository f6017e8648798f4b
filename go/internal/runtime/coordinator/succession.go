package coordinator

import (
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/timing"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
)

// learnFrom takes over a generation that an earlier coordinator formed, as its members are heard from. One that turns
// up after this coordinator has formed its own is stopped, whatever its number.
func (s *State) learnFrom(m *member, now time.Time) {
	seat := m.Seat
	s.restartsSpent, s.errors = max(s.restartsSpent, seat.RestartsSpent), max(s.errors, seat.Errors)
	s.latest = max(s.latest, seat.Generation, m.DoneWith)
	isLatest, hasOwn := seat.Generation > s.known && seat.Generation == s.latest, s.current != nil && !s.current.inherited
	if isLatest && !hasOwn {
		s.current = &generation{
			number: seat.Generation, rankZero: seat.RankZero, ranks: seat.Ranks, members: make([]*member, seat.Workers), formedAt: now,
			phase: Training, started: true, inherited: true,
		}
		s.known, s.pause, s.origin = seat.Generation, nil, seat.Origin()
	}
	if g := s.current; g.hasVacant(seat) {
		g.members[seat.Index], m.seat, g.standstillIsKnown = m, seat, false
		m.brokeAt = now // its last connection may have broken before that coordinator was lost
	}
}

func (g *generation) hasVacant(seat wire.Seat) bool {
	same := g != nil && seat.Generation == g.number && seat.RankZero == g.rankZero && seat.Workers == len(g.members)
	return same && g.members[seat.Index] == nil
}

// gaveUpOnUnheard reports whether the members of an inherited generation that have not been heard from count as lost.
// There is no hurry while the others train.
func (s *State) gaveUpOnUnheard(now time.Time) bool {
	g, patience := s.current, timing.Reconnect
	if g.phase == Failing || g.phase == Stopping {
		patience = timing.Silence
	}
	return s.everyoneIsHere() || now.Sub(g.formedAt) >= patience
}

// othersMayBeTraining keeps a new coordinator from starting a generation beside one that it has yet to hear of.
func (s *State) othersMayBeTraining(l wire.Launcher, now time.Time) bool {
	switch age := now.Sub(s.bornAt); {
	case s.hasFormedOne:
		return false
	case s.latest > s.known: // even if its members have been replaced, since one on a silent node may still run
		return age < timing.Reconnect
	default:
		return age < timing.Lookup && s.unheardSlots() >= l.MinWorkers
	}
}

// unheardSlots counts that of a pod which is leaving, since its replacement may be there already. While nobody knows of a
// generation, it also counts a replacement's, since the pod before it may be using its grace period to train and save.
func (s *State) unheardSlots() int {
	unheard := s.Workers
	for _, m := range s.bySlot {
		if !m.Notified && (s.latest > 0 || !m.Pod.MayHavePredecessor()) {
			unheard--
		}
	}
	return unheard
}
