package supervisor

import (
	"slices"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/timing"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/worker"
)

// stop is the end of a generation's processes.
type stop struct {
	worker.Patience
	stage   stopStage
	beganAt time.Time
	writes  writeWatch
	// terminated are the ranks without a shim that have got SIGTERM.
	terminated map[int]bool
	// ends are how the ranks ended, and killedAt when their orphans were first killed.
	ends     []worker.RankEnd
	killedAt time.Time
}

type stopStage int

const (
	// afterFailure keeps torch from ending the other ranks while one of them saves.
	afterFailure stopStage = iota
	// endingRanks has told them to end themselves.
	endingRanks
	endingOrphans
)

func newStop(stage stopStage, now time.Time) *stop {
	return &stop{Patience: worker.NewPatience(now), stage: stage, beganAt: now, terminated: map[int]bool{}}
}

func (p *stop) due() <-chan time.Time {
	if p == nil {
		return nil
	}
	return time.After(timing.StopPoll)
}

func (s *supervisor) holdCollection(now time.Time) {
	if s.stop == nil {
		s.stop = newStop(afterFailure, now)
	}
}

func (s *supervisor) stopRanks(now time.Time) {
	if s.stop != nil && s.stop.stage == endingOrphans {
		return
	}
	s.launcher.tell(command{Do: expectEnd})
	if s.stop = newStop(endingRanks, now); s.Order.Overtaken {
		killTrees(s.processes())
	}
	s.pursueStop(now)
}

func (s *supervisor) stopOrderFor(r *heardRank) stopOrder {
	if s.stop == nil || s.stop.stage != endingRanks {
		return stopOrder{}
	}
	order := stopOrder{PID: r.PID, Gently: s.StopsGently()}
	if i := r.Rank - s.Seat.FirstRank; i >= 0 && i < len(s.ranks) {
		order.PID = s.ranks[i].PID
	}
	return order
}

// processes returns the ranks and their orphans.
func (s *supervisor) processes() []int { return append(s.rankPIDs(), s.orphans()...) }

func (s *supervisor) pursueStop(now time.Time) {
	p := s.stop
	if p == nil {
		return
	}
	if now.Sub(p.writes.at) >= timing.WriteSample {
		s.askRanks(now)
		if p.writes.sample(s.processes(), now) {
			p.SeeWriting(now)
		}
	}
	if p.stage != endingOrphans && s.heard.any(func(r *heardRank) bool { return r.Writing }) {
		p.SeeWriting(now)
	}
	s.FinishingSave = p.HasSeenWriting()
	switch p.stage {
	case afterFailure:
		s.collectOnceSaved(now)
	case endingRanks:
		s.endRanks(now)
	case endingOrphans:
		s.endOrphans(now)
	}
}

// collectOnceSaved kills orphans, since one that holds a rank's pipe keeps torch from seeing that rank's end.
func (s *supervisor) collectOnceSaved(now time.Time) {
	owesAnswer := func(r *heardRank) bool { return !r.askedAt.IsZero() && !r.isBusy(now) }
	mayHaveTheCause := func(r *heardRank) bool { return r.Raising && now.Sub(s.stop.beganAt) < timing.Raise }
	if s.stop.WritesGoOn(timing.Lull, now) || s.heard.any(owesAnswer) || s.heard.any(mayHaveTheCause) {
		return
	}
	killTrees(s.orphans())
	s.launcher.tell(command{Do: collect})
	s.stop, s.FinishingSave = nil, false
}

func (s *supervisor) endRanks(now time.Time) {
	p, pids := s.stop, s.rankPIDs()
	allAreExiting := !slices.ContainsFunc(pids, func(pid int) bool { return !s.exiting[pid] })
	if !p.Lasts(s.QuietTime(allAreExiting), now) || s.Order.Overtaken && now.Sub(p.beganAt) >= timing.Stop {
		killTrees(pids)
		return
	}
	if !s.StopsGently() || p.WritesGoOn(timing.Lull, now) {
		return
	}
	for _, pid := range pids {
		hasShim := s.exiting[pid] || s.heard.any(func(r *heardRank) bool { return s.stopOrderFor(r).PID == pid })
		if !hasShim && !p.terminated[pid] {
			p.terminated[pid] = true
			terminate(pid)
		}
	}
}

// onRanksEnded leaves alone what ranks that have succeeded have left running, such as an upload.
func (s *supervisor) onRanksEnded(exitCodes []int, now time.Time) {
	ends := s.rankEnds(exitCodes)
	s.ranks = nil
	if s.stop == nil && !slices.ContainsFunc(exitCodes, func(code int) bool { return code != 0 }) {
		s.finishGeneration(ends)
		return
	}
	orphans := newStop(endingOrphans, now)
	if s.stop != nil && s.stop.HasSeenWriting() {
		orphans.Patience = s.stop.Patience
	}
	s.stop, orphans.ends = orphans, ends
}

// endOrphans needs two samples to see whether they write.
func (s *supervisor) endOrphans(now time.Time) {
	p, orphans := s.stop, s.orphans()
	switch {
	case len(orphans) == 0, !p.killedAt.IsZero() && now.Sub(p.killedAt) >= timing.Vanish:
		s.finishGeneration(p.ends)
	case p.writes.at.After(p.beganAt.Add(timing.WriteSample/2)) && !p.WritesGoOn(timing.Lull, now):
		if killTrees(orphans); p.killedAt.IsZero() {
			p.killedAt = now
		}
	}
}

func (s *supervisor) finishGeneration(ends []worker.RankEnd) {
	s.RanksEnded(ends...)
	s.stop, s.FinishingSave, s.Address = nil, false, s.freeAddress()
}
