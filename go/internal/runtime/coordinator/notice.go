package coordinator

import (
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/report"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
)

// joinSaveTime is how long a join waits for a save. What bounds a notice's wait is its pod's grace period.
const joinSaveTime = 10 * time.Minute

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

func (g *generation) saveOrder() wire.Save {
	if g.save == nil {
		return wire.Save{Possible: g.saving.Possible()}
	}
	return wire.Save{Possible: g.saving.Possible(), Hold: true, At: g.save.at}
}

// planChange has the ranks save first, if they can, for a pod that is going or one that is to join. A pod that is going
// ends its own ranks where they cannot.
func (s *State) planChange(now time.Time) {
	g := s.current
	inheritsSave := g.any(func(m *member) bool { return m.in(wire.Running) && m.Saving.Held })
	if inheritsSave || g.any((*member).leaving) && g.saving.Possible() {
		g.save = &save{askedAt: now}
		return
	}
	switch joiner := s.dueJoiner(now); {
	case joiner == nil:
	case g.saving.Possible():
		g.save = &save{askedAt: now, joiner: joiner.Pod}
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
	return now.Sub(g.save.askedAt) >= joinSaveTime && !g.any((*member).succeeded)
}

// MaySave reports whether a notice now would have the ranks save.
func (s *State) MaySave() bool {
	return s.current != nil && !wire.Ended(s.ending) && s.current.saving.Possible()
}

// Saving reports whether the ranks have been asked to save, and have yet to end.
func (s *State) Saving() bool {
	return s.current != nil && !wire.Ended(s.ending) && s.current.save != nil
}
