package diagnose

import (
	"regexp"
	"slices"
)

// How many lines after an error show that it was not the end.
const (
	// A sibling may finish a step while a rank dies.
	fewSteps = 2
	// Elastic Horovod trains on without a rank that died.
	manySteps = 20
	manyLines = 50
)

var retryWords = regexp.MustCompile(`(?i)retry|trying again|skipping|ignoring|continuing|falling back|non-?fatal`)

func (f *failure) isAnnouncedAsHandled() bool {
	return retryWords.MatchString(f.heading) || f.certainty == printed && mildRecord.MatchString(f.heading)
}

// wasHandled reports whether the task got over a failure.
func (e *ending) wasHandled(f *failure) bool {
	after := e.all[f.last+1:]
	steps, lines := count(after, progress), count(after, output)
	failedAgain := slices.ContainsFunc(e.failures, func(later *failure) bool { return e.mayBeNextOf(f, later) })
	endedOtherwise := failedAgain || e.signalEnded(f)
	switch {
	case f.certainty == aside:
		return true
	case steps >= manySteps && e.anyFailureAfter(f):
		return true
	case f.certainty == uncaught:
		return false
	case f.isAnnouncedAsHandled():
		return endedOtherwise || steps+lines > 0
	case f.certainty == topLevel:
		// Python flushes its standard output after the traceback, so progress alone proves nothing.
		return endedOtherwise && steps >= fewSteps
	}
	trainedOn := steps > 0 || lines >= manyLines
	return trainedOn || e.signalEnded(f) || failedAgain && f.mayBeOvertaken()
}

// mayBeOvertaken is false for a traceback with nothing before it, which may be another process's last, and for a
// timeout, from which later errors follow.
func (f *failure) mayBeOvertaken() bool {
	wasLogged := f.heading != "" || len(f.final().trace) == 0
	return wasLogged && f.decisive().kind != CollectiveTimeout
}

func (e *ending) anyFailureAfter(f *failure) bool {
	return slices.ContainsFunc(e.failures, func(later *failure) bool { return later.first > f.last && later.isFirstHand() })
}

// mayBeNextOf reports whether the process that printed a failure may also have printed a later one.
func (e *ending) mayBeNextOf(f, later *failure) bool {
	sameGroup := f.inGroup && later.inGroup
	isLater := later.first > f.last && later.isFirstHand() && !sameGroup
	return isLater && later.process == f.process && !e.isSiblings(later)
}

// isSiblings reports whether a failure is known to be of another rank than the one that failed first.
func (e *ending) isSiblings(f *failure) bool {
	return f.rank != "" && e.report.rootRank != "" && f.rank != e.report.rootRank
}

// signalEnded reports whether it was a signal and not this failure that ended a process. A fatal line may be the
// reason for an abort, and a lost peer or a faulty GPU the reason for any signal.
func (e *ending) signalEnded(f *failure) bool {
	mayBeReasonForAbort := e.death.signal == sigABRT && len(f.final().trace) == 0
	return e.death.signal != 0 && !mayBeReasonForAbort && f.decisive().kind == TaskError
}
