package coordinator

import (
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
)

const (
	// lookupTime is how long a worker may take to find a new coordinator. Cluster DNS caches an answer for 30 s, and the
	// old coordinator may have to learn from it that it is to end.
	lookupTime = 45 * time.Second
	// reconnectTime is longer, for the members of a generation that is known to exist.
	reconnectTime = time.Minute
)

// learnFrom takes over a generation that an earlier coordinator formed, as its members are heard from. One that turns
// up after this coordinator has formed its own is stopped, whatever its number.
func (s *State) learnFrom(m *member, now time.Time) {
	seat := m.Seat
	s.restartsSpent = max(s.restartsSpent, seat.RestartsSpent)
	s.latest = max(s.latest, seat.Generation, m.OutOf)
	isLatest, hasOwn := seat.Generation > s.known && seat.Generation == s.latest, s.current != nil && !s.current.inherited
	if isLatest && !hasOwn {
		s.current = &generation{
			number: seat.Generation, rankZero: seat.RankZero, ranks: seat.Ranks, members: make([]*member, seat.Workers), formedAt: now,
			started: true, inherited: true,
		}
		s.known, s.pause = seat.Generation, nil
	}
	if g := s.current; g.hasVacant(seat) {
		g.members[seat.Index], m.seat, g.standstillIsKnown = m, seat, false
	}
}

func (g *generation) hasVacant(seat wire.Seat) bool {
	same := g != nil && seat.Generation == g.number && seat.RankZero == g.rankZero && seat.Workers == len(g.members)
	return same && g.members[seat.Index] == nil
}

// gaveUpOnUnheard reports whether the members of an inherited generation that have not been heard from count as lost.
// There is no hurry while the others train.
func (s *State) gaveUpOnUnheard(now time.Time) bool {
	g, patience := s.current, reconnectTime
	if g.culprit != nil || g.stopped() {
		patience = wire.Silence
	}
	return s.everyoneIsHere() || now.Sub(g.formedAt) >= patience
}

// othersMayBeTraining keeps a new coordinator from starting a generation beside one that it has yet to hear of.
func (s *State) othersMayBeTraining(l wire.Launcher, now time.Time) bool {
	switch age := now.Sub(s.bornAt); {
	case s.hasFormedOne:
		return false
	case s.latest > s.known: // even if its members have been replaced, since one on a silent node may still run
		return age < reconnectTime
	default:
		return age < lookupTime && s.unheardSlots() >= l.MinWorkers
	}
}

// unheardSlots counts that of a pod which is leaving, since its replacement may be there already.
func (s *State) unheardSlots() int {
	unheard := s.Workers
	for _, m := range s.bySlot {
		if !m.Notified {
			unheard--
		}
	}
	return unheard
}
