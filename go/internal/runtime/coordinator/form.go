package coordinator

import (
	"cmp"
	"slices"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/timing"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
)

type flap struct {
	nextHoldBack time.Duration
	heldUntil    time.Time
}

func (s *State) noteFlap(m *member, now time.Time) {
	switch f := s.flaps[m.Pod.Slot()]; {
	case m.seat.Generation == 0: // it never cost anyone a restart
	case now.Sub(m.readyAt) > timing.Flap+f.nextHoldBack:
		delete(s.flaps, m.Pod.Slot())
	default:
		s.flaps[m.Pod.Slot()] = flap{heldUntil: now.Add(f.nextHoldBack), nextHoldBack: min(max(2*f.nextHoldBack, timing.MinHoldBack), timing.MaxHoldBack)}
	}
}

// available returns the members that could take a seat: those that are steady, and those that are held back.
func (s *State) available(now time.Time) (steady, heldBack []*member) {
	for _, m := range s.members {
		switch {
		case m.Phase != wire.Ready || m.Notified || m.away || s.current.seats(m) || s.isBroken(m):
		case now.Before(s.flaps[m.Pod.Slot()].heldUntil):
			heldBack = append(heldBack, m)
		default:
			steady = append(steady, m)
		}
	}
	return steady, heldBack
}

// gathered reports whether it is no use waiting for more than these members, which are not none.
func (s *State) gathered(arrived []*member, now time.Time) bool {
	byArrival := func(a, b *member) int { return a.readyAt.Compare(b.readyAt) }
	first, last := slices.MinFunc(arrived, byArrival), slices.MaxFunc(arrived, byArrival)
	moreAreComing := now.Sub(last.readyAt) < timing.Gather || slices.ContainsFunc(s.members, func(m *member) bool { return m.Phase == wire.Starting })
	return !moreAreComing || now.Sub(first.readyAt) >= timing.MaxGather
}

// dueJoiner returns a member for which the current generation should make room, or nil. One that is coming to its end
// is left to finish.
func (s *State) dueJoiner(now time.Time) *member {
	g := s.current
	undisturbed := func(m *member) bool { return m.in(wire.Running) && !m.Notified }
	if !g.all(undisturbed) {
		return nil
	}
	launcher := s.sizes(g.members[0])
	room := s.fullWorld(launcher) - len(g.members)
	if room <= 0 || s.othersMayBeTraining(g.members[0].Launcher, now) {
		return nil
	}
	joiners, _ := s.available(now)
	if len(joiners) == 0 || len(joiners) < room && !s.gathered(joiners, now) {
		return nil
	}
	if !s.growthPays(len(g.members)+min(len(joiners), room), launcher) {
		return nil
	}
	return joiners[0]
}

// form starts a generation if it can. After a stop that is at once, with whoever is ready.
func (s *State) form(now time.Time) {
	steady, heldBack := s.available(now)
	slices.SortFunc(steady, longestServingFirst)
	ready := slices.Concat(steady, heldBack)
	if len(ready) == 0 {
		return
	}
	launcher := s.sizes(ready[0])
	if len(ready) < launcher.MinWorkers || s.othersMayBeTraining(launcher, now) {
		return
	}
	size := s.worthSeating(min(len(steady), launcher.MaxWorkers), launcher)
	moreMayCome := s.latest == 0 && !s.gathered(ready, now) || slices.ContainsFunc(s.members, (*member).isReadyButAway)
	if size < s.fullWorld(launcher) && moreMayCome {
		return
	}
	s.seat(inSeatOrder(ready[:size], s.latest), now)
}

func (m *member) isReadyButAway() bool { return m.away && m.Phase == wire.Ready }

// longestServingFirst puts survivors before spares, and worker-2 before worker-10. A repeated straggler comes last.
func longestServingFirst(a, b *member) int {
	return cmp.Or(cmp.Compare(max(a.straggles, 1), max(b.straggles, 1)), cmp.Compare(b.Seat.Generation, a.Seat.Generation),
		cmp.Compare(len(a.Pod.Slot()), len(b.Pod.Slot())), cmp.Compare(a.Pod.Slot(), b.Pod.Slot()))
}

// inSeatOrder gives the survivors of a generation the seats that they had, where those still exist.
func inSeatOrder(chosen []*member, generation int) []*member {
	seated := make([]*member, len(chosen))
	var others []*member
	for _, m := range chosen {
		if i := m.Seat.Index; generation > 0 && m.Seat.Generation == generation && i < len(seated) && seated[i] == nil {
			seated[i] = m
		} else {
			others = append(others, m)
		}
	}
	for i := range seated {
		if seated[i] == nil {
			seated[i], others = others[0], others[1:]
		}
	}
	return seated
}

func (s *State) seat(members []*member, now time.Time) {
	s.latest++
	g := &generation{number: s.latest, phase: Training, rankZero: members[0].Address, members: members, formedAt: now}
	g.afterPlatform = s.pause != nil && s.pause.cause.Reason != report.Raised && s.pause.cause.Reason != report.Straggled
	for i, m := range members {
		m.seat = wire.Seat{Generation: g.number, Index: i, Workers: len(members), FirstRank: g.ranks, RankZero: g.rankZero, RestartsSpent: s.restartsSpent, Errors: s.errors}
		g.ranks += m.Launcher.Processes
	}
	for _, m := range members {
		m.seat.Ranks, m.seat.Batches = g.ranks, s.sizing.Batches
	}
	s.current, s.known, s.hasFormedOne, s.origin = g, g.number, true, members[0].seat.Origin()
	s.planSnapshots(members)
}
