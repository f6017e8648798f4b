package coordinator

import (
	"cmp"
	"slices"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/timing"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
)

// Report returns the state of the run, as the plugin reads it.
func (s *State) Report() report.Report {
	r, silent := report.Report{Generations: s.history, Alone: s.isAlone(), Kept: s.kept}, s.silent.clone()
	if g := s.current; g != nil && g.started && g.phase != Stopping && !r.Alone && !g.any(func(m *member) bool { return m.missed }) {
		r.Training, r.Workers, r.Wait = true, len(g.members), s.lastWait.report()
	}
	var firstReadyAt time.Time
	for _, m := range s.members {
		if m.Phase == wire.Detached {
			r.Detached = cmp.Or(r.Detached, m.Why)
			continue
		}
		if !m.stuckSince.IsZero() {
			silent.add(report.Silence{Pod: m.Pod, Since: m.stuckSince})
		}
		r.Cold, r.Inexact = cmp.Or(r.Cold, m.Why), cmp.Or(r.Inexact, m.Inexact)
		if m.Phase == wire.Ready && !m.Notified && !s.current.seats(m) && !m.missed && !r.Alone {
			r.Standby, firstReadyAt = r.Standby+1, cmp.Or(firstReadyAt, m.readyAt)
		}
	}
	r.Silent, r.AlsoSilent = silent.report(s.bySlot)
	if s.latest > 0 || r.Standby > 0 {
		r.Detached = "" // that was a step which came before the training
	}
	switch {
	case wire.Ended(s.ending):
		r.Ending = new(s.ending)
	case s.pause != nil:
		r.WaitingSince = s.pause.stoppedAt
	case !r.Training && s.current != nil && s.current.started: // its members are out of touch
		r.WaitingSince = s.current.lastHeardAt()
	case !r.Training:
		r.WaitingSince = firstReadyAt
	}
	return r
}

func (g *generation) lastHeardAt() (at time.Time) {
	for _, m := range g.members {
		if m != nil && m.missed {
			at = latest(at, m.heardAt)
		}
	}
	return at
}

// isAlone gives the members their time to come back, so that a reset of all connections is no news.
func (s *State) isAlone() bool {
	return !slices.ContainsFunc(s.members, func(m *member) bool {
		return !m.missed && s.decidedAt.Sub(latest(m.heardAt, s.stoodStillUntil)) < timing.Silence
	})
}

func (g *generation) report(startedAt time.Time) report.Generation {
	var pods []string
	for _, m := range g.members {
		pods = append(pods, m.Pod.Name)
	}
	return report.Generation{Number: g.number, Workers: len(pods), Ranks: g.ranks, StartedAt: startedAt, Slots: report.SlotsOf(pods), RankZero: pods[0]}
}
