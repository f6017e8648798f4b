package coordinator

import (
	"maps"
	"slices"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/timing"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
)

// wait is a time in which no rank enters a collective. It is about the rank that is behind, or rank 0 if none is.
type wait struct {
	stalledRank
	how  report.Standstill
	idle bool
	// position is the most collectives that a rank has entered, by group.
	position map[string]uint64
	since    time.Time
	// endedAt is when the rank moved on.
	endedAt time.Time

	stage   stage
	inquiry wire.Inquiry
	// answered is true once the inquiry has had its answers or its time, and named once that was one made aloud.
	answered, named bool
	place, stack    string
}

// stage is how far a wait has come. Each brings an inquiry.
type stage int

const (
	noticed stage = iota + 1
	long
	overdue
)

func (w *wait) lasts() bool { return w != nil && w.endedAt.IsZero() }

// noteWait leaves a wait as it is once a rank has failed, since that makes the others move.
func (s *State) noteWait(now time.Time) {
	g := s.current
	if g.phase != Failing {
		if !g.standstillIsKnown {
			g.standstill, g.standstillIsKnown = g.findWait(now), true
		}
		found := g.standstill
		if g.wait.lasts() && !g.wait.goesOn(found) {
			g.wait.endedAt = now
		}
		if !g.wait.lasts() && found != nil {
			g.wait = found
		}
	}
	if g.wait.lasts() {
		g.inquire(s.stageAt(now), now)
	}
	if g.wait != nil && g.wait.named {
		s.lastWait = g.wait
	}
}

// goesOn is given what the ranks show now. A straggler is one until it moves, whatever the others do meanwhile.
func (w *wait) goesOn(found *wait) bool {
	if w.idle || w.how != report.IsBehind {
		return found != nil && found.how == w.how && found.idle == w.idle && maps.Equal(found.position, w.position)
	}
	return slices.ContainsFunc(w.member.Stalled, func(r wire.StalledRank) bool {
		return r.Rank == w.Rank && maps.Equal(r.Counts, w.Counts) && r.WaitsIn == "" && !r.Returned
	})
}

func (s *State) stageAt(now time.Time) stage {
	g := s.current
	switch waited := now.Sub(g.wait.since); {
	case g.wait.idle && waited >= timing.NoteIdle:
		return long
	case g.wait.idle:
		return noticed
	case g.timedOut(), s.HangTimeout > 0 && waited >= s.HangTimeout:
		return overdue
	case waited >= timing.NameWait:
		return long
	default:
		return noticed
	}
}

// timedOut takes an abort for NCCL's timeout only after a long wait.
func (g *generation) timedOut() bool {
	gaveUp := func(m *member) bool { return m.Failure.TimedOut || m.Failure.Aborted && g.wait.named }
	return g.any(func(m *member) bool { return m.failed() && gaveUp(m) })
}

func (g *generation) inquire(reached stage, now time.Time) {
	w := g.wait
	if reached > w.stage {
		w.stage, w.answered = reached, false
		w.inquiry = wire.Inquiry{AtMilli: now.UnixMilli(), Rank: w.Rank, LogStacks: reached > noticed, Idle: w.idle, How: w.how}
	}
	if answer := w.member.Answer; answer.To == w.inquiry && answer.Place != "" {
		w.place, w.stack = answer.Place, answer.Stack
	}
	hasAnswered := func(m *member) bool { return m.Answer.To == g.inquiryFor(m) || !m.Phase.HasRanks() }
	if w.inquiry.LogStacks && !w.answered {
		w.answered = g.all(hasAnswered) || now.Sub(time.UnixMilli(w.inquiry.AtMilli)) >= timing.Inquiry
		w.named = w.named || w.answered
	}
}

func (g *generation) inquiryFor(m *member) wire.Inquiry {
	if g.wait.lasts() && g.wait.asks(m) {
		return g.wait.inquiry
	}
	return wire.Inquiry{}
}

func (w *wait) asks(m *member) bool {
	holdsStraggler := m == w.member && !w.idle
	return holdsStraggler || w.inquiry.LogStacks
}

// hangs is false once rank 0 holds the result, which a restart would throw away.
func (g *generation) hangs() bool {
	return g.phase != Failing && g.wait.lasts() && g.wait.stage == overdue && g.wait.answered && g.resultAt.IsZero()
}

func (w *wait) straggler() report.Straggler {
	return report.Straggler{Rank: w.Rank, Place: w.place, How: w.how}
}

func (w *wait) cause(reason report.Reason) report.Cause {
	return report.Cause{Reason: reason, Pod: w.member.Pod, Straggler: w.straggler()}
}

// explainsTimeout reports whether the generation failed only because torch gave up on a straggler.
func (g *generation) explainsTimeout() bool {
	w := g.wait
	if w == nil || w.idle || g.culprit.Failure.Blame != wire.Effect {
		return false
	}
	return g.timedOut() && (w.lasts() || g.failedAt.Sub(w.endedAt) < timing.TimeoutTold)
}

// settleHang ends the run if restarts do not get it past one place.
func (s *State) settleHang() {
	g := s.current
	g.wait.noteStraggler()
	if times := s.hangs.count(g.wait.setback(g.stoppedAt)); times >= maxHangs {
		s.ending = g.hungEnding(g.stoppedAt)
		s.ending.Hang.Times = maxHangs
	}
}

func (w *wait) setback(endedAt time.Time) setback {
	return setback{place: w.place, position: w.position, cost: endedAt.Sub(w.since)}
}

func (w *wait) noteStraggler() {
	if w.how == report.IsBehind {
		w.member.straggles++
	}
}

func (g *generation) hungEnding(at time.Time) report.Ending {
	w := g.wait
	return report.Ending{
		Failed: true, Generation: g.number, Pod: w.member.Pod, At: at, Traceback: w.stack,
		Hang: report.Hang{Straggler: w.straggler(), Waited: at.Sub(w.since)},
	}
}

func (w *wait) report() *report.Wait {
	if w == nil {
		return nil
	}
	return &report.Wait{Straggler: w.straggler(), Pod: w.member.Pod, Idle: w.idle, Since: w.since, Until: w.endedAt}
}
