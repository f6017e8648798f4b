// Package rules decides what phase an attempt is in, and what is to be done about it. A rule only reads the attempt:
// it calls no other rule, and builds no sentence.
package rules

import (
	"cmp"

	pluginscore "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"

	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
)

// A rule returns nil to leave the verdict to the rules after it.
type rule func(*attempt.Attempt) *Verdict

// withCoordinator is for a job whose runtime has heard from every rank, and so says what ended the run. Each list is in
// order of precedence.
var withCoordinator = []rule{
	succeeded,
	jobDeleted,
	suspended,
	runtimeCannotRun,
	podOverOwnLimit,
	runFailed,
	overRunPolicy,
	resumedTooSoon,
	trainedApart,
	runFinished,
	effectIsAllThatShows,
	operatorGaveUp,
	tooManyReplacements,
	endedInOtherWay,
	waitedTooLong,
}

// byPodsAlone is for MPI, a single Pod, and a job without the runtime. There only timing ties an error to a loss.
var byPodsAlone = []rule{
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
	ownCause,
	overRunPolicy,
	resumedTooSoon,
	trainedApart,

	// While the result is on its way, only the loss of rank 0 matters.
	rankZeroLost,
	finishing,
	resultOverdue,

	// Losses, and errors that are effects.
	storeLost,
	gaveUpOnQuorum,
	effectIsAllThatShows,
	lossEndsAttempt,
	tooManyReplacements,
	endedInOtherWay,
	regroupingRisksCheckpoint,
	waitedTooLong,
}

var (
	runFailed            = firstOf(hung, launchedAlone, killedRankAwaitsExit, notRestartable, ownCause, failedRunAwaitsError)
	runFinished          = firstOf(resultLostAfterRun, finishing, resultOverdue)
	overRunPolicy        = firstOf(jobPastDeadline, restartsUsedUp)
	effectIsAllThatShows = firstOf(symptomAwaitsCause, symptomWithoutCause)
	endedInOtherWay      = firstOf(notRecoveredFromLoss, endedWithoutResult, turnedAwayFromEndedRun, jobEndedUnexplained)
	waitedTooLong        = firstOf(containerBlocked, podsRefused, operatorSilent, pendingTooLong, noCoordinatorTooLong, belowQuorumTooLong, waitingForQuota)
)

func firstOf(rules ...rule) rule {
	return func(a *attempt.Attempt) *Verdict {
		for _, rule := range rules {
			if verdict := rule(a); verdict != nil {
				return verdict
			}
		}
		return nil
	}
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
	rules := byPodsAlone
	if a.IsCoordinated() {
		rules = withCoordinator
	}
	return cmp.Or(firstOf(rules...)(a), inPhase(pluginscore.PhaseQueued, Progress))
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
