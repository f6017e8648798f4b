// Package assess decides what phase a task is in, from its job, its pods and its result files. It does no I/O and
// reads no clock.
package assess

import (
	"slices"
	"time"

	pluginscore "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
)

const (
	// settleTime is how long an error that is only an effect waits for its cause. Kubernetes takes 50 s to notice a dead node.
	settleTime = 90 * time.Second
	// uploadTime is how long the last worker may go on after another has finished.
	uploadTime = 30 * time.Minute
	// deckTime is how long a worker may go on once the outputs exist, to upload its deck.
	deckTime = 2 * time.Minute
)

// A rule returns nil to leave the verdict to the rules after it.
type rule func(*situation) *Verdict

// rules are in order of precedence: proof of success, then causes from the first to the last, then waits.
var rules = []rule{
	(*situation).succeeded,
	(*situation).deleted,
	(*situation).suspended,
	(*situation).storeBroken,
	(*situation).taskFailed,
	(*situation).pastLimits,
	(*situation).resumedTooSoon,
	(*situation).finishing,
	(*situation).storeLost,
	(*situation).workerLost,
	(*situation).peersFailed,
	(*situation).endedWithoutResult,
	(*situation).cannotStart,
	(*situation).podsMissing,
	(*situation).waitedTooLong,
	(*situation).progress,
}

// Assess returns the verdict, or what it needs to reach one. A task that is simply running needs nothing.
func Assess(o Observation) Verdict {
	if o.Job.Recorded != nil {
		return Verdict{Outcome: *o.Job.Recorded, Memory: o.Memory}
	}
	s := newSituation(o)
	if needs := s.readEvidence(); needs.Any() {
		return Verdict{Needs: needs}
	}
	verdict := s.decide()
	switch {
	case verdict.Needs.Any():
		return Verdict{Needs: verdict.Needs}
	case verdict.Phase.IsFailure() && o.Evidence.Files == nil:
		return Verdict{Needs: Needs{Files: true}} // the files may show that it succeeded, or why it did not
	case !verdict.Phase.IsTerminal():
		verdict.Phase = s.neverBack(verdict.Phase)
		verdict.Remove = slices.Concat(s.remove, s.holes())
	}
	verdict.News, verdict.Memory = s.news, s.next
	return *verdict
}

func (s *situation) readEvidence() Needs {
	if s.Evidence.Files == nil {
		return Needs{Files: s.Job.Finished() || s.find((*member).ended) != nil}
	}
	if s.Evidence.Files.Outputs && s.next.OutputsSeenAt == 0 {
		s.next.OutputsSeenAt = s.Now.Unix()
	}
	if !s.next.Suspended {
		s.readFiles()
	}
	if requests := s.logRequests(); s.Evidence.Logs == nil && len(requests) > 0 {
		return Needs{Logs: requests}
	}
	s.readCrashes()
	return Needs{}
}

func (s *situation) decide() *Verdict {
	for _, rule := range rules {
		if verdict := rule(s); verdict != nil {
			return verdict
		}
	}
	panic("unreachable: progress always has a verdict")
}

// neverBack keeps a task in the furthest phase that it has reached, since FlyteAdmin refuses a step back.
func (s *situation) neverBack(phase pluginscore.Phase) pluginscore.Phase {
	switch {
	case s.next.Ran:
		return pluginscore.PhaseRunning
	case s.next.Placed:
		return pluginscore.PhaseInitializing
	default:
		return phase
	}
}
