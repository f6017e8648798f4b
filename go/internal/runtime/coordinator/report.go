package coordinator

import (
	"cmp"
	"slices"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/report"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
)

// Report returns the state of the run, as the plugin reads it.
func (s *State) Report() report.Report {
	r := report.Report{Generations: s.history, Silent: slices.Clone(s.silent), Alone: len(s.members) == 0, Kept: s.kept}
	if g := s.current; g != nil && g.started && !g.stopped() {
		r.Training, r.Workers, r.Wait = true, len(g.members), s.lastWait.report()
	}
	var firstReadyAt time.Time
	for _, m := range s.members {
		if m.Phase == wire.Detached {
			r.Detached = cmp.Or(r.Detached, m.Why)
			continue
		}
		if !m.stuckSince.IsZero() {
			r.Silent = keepLast(r.Silent, report.Silence{Pod: m.Pod, Since: m.stuckSince}, maxSilent)
		}
		r.Cold, r.Inexact = cmp.Or(r.Cold, m.Why), cmp.Or(r.Inexact, m.Inexact)
		if m.Phase == wire.Ready && !m.Notified && !s.current.seats(m) {
			r.Standby, firstReadyAt = r.Standby+1, cmp.Or(firstReadyAt, m.readyAt)
		}
	}
	if s.latest > 0 || r.Standby > 0 {
		r.Detached = "" // that was a step which came before the training
	}
	switch {
	case wire.Ended(s.ending):
		r.Ending = new(s.ending)
	case s.pause != nil:
		r.WaitingSince = s.pause.stoppedAt
	case !r.Training:
		r.WaitingSince = firstReadyAt
	}
	return r
}

func (g *generation) report(startedAt time.Time) report.Generation {
	var pods []string
	for _, m := range g.members {
		pods = append(pods, m.Pod.Name)
	}
	return report.Generation{Number: g.number, Workers: len(pods), Ranks: g.ranks, StartedAt: startedAt, Slots: report.SlotsOf(pods), RankZero: pods[0]}
}
