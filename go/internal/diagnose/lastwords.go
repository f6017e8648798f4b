package diagnose

import (
	"regexp"
	"slices"
)

// lastWordsOfFirstToFail finds a sys.exit("...") among the lost connections of that rank's siblings.
func (e *ending) lastWordsOfFirstToFail() (Cause, bool) {
	mayBeItsOwn := func(s suspect) bool { return !e.isSiblings(s.failure) }
	if len(e.suspects) == 0 || e.death.signal != 0 || slices.ContainsFunc(e.suspects, mayBeItsOwn) {
		return Cause{}, false
	}
	return e.lastComplaint()
}

// knownLastWords finds an error that is known by its wording alone: a line of a logger, or what a cut left of one.
func (e *ending) knownLastWords() (Cause, bool) {
	const nearEnd = 12
	if e.death.kind == Interrupted {
		return Cause{}, false
	}
	lines := slices.DeleteFunc(slices.Clone(sinceProgress(e.lines)), func(l *line) bool { return l.role != output })
	for _, l := range slices.Backward(lines[max(0, len(lines)-nearEnd):]) {
		isWarning := mildRecord.MatchString(l.trimmed()) && !ncclWarning.MatchString(l.text)
		if kind := judgeLine(l).kind; !isWarning && (kind.CanBeEffect() || kind == MachineFault && reportsFault(l.trimmed())) {
			return causeInLine(l, e.tail()), true
		}
	}
	return Cause{}, false
}

var (
	quoted     = regexp.MustCompile(`"[^"]*"`)
	errorWords = regexp.MustCompile(`(?i)error|fail|unable|fatal|exception|warn|critical|fault|xid`)
)

// reportsFault is false for a line that only has a fault's words, as a sample of the task's data may.
func reportsFault(text string) bool {
	own := quoted.ReplaceAllString(text, "")
	return machineFaults.MatchString(own) && errorWords.MatchString(own)
}

// lastComplaint finds a sys.exit("..."), or an error logged before an exit, in the last line that the task printed.
func (e *ending) lastComplaint() (Cause, bool) {
	lines := beforeLastWords(sinceProgress(e.lines))
	at := lastIndex(lines, func(l *line) bool { return l.role == output && !isShutdownNoise(l) })
	if at < 0 || e.isFragment(lines[at]) || !isFinalComplaint(lines[at].trimmed()) {
		return Cause{}, false
	}
	return causeInLine(lines[at], e.tail()), true
}

// isFragment reports whether a line may be what a cut left of an exception, which could have been of any kind.
func (e *ending) isFragment(l *line) bool {
	isExceptionText := l.rank != "" && !logRecord.MatchString(l.trimmed())
	return isExceptionText || l.at == 0 && e.startsInMidLine
}

func isFinalComplaint(text string) bool { return isComplaint(text) && !retryWords.MatchString(text) }

// isShutdownNoise is true for the warnings and reports that follow any exit, and for the headings of errors that end
// nothing.
func isShutdownNoise(l *line) bool {
	return isHeading(l.trimmed()) || mildRecord.MatchString(l.trimmed()) || signalIn(l.trimmed()) != 0
}

// wasCut recognises a termination message for which the kubelet took as much of the log as it would. Replacing a
// broken character changes the length by a few bytes.
func wasCut(text string) bool {
	const kubeletLimit, slack = 2048, 8
	return len(text) >= kubeletLimit-slack && len(text) <= kubeletLimit+slack
}
