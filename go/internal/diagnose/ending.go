package diagnose

import "slices"

// ending is what a text shows of the end of its last generation of processes.
type ending struct {
	// all is the whole text, and lines the part of it that is from the last generation.
	all, lines []*line
	failures   []*failure
	// suspects are the failures that were not handled.
	suspects []suspect
	report   report
	death    death
	exit     Exit
	// startsInMidLine is set where the first line is only the end of one.
	startsInMidLine bool
}

type suspect struct {
	*failure
	judged judged
}

func readEnding(text string, exit Exit) *ending {
	all := splitLines(text)
	failures := findFailures(all)
	start := lastGeneration(all, failures)
	e := &ending{all: all, lines: all[start:], exit: exit, startsInMidLine: wasCut(text)}
	e.failures = slices.DeleteFunc(failures, func(f *failure) bool { return f.last < start })
	e.report, e.death = readReport(e.lines), findDeath(e.lines, exit)
	for _, f := range e.failures {
		if !e.wasHandled(f) {
			e.suspects = append(e.suspects, suspect{f, f.decisive()})
		}
	}
	return e
}

// explanations are tried in order. A cause comes before its effects, and a process's own words before a signal.
var explanations = []func(*ending) (Cause, bool){
	(*ending).machineFault,
	(*ending).deviceFailed,
	(*ending).failedDownload,
	(*ending).reasonForVagueError,
	(*ending).ownError,
	(*ending).crashBySignal,
	(*ending).lastWordsOfFirstToFail,
	(*ending).agentStopped,
	(*ending).firstEffect,
	(*ending).knownLastWords,
	(*ending).secondHandError,
	(*ending).otherSignal,
	(*ending).lastComplaint,
	(*ending).commandDidNotRun,
}

func (e *ending) cause() Cause {
	for _, explain := range explanations {
		if cause, found := explain(e); found {
			return cause
		}
	}
	return Cause{Detail: e.tail()}
}

func (e *ending) first(holds func(suspect) bool) (Cause, bool) {
	at := slices.IndexFunc(e.suspects, holds)
	if at < 0 {
		return Cause{}, false
	}
	return e.suspects[at].cause(), true
}

func (e *ending) machineFault() (Cause, bool) {
	return e.first(func(s suspect) bool { return s.judged.kind == MachineFault })
}

func (s suspect) isOwnError() bool { return !s.judged.kind.CanBeEffect() && s.isFirstHand() }

func (e *ending) ownError() (Cause, bool) {
	var best *suspect
	for _, s := range e.suspects {
		if s.isOwnError() && (best == nil || e.outranks(s, *best)) {
			best = &s
		}
	}
	if best == nil {
		return Cause{}, false
	}
	return best.cause(), true
}

// outranks reports whether a later error is more likely the cause. Among ranks the first error is, and within one
// process the last.
func (e *ending) outranks(later, earlier suspect) bool {
	switch {
	case e.isSiblings(earlier.failure) != e.isSiblings(later.failure) && later.certainty >= topLevel:
		return e.isSiblings(earlier.failure)
	case later.certainty != earlier.certainty:
		return later.certainty > earlier.certainty
	}
	return later.origin == earlier.origin && later.certainty != uncaught && !later.inGroup
}

// crashBySignal leaves out a rank that had already raised, since it may crash in any way while it exits.
func (e *ending) crashBySignal() (Cause, bool) {
	hadRaised := e.death.rank != "" && slices.ContainsFunc(e.suspects, func(s suspect) bool {
		return s.rank == e.death.rank && s.certainty == uncaught
	})
	if e.death.kind != TaskError || hadRaised {
		return Cause{}, false
	}
	return e.otherSignal()
}

func (e *ending) otherSignal() (Cause, bool) {
	if e.death.signal == 0 {
		return Cause{}, false
	}
	summary := e.death.summary()
	// The words may be another process's, so they do not change the kind.
	if complaint, found := e.lastComplaint(); found && e.death.kind == Aborted {
		summary += " after: " + complaint.Summary
	}
	return Cause{Kind: e.death.kind, Summary: summary, Detail: e.tail()}, true
}

func (e *ending) agentStopped() (Cause, bool) {
	return e.first(func(s suspect) bool { return s.judged.words == "SignalException" })
}

func (e *ending) firstEffect() (Cause, bool) {
	return e.first(func(s suspect) bool { return s.judged.kind.CanBeEffect() })
}

func (e *ending) secondHandError() (Cause, bool) {
	isRelayOfSignal := func(s suspect) bool { return e.death.signal != 0 && s.relays }
	return e.first(func(s suspect) bool { return !isRelayOfSignal(s) })
}

// shellStatuses are those with which a shell says that it could not run a command.
var shellStatuses = map[int32]string{126: "a command could not be executed (exit code 126)", 127: "a command was not found (exit code 127)"}

func (e *ending) commandDidNotRun() (Cause, bool) {
	summary, found := shellStatuses[e.exit.Code]
	return Cause{Kind: TaskError, Summary: summary, Detail: e.tail()}, found
}
