// Package rules decides what phase an attempt is in, and what is to be done about it. A rule only reads the attempt:
// it calls no other rule, and builds no sentence.
package rules

import (
	pluginscore "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"

	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
)

// A rule returns nil to leave the verdict to the rules after it.
type rule func(*attempt.Attempt) *Verdict

// rules are in order of precedence.
var rules = []rule{
	succeeded,
	jobDeleted,
	suspensionRisksCheckpoint,
	suspended,

	// Causes that need nothing else to explain them.
	podCannotBeRecreated,
	runtimeCannotRun,
	storeCannotRun,
	podOverOwnLimit,
	hung,
	launchedAlone,
	killedRankAwaitsExit,
	notRestartable,
	ownCause,
	jobPastDeadline,
	failedRunAwaitsError,
	restartsUsedUp,
	resumedTooSoon,
	trainedApart,

	// While the result is on its way, only the loss of rank 0 matters.
	rankZeroLost,
	resultLostAfterRun,
	finishing,
	resultOverdue,

	// Losses, and errors that are effects.
	storeLost,
	gaveUpOnQuorum,
	symptomAwaitsCause,
	symptomWithoutCause,
	lossEndsAttempt,
	tooManyReplacements,
	notRecoveredFromLoss,
	endedWithoutResult,
	turnedAwayFromEndedRun,
	jobEndedUnexplained,
	regroupingRisksCheckpoint,

	// Waits that have gone on too long.
	containerBlocked,
	podsRefused,
	operatorSilent,
	pendingTooLong,
	noCoordinatorTooLong,
	belowQuorumTooLong,
	waitingForQuota,
}

// Assess returns the verdict of the first rule that applies.
func Assess(a *attempt.Attempt) *Verdict {
	verdict := afterLastSave(a, decide(a))
	if verdict.Phase.IsTerminal() {
		verdict.SuspectNode = suspectNode(verdict)
		if verdict.SuspectNode != "" && a.Job.OwnPods != nil && verdict.Fact.Member != nil {
			verdict.Blame = attempt.Facts{verdict.Fact}
		}
		return verdict
	}
	verdict.Phase = furthestPhase(a, verdict.Phase)
	if a.Job.OwnPods != nil {
		keepPodsComing(a, verdict)
	} else {
		verdict.Remove, verdict.Avoid = podsInTheWay(a), nodesToAvoid(a)
	}
	return verdict
}

func decide(a *attempt.Attempt) *Verdict {
	for _, rule := range rules {
		if verdict := rule(a); verdict != nil {
			return verdict
		}
	}
	return inPhase(pluginscore.PhaseQueued, Progress)
}

// furthestPhase keeps a task in the furthest phase that it has reached, since propeller drops a phase's first event when it recurs.
func furthestPhase(a *attempt.Attempt, phase pluginscore.Phase) pluginscore.Phase {
	switch {
	case a.Memory.Ran:
		return pluginscore.PhaseRunning
	case a.Memory.Placed:
		return pluginscore.PhaseInitializing
	default:
		return phase
	}
}
