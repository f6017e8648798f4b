package coordinator

import (
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/timing"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
)

// save is a generation's last act before a planned change.
type save struct {
	askedAt time.Time
	// joiner is empty unless the save is for a join.
	joiner report.Pod
	// at is the boundary, once all ranks have said which they have passed.
	at int
}

func (g *generation) noteSaving() {
	var pods []wire.Saving
	for _, m := range g.members {
		if m != nil && m.in(wire.Running) {
			pods = append(pods, m.Saving)
		}
	}
	g.saving = wire.Together(pods)
}

// wasAsked stays true in the phases after Saving.
func (s save) wasAsked() bool { return !s.askedAt.IsZero() }

func (g *generation) saveOrder() wire.Save {
	return wire.Save{Possible: g.saving.Possible(), Hold: g.save.wasAsked(), At: g.save.at}
}

// planChange has the ranks save first, if they can, for a pod that is going or one that is to join. A pod that is going
// ends its own ranks where they cannot.
func (s *State) planChange(now time.Time) {
	g := s.current
	inheritsSave := g.any(func(m *member) bool { return m.in(wire.Running) && m.Saving.Held })
	if inheritsSave || g.any((*member).leaving) && g.saving.Possible() {
		g.phase, g.save = Saving, save{askedAt: now}
		return
	}
	switch joiner := s.dueJoiner(now); {
	case joiner == nil:
	case g.saving.Possible():
		g.phase, g.save = Saving, save{askedAt: now, joiner: joiner.Pod}
	default:
		s.stop(pause{cause: report.Cause{Reason: report.Joined, Pod: joiner.Pod}, since: now}, now)
	}
}

func (s *State) watchSave(now time.Time) {
	g := s.current
	if !g.all((*member).hasStarted) {
		return
	}
	if g.save.at == 0 && g.saving.Held {
		g.save.at = g.saving.Passed + 1
	}
	switch notice := s.loss((*member).leaving, now); {
	case notice != nil && g.saving.Saved:
		notice.cause.Saved = true
		s.stop(*notice, now)
	case notice != nil:
	case g.saving.Saved, g.saving.Failed, g.saveIsOverdue(now):
		s.stop(pause{cause: report.Cause{Reason: report.Joined, Pod: g.save.joiner, Saved: g.saving.Saved}, since: now}, now)
	}
}

// saveIsOverdue is false for a run that is about to finish, and so has no boundary left to save at.
func (g *generation) saveIsOverdue(now time.Time) bool {
	return now.Sub(g.save.askedAt) >= timing.Save && !g.any((*member).succeeded)
}

// IsNeeded reports whether a coordinator that is told to end should stay, for a save that is under way or may come.
func (s *State) IsNeeded(sinceToldToEnd time.Duration) bool {
	g := s.current
	if g == nil || wire.Ended(s.ending) || s.isAlone() {
		return false
	}
	return g.save.wasAsked() || g.saving.Possible() && sinceToldToEnd < timing.SharedNotice
}
