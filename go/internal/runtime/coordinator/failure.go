package coordinator

import (
	"fmt"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/report"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
)

const (
	// rightAfterRestart is how soon a failure points at the restart before it.
	rightAfterRestart = time.Minute
	// breakTime is how long before a rank's error a break of its pod's connection may have shown.
	breakTime = 15 * time.Second
)

// causeTime is how long the other ranks are left to show a better cause for a failure, or that they have the same. For
// an effect, that is long enough for a dead machine to fall silent.
var causeTime = map[wire.Blame]time.Duration{
	wire.Effect: wire.Silence + 5*time.Second, wire.Unexplained: 2 * time.Second, wire.MachineFault: time.Second,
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

// settleFailure spends one of max_restarts, or ends the run, unless the failure was not the task's.
func (s *State) settleFailure(now time.Time) {
	g := s.current
	if g.explainsTimeout() {
		s.pause.since = g.wait.since
	}
	if cause := s.platformsCause(now); cause.Reason != "" {
		s.pause.cause = cause
		return
	}
	failure, allowed := g.culprit.Failure, g.culprit.Launcher.MaxRestarts
	cause := report.Cause{Reason: report.Raised, Pod: g.culprit.Pod, Error: failure.Summary, InEveryPod: g.allBlameTheirMachines()}
	ending := report.Ending{
		Failed: true, Generation: g.number, Pod: g.culprit.Pod, At: g.failedAt, Traceback: failure.Traceback, ExitCode: failure.ExitCode,
		NotRestartable: allowed == 0 && g.afterPlatform && g.failedAt.Sub(g.formedAt) < rightAfterRestart && !g.allLostTheirPeers(),
		InEveryPod:     cause.InEveryPod,
	}
	if g.explainsTimeout() {
		cause, ending = g.wait.cause(report.Straggled), g.hungEnding(g.failedAt)
		g.wait.noteStraggler()
	}
	if s.excusedIn = g.number; s.restartsSpent < allowed {
		s.restartsSpent, s.pause.cause = s.restartsSpent+1, cause
	} else {
		s.ending = ending
	}
}

// platformsCause returns no reason for a failure that is the task's. What looks like a fault of the network gets the
// benefit of the doubt once, and again after progress.
func (s *State) platformsCause(now time.Time) report.Cause {
	g := s.current
	if loss := s.loss((*member).leaving, now); loss != nil {
		return loss.cause
	}
	culprit := g.culprit
	switch broken := g.first(g.sawConnectionBreak); {
	case s.isBroken(culprit) && !g.allBlameTheirMachines():
		return report.Cause{Reason: report.Broken, Pod: culprit.Pod, Error: culprit.Failure.Summary}
	case g.explainsTimeout():
		if g.wait.how == report.InOneCollective && s.repeats.count(g.wait.setback(g.failedAt)) == 1 {
			return g.wait.cause(report.Stuck)
		}
	case culprit.Failure.LostPeer && broken != nil:
		return report.Cause{Reason: report.Disconnected, Pod: broken.Pod}
	case g.allLostTheirPeers() && s.repeats.count(setback{place: string(report.Disconnected), cost: time.Minute}) == 1:
		return report.Cause{Reason: report.Disconnected, Pod: culprit.Pod}
	}
	return report.Cause{}
}

// sawConnectionBreak matches a member whose connection to the coordinator broke about when the ranks failed.
func (g *generation) sawConnectionBreak(m *member) bool {
	return m.brokeAt.After(g.formedAt) && g.failedAt.Sub(m.brokeAt) < breakTime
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
	return m.blamesItsMachine() && m.Seat.Generation != s.excusedIn && s.Workers > 1
}

// endLoneLaunches ends a run in which several pods meet in one rendezvous that admits only one of them. That one would
// train alone, and the others wait for it in vain.
func (s *State) endLoneLaunches(now time.Time) {
	seen := map[string]bool{}
	for _, m := range s.members {
		if m.LoneLaunch == "" {
			continue
		}
		if seen[m.LoneLaunch] {
			s.ending = report.Ending{Failed: true, Pod: m.Pod, At: now, ExitCode: 1, Traceback: fmt.Sprintf(loneLaunch, s.Workers)}
		}
		seen[m.LoneLaunch] = true
	}
}

const loneLaunch = "error: the command starts torchrun with --nnodes=1 in each of the task's %d pods, so they cannot train together. " +
	"Leave --nnodes to PET_NNODES, or add --standalone if each pod is to work alone"
