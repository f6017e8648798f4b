package coordinator

import (
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/timing"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
)

// noteSizing goes by the latest generation, and there by rank 0. A size that is kept stays so: a script's later training
// may be the one that needs it.
func (s *State) noteSizing(m *member) {
	said := m.Sizing
	if said.Keeps != "" && (said.Generation > s.keptIn || said.Generation == s.keptIn && said.StartsAgain) {
		s.kept, s.keptIn = report.KeptSize{Workers: said.Workers, Framework: said.Framework, Why: said.Keeps}, said.Generation
	}
	isRankZeros := said.Generation == m.Seat.Generation && m.Seat.Index == 0
	saysMore := said.Generation == s.sizing.Generation && (said.StartsAgain || isRankZeros && !s.sizing.StartsAgain)
	if said.Generation > s.sizing.Generation || saysMore {
		s.sizing = said
	}
}

func (m *member) asksToStartAgain() bool {
	return m.in(wire.Running) && m.Sizing.StartsAgain && m.Sizing.Generation == m.Seat.Generation
}

func (s *State) follows() bool { return s.kept.Workers == 0 && s.sizing.Follows() }

// sizes returns a member's launcher, with its range narrowed to what the training can use.
func (s *State) sizes(m *member) wire.Launcher {
	l := m.Launcher
	switch {
	case s.kept.Workers > 0:
		l.MinWorkers, l.MaxWorkers = s.kept.Workers, s.kept.Workers
	case s.follows():
		l.MaxWorkers = s.worthSeating(min(l.MaxWorkers, s.sizing.MostWorkers), l)
	}
	return l
}

// fullWorld allows for a job with fewer pods than its launcher would take.
func (s *State) fullWorld(l wire.Launcher) int {
	return s.worthSeating(min(l.MaxWorkers, s.Workers), l)
}

// worthSeating leaves out the workers that would not shorten a step.
func (s *State) worthSeating(workers int, l wire.Launcher) int {
	if s.follows() && workers > 0 {
		workers = dividedUp(s.sizing.MicroBatches, s.roundsWith(workers, l)*l.Processes)
	}
	return max(workers, l.MinWorkers)
}

// roundsWith returns how many micro-batches the busiest rank runs in a step.
func (s *State) roundsWith(workers int, l wire.Launcher) int {
	return dividedUp(s.sizing.MicroBatches, workers*l.Processes)
}

func dividedUp(amount, parts int) int { return (amount + parts - 1) / parts }

// growthPays reports whether the faster steps would repay a restart soon, and before the training ends. A task that
// says nothing of its steps always grows.
func (s *State) growthPays(workers int, l wire.Launcher) bool {
	g := s.current
	if !s.follows() {
		return true
	}
	if s.sizing.Generation != g.number || !g.saving.Possible() {
		return false
	}
	share := 1 - float64(s.roundsWith(workers, l))/float64(s.roundsWith(len(g.members), l))
	horizon := min(time.Duration(s.sizing.SecondsLeft)*time.Second, timing.Payback)
	return share*horizon.Seconds() > float64(s.sizing.SecondsToStart)
}
