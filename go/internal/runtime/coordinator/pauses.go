package coordinator

import (
	"cmp"
	"slices"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/timing"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/restart"
)

// These keep a report short.
const (
	maxSpares    = 2
	maxWithTexts = 3
)

// steps are a generation's, on the coordinator's clock. A time that is not known is zero.
type steps struct {
	wire.Steps
	began, ready, first, last time.Time
	steady, moved             time.Time
	// endedAt is when its ranks had all ended.
	endedAt time.Time
}

// lastSign goes by the collectives where those have gone on long after the last step that was seen.
func (s steps) lastSign() time.Time {
	if s.Count > 0 && s.moved.Sub(s.last) < max(timing.StepsUnseen, 2*s.usualStep()) {
		return s.last
	}
	return s.moved
}

// usualStep returns 0 unless there have been several.
func (s steps) usualStep() time.Duration {
	return s.last.Sub(s.first) / time.Duration(max(s.Count-1, 1))
}

func seconds(count float64) time.Duration { return time.Duration(count * float64(time.Second)) }

func (g *generation) noteProgress(p wire.Progress, now time.Time) {
	if p.Generation != g.number {
		return
	}
	at := func(then float64) time.Time {
		if then == 0 {
			return time.Time{}
		}
		return now.Add(seconds(then - p.SentAt))
	}
	g.saveError = cmp.Or(g.saveError, p.SaveError)
	g.steps.steady, g.steps.moved = cmp.Or(g.steps.steady, at(p.SteadyAt)), latest(g.steps.moved, at(p.MovedAt))
	if known := &g.steps; p.Count > known.Count {
		known.Steps, known.began, known.ready, known.first, known.last = p.Steps, at(p.BeganAt), at(p.ReadyAt), at(p.FirstAt), at(p.LastAt)
	}
}

// resumeAfter returns zero until the generation has taken a step. `before` are those of the last one that had.
func (g *generation) resumeAfter(before steps) report.Resume {
	own, from := g.steps, cmp.Or(before.lastSign(), g.formedAt)
	r := report.Resume{StoppedAfter: before.Last, FirstStep: own.First, From: own.From, FirstStepAt: own.first}
	switch {
	case own.Count > 0 && !own.ready.IsZero():
		r.By = report.ByAdapter
	case own.Count > 0:
		r.By, own.ready = report.ByOptimizer, own.first.Add(-before.usualStep())
	case before.Count == 0 && !before.moved.IsZero() && !own.steady.IsZero():
		r.By, r.FirstStepAt, own.ready = report.ByCollectives, own.steady, own.steady
	default:
		return report.Resume{}
	}
	until := func(mark time.Time) time.Duration {
		part := min(max(mark.Sub(from), 0), max(r.FirstStepAt.Sub(from), 0)).Round(time.Millisecond)
		from = from.Add(part)
		return part
	}
	r.Pause = report.Parts{
		Stopping: until(before.endedAt), Waiting: until(g.formedAt), Starting: until(cmp.Or(own.began, g.startedAt)),
		SetUp: until(own.ready.Add(-seconds(own.Restoring))), Restoring: until(own.ready), FirstStep: until(r.FirstStepAt),
	}
	if redone, known := r.StepsRedone(); known {
		r.Redone = (time.Duration(redone) * before.usualStep()).Round(time.Millisecond)
	}
	r.FirstStepAt = r.FirstStepAt.Round(time.Millisecond)
	return r
}

// chronicle keeps the current generation's entry up to date. Its last step is noted seldom while it trains, since each
// change of the report wakes the plugin.
func (s *State) chronicle(isOver bool, now time.Time) {
	g, last := s.current, len(s.history)-1
	if last < 0 || !s.history[last].StartedAt.Equal(g.startedAt) {
		return
	}
	s.history = slices.Clone(s.history)
	entry := &s.history[last]
	if !entry.Resume.IsKnown() && (entry.AwaitsStep || entry.Cause.Reason == "") {
		entry.Resume = g.resumeAfter(s.stepsBefore)
	}
	if isOver || g.steps.last.Sub(cmp.Or(entry.LastStepAt, g.startedAt)) >= timing.StepReport {
		entry.LastStep, entry.LastStepAt = g.steps.Last, g.steps.last.Round(time.Millisecond)
	}
	if g.phase == Training && len(entry.Spares) < min(maxSpares, len(s.members)-len(g.members)) {
		entry.Spares = s.withSpares(entry.Spares, now)
	}
	if s.news == "" && entry.Cause.Reason != "" && (entry.Resume.IsKnown() || !entry.AwaitsStep) {
		s.news = restart.Resumption(*entry)
	}
}

func (s *State) withSpares(known []report.Spare, now time.Time) []report.Spare {
	steady, _ := s.available(now)
	for _, m := range steady {
		isKnown := slices.ContainsFunc(known, func(spare report.Spare) bool { return spare.Slot == m.Pod.Slot() })
		if !isKnown && len(known) < maxSpares {
			known = append(slices.Clone(known), report.Spare{Slot: m.Pod.Slot(), Since: now.Truncate(time.Second)})
		}
	}
	return known
}

// closeChronicle adds to the pause's cause what is known once all ranks have ended.
func (s *State) closeChronicle(now time.Time) {
	g, cause := s.current, &s.pause.cause
	s.chronicle(true, now)
	if hasStepped := g.steps.Count > 0 || s.stepsBefore.Count == 0 && !g.steps.steady.IsZero(); hasStepped {
		s.stepsBefore = g.steps
		s.stepsBefore.endedAt = now
	}
	if lost := g.first(func(m *member) bool { return m.Pod == cause.Pod }); lost != nil && cause.IsLoss() {
		cause.LastLines = lost.Progress.LastLines
	}
	if g.save.wasAsked() && !cause.Saved {
		cause.SaveError = cmp.Or(g.saveError, "it had not ended when the ranks had to stop")
	}
}

// withEntry drops the long texts of older generations.
func withEntry(history []report.Generation, started report.Generation) []report.Generation {
	history = keepLast(history, started, maxGenerations)
	if older := len(history) - 1 - maxWithTexts; older >= 0 {
		history[older].Cause.LastLines, history[older].Cause.SaveError = "", ""
	}
	return history
}
