package coordinator

import (
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/timing"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
)

// maxSeenBreaks in a row are the network's, where the coordinator has seen them too.
const maxSeenBreaks = 10

// causeTime is how long the other ranks are left to show a better cause for a failure.
var causeTime = map[wire.Blame]time.Duration{
	wire.Effect: timing.CauseOfEffect, wire.Unexplained: timing.CauseOfExit, wire.MachineFault: timing.CauseOfMachineFault,
}

func (g *generation) noteFailures(now time.Time) {
	for _, m := range g.members {
		switch {
		case m == nil || !m.failed():
		case g.culprit == nil:
			g.culprit, g.failedAt = m, now
		case m.Failure.Blame > g.culprit.Failure.Blame:
			g.culprit = m
		}
	}
}

func (s *State) awaitCause(now time.Time) {
	if g := s.current; g.all((*member).hasNoRanks) || now.Sub(g.failedAt) >= causeTime[g.culprit.Failure.Blame] {
		s.stop(pause{cause: report.Cause{Reason: report.Raised}, since: g.failedAt}, now)
	}
}

// settleFailure spends one of max_restarts, or ends the run, unless the failure was not the task's.
func (s *State) settleFailure(now time.Time) {
	g := s.current
	if g.explainsTimeout() {
		s.pause.since = g.wait.since
	}
	if cause := s.excuse(now); cause.Reason != "" {
		s.pause.cause = cause
		return
	}
	failure, allowed := g.culprit.Failure, g.culprit.Launcher.MaxRestarts
	cause := report.Cause{Reason: report.Raised, Pod: g.culprit.Pod, Error: failure.Summary, InEveryPod: g.allBlameTheirMachines()}
	ending := report.Ending{
		Failed: true, Generation: g.number, Pod: g.culprit.Pod, At: g.failedAt, Traceback: failure.Traceback, ExitCode: failure.ExitCode,
		NotRestartable: allowed == 0 && g.afterPlatform && g.failedAt.Sub(g.formedAt) < timing.RightAfterRestart && !g.allLostTheirPeers(),
		InEveryPod:     cause.InEveryPod, PeerReturned: failure.LostPeer && g.someReturned,
	}
	if g.explainsTimeout() {
		cause, ending = g.wait.cause(report.Straggled), g.hungEnding(g.failedAt)
		g.wait.noteStraggler()
	}
	if s.tasksFailureIn = g.number; failure.Raised() {
		s.errors++
	}
	if s.restartsSpent < allowed {
		s.restartsSpent, s.pause.cause = s.restartsSpent+1, cause
	} else {
		s.ending = ending
	}
}

// excuse returns no reason for a failure that is the task's. What only looks like a fault of the network is excused
// once, and again after progress, so this counts it.
func (s *State) excuse(now time.Time) report.Cause {
	g := s.current
	switch loss := s.loss((*member).leaving, now); {
	case loss != nil:
		return loss.cause
	case s.isBroken(g.culprit) && !g.allBlameTheirMachines():
		return report.Cause{Reason: report.Broken, Pod: g.culprit.Pod, Error: g.culprit.Failure.Summary}
	case g.explainsTimeout():
		return s.excuseTimeout()
	default:
		return s.excuseLostConnections()
	}
}

func (s *State) excuseTimeout() report.Cause {
	g := s.current
	if g.wait.how != report.InOneCollective {
		return report.Cause{}
	}
	if times := s.hangs.count(g.wait.setback(g.failedAt)); times > 1 {
		return report.Cause{}
	}
	return g.wait.cause(report.Stuck)
}

func (s *State) excuseLostConnections() report.Cause {
	g := s.current
	who, allowed := g.first(g.sawConnectionBreak), maxSeenBreaks
	if seen := who != nil && g.culprit.Failure.LostPeer && !g.someReturned; !seen {
		if !g.allLostTheirPeers() {
			return report.Cause{}
		}
		who, allowed = g.culprit, 1
	}
	if times := s.breaks.count(setback{cost: timing.BreakCost}); times > allowed {
		return report.Cause{}
	}
	return report.Cause{Reason: report.Disconnected, Pod: who.Pod}
}

// sawConnectionBreak matches a member whose connection to the coordinator broke about when the ranks failed.
func (g *generation) sawConnectionBreak(m *member) bool {
	return !m.brokeAt.Before(g.formedAt) && g.failedAt.Sub(m.brokeAt) < timing.BreakSeen
}

// allLostTheirPeers reports whether no rank can have been the first to go, or have kept the others waiting.
func (g *generation) allLostTheirPeers() bool {
	return len(g.members) > 1 && g.all(func(m *member) bool {
		return m.lostAPeer() && (m.Failure.LostPeer || m.Failure.TimedOut)
	})
}

func (m *member) blamesItsMachine() bool {
	return m.Phase == wire.Ready && m.Failure.Blame == wire.MachineFault
}

func (g *generation) allBlameTheirMachines() bool {
	return len(g.members) > 1 && g.all((*member).blamesItsMachine)
}

// isBroken matches a member that has to make way for a pod on another machine. A pod that is the whole job cannot.
func (s *State) isBroken(m *member) bool {
	return m.blamesItsMachine() && m.Seat.Generation != s.tasksFailureIn && s.Workers > 1
}
