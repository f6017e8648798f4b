package coordinator

import (
	"cmp"
	"slices"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/timing"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
)

// generation is one start of all ranks.
type generation struct {
	number   int
	phase    Phase
	rankZero wire.Address
	ranks    int
	// members are by index, and stay when they have gone. In an inherited generation, those yet to be heard of are nil.
	members  []*member
	formedAt time.Time
	started  bool
	// startedAt is zero in an inherited one.
	startedAt time.Time
	steps     steps
	saveError string
	// inherited is true if an earlier coordinator formed it.
	inherited bool
	// resultAt is when rank 0's pod was first seen to hold its result.
	resultAt time.Time
	// someReturned stays true once all ranks of a pod have.
	someReturned bool
	// afterPlatform is true if it follows a generation that a loss or a join ended.
	afterPlatform bool

	// saving is how its ranks stand towards a save. save is zero, and wait nil, until there is one.
	saving wire.Saving
	save   save
	wait   *wait
	// standstill is what findWait last returned. That reads every rank, so it is asked only after a change.
	standstill        *wait
	standstillIsKnown bool

	// culprit has the most telling of the failures, the first of which came at failedAt.
	culprit    *member
	failedAt   time.Time
	stoppedFor report.Cause
	stoppedAt  time.Time
}

func (g *generation) seats(m *member) bool {
	return g != nil && m.seat.Generation == g.number && m.seat.RankZero == g.rankZero
}

func (g *generation) hasOvertaken(m *member, now time.Time) bool {
	return g != nil && g.number > m.Seat.Generation && m.Phase.HasRanks() && now.Sub(g.formedAt) >= timing.Overtake
}

// first returns nil if no member matches.
func (g *generation) first(matches func(*member) bool) *member {
	if i := slices.IndexFunc(g.members, func(m *member) bool { return m != nil && matches(m) }); i >= 0 {
		return g.members[i]
	}
	return nil
}

func (g *generation) any(matches func(*member) bool) bool { return g.first(matches) != nil }

func (g *generation) all(matches func(*member) bool) bool {
	return !slices.ContainsFunc(g.members, func(m *member) bool { return m == nil || !matches(m) })
}

// in reports whether a member has taken its seat, and is in a phase there.
func (m *member) in(phases ...wire.Phase) bool {
	return slices.Contains(phases, m.Phase) && m.Seat == m.seat
}

func (m *member) succeeded() bool { return m.in(wire.Succeeded) }

func (m *member) hasStarted() bool { return m.in(wire.Running, wire.Succeeded, wire.Ready) }

func (m *member) hasNoRanks() bool { return m.in(wire.Succeeded, wire.Ready) }

func (m *member) failed() bool { return m.in(wire.Ready) && m.Failure.Blame != wire.NoFailure }

func (m *member) timeToStop() time.Duration {
	if m.FinishingSave {
		return timing.Save + timing.Kill
	}
	return timing.Stop + timing.Kill
}

// wasStopped is true where an earlier coordinator stopped the ranks.
func (m *member) wasStopped() bool { return m.in(wire.Ready) && !m.failed() }

// leaving is false for a worker whose ranks have returned, unless it holds the result.
func (m *member) leaving() bool {
	done := m.succeeded() && m.seat.Index != 0
	lostLauncher := m.Phase == wire.Starting
	return (m.gone != "" || m.Notified || lostLauncher) && !done
}

// hasLeft waits for the ranks of a notified pod, which may be saving and need their peers for it.
func (m *member) hasLeft() bool {
	return m.leaving() && (m.gone != "" || !m.Phase.HasRanks())
}

func (m *member) cause() report.Cause {
	if m.Notified {
		return report.Cause{Reason: report.Notified, Pod: m.Pod}
	}
	return report.Cause{Reason: cmp.Or(m.gone, report.Vanished), Pod: m.Pod}
}

// loss returns the first member that matches as a pause, or nil.
func (s *State) loss(matches func(*member) bool, now time.Time) *pause {
	g := s.current
	switch m := g.first(matches); {
	case m == nil && slices.Contains(g.members, nil) && s.gaveUpOnUnheard(now):
		return &pause{cause: report.Cause{Reason: report.Vanished}, since: g.formedAt}
	case m == nil:
		return nil
	case m.gone == report.FellSilent:
		return &pause{cause: m.cause(), since: m.heardAt}
	case m.away:
		return &pause{cause: m.cause(), since: m.brokeAt}
	default:
		return &pause{cause: m.cause(), since: now}
	}
}

func (s *State) noteStart(now time.Time) {
	g := s.current
	if g.started || !g.all((*member).hasStarted) {
		return
	}
	started := g.report(now)
	if s.pause != nil {
		started.Cause, started.Pause = s.pause.cause, now.Sub(s.pause.since)
		started.AwaitsStep = !s.stepsBefore.lastSign().IsZero()
	}
	g.started, g.startedAt, s.pause, s.history, s.news = true, now, nil, withEntry(s.history, started), ""
}

func (g *generation) noteResult(now time.Time) {
	g.someReturned = g.someReturned || g.any((*member).succeeded)
	if first := g.members[0]; first != nil && first.succeeded() {
		g.resultAt = cmp.Or(g.resultAt, now)
	}
}

func (g *generation) resultIsOverdue(now time.Time) bool {
	return !g.resultAt.IsZero() && now.Sub(g.resultAt) >= timing.ExitBarrier && g.phase != Failing
}

// stop adds to a pause that has not ended.
func (s *State) stop(p pause, now time.Time) {
	s.current.phase, s.current.stoppedFor, s.current.stoppedAt = Stopping, p.cause, now
	if s.pause == nil {
		p.stoppedAt, s.pause = now, &p
	}
}

// conclude ends Stopping. Its roll call also tells a task's own error from the effect of a loss, with no timer to wait for.
func (s *State) conclude(now time.Time) {
	g := s.current
	g.noteFailures(now)
	mayStillTrain := func(m *member) bool { return m.gone == "" && (m.DoneWith < g.number || m.Phase.HasRanks()) }
	awaitsUnheard := slices.Contains(g.members, nil) && !s.gaveUpOnUnheard(now)
	waited := now.Sub(latest(g.stoppedAt, s.outOfTouchUntil))
	if awaitsUnheard || g.any(func(m *member) bool { return mayStillTrain(m) && waited < m.timeToStop() }) {
		return
	}
	for _, m := range g.members {
		if m != nil && mayStillTrain(m) {
			m.stuckSince = g.stoppedAt
		}
	}
	if g.any(func(m *member) bool { return m.SavedIn == g.number }) {
		s.pause.cause.Saved = true
	}
	s.closeChronicle(now)
	s.hangs.addGeneration(g.timeTrained())
	s.breaks.addGeneration(g.timeTrained())
	switch g.stoppedFor.Reason {
	case report.Raised:
		s.settleFailure(now)
	case report.Hung:
		s.settleHang()
	}
	s.current, s.lastWait = nil, nil
}

// timeTrained leaves out a wait from which the ranks never came back.
func (g *generation) timeTrained() time.Duration {
	if reason := g.stoppedFor.Reason; reason == report.Hung || reason == report.Raised && g.explainsTimeout() {
		return g.wait.since.Sub(g.formedAt)
	}
	return g.stoppedAt.Sub(g.formedAt)
}
