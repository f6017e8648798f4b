package coordinator

import (
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
)

// Phase is where the run stands. docs/architecture.md has the diagram.
type Phase string

// The phases. All but the first and the last are those of a generation.
const (
	// Gathering waits for enough workers to form a generation.
	Gathering Phase = "gathering"
	// Training has given out the seats, in which ranks start and then run.
	Training Phase = "training"
	// Saving has the ranks save at one step, before a pod goes or one joins.
	Saving Phase = "saving"
	// Failing has seen a rank fail, and leaves the others a while to show the cause.
	Failing Phase = "failing"
	// Stopping waits until each member has gone, or has answered that its ranks have ended.
	Stopping Phase = "stopping"
	// Ended has a result, or a failure with no restart left.
	Ended Phase = "ended"
)

// Phase returns the run's.
func (s *State) Phase() Phase {
	switch {
	case wire.Ended(s.ending):
		return Ended
	case s.current == nil:
		return Gathering
	default:
		return s.current.phase
	}
}

// advance may take the run from one generation to the next in one go.
func (s *State) advance(now time.Time) {
	if s.Phase().hasSeats() {
		s.observe(now)
		s.endIfDue(now)
		s.chronicle(s.Phase() == Ended, now)
	}
	switch s.Phase() {
	case Training:
		s.planChange(now)
	case Saving:
		s.watchSave(now)
	case Failing:
		s.awaitCause(now)
	}
	if s.Phase() == Stopping {
		s.conclude(now)
	}
	if s.Phase() == Gathering {
		s.form(now)
	}
	if s.Phase() == Gathering && s.latest == 0 {
		s.endLoneLaunches(now)
	}
}

func (p Phase) hasSeats() bool { return p == Training || p == Saving || p == Failing }

// observe takes in what the members' statuses say of their generation. A rank's failure makes that Failing.
func (s *State) observe(now time.Time) {
	g := s.current
	s.noteStart(now)
	g.noteFailures(now)
	if g.culprit != nil {
		g.phase = Failing
	}
	g.noteResult(now)
	g.noteSaving()
	s.noteWait(now)
}

// endIfDue has what ends a generation, whether its ranks train, save or fail.
func (s *State) endIfDue(now time.Time) {
	g := s.current
	switch loss := s.loss((*member).hasLeft, now); {
	case loss != nil:
		s.stop(*loss, now)
	case g.all((*member).succeeded), g.resultIsOverdue(now):
		s.ending = report.Ending{Generation: g.number, Pod: g.members[0].Pod, At: now}
	case g.any((*member).wasStopped):
		s.stop(pause{cause: report.Cause{Reason: report.Vanished}, since: now}, now)
	case g.any((*member).failedToRestore):
		s.giveUpSnapshot(g.first((*member).failedToRestore), now)
	case g.any((*member).asksToStartAgain):
		s.stop(pause{cause: report.Cause{Reason: report.Resized}, since: now}, now)
	case g.hangs():
		s.stop(pause{cause: g.wait.cause(report.Hung), since: g.wait.since}, now)
	}
}
