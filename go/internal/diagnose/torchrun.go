package diagnose

import (
	"regexp"
	"slices"
)

var (
	// generationFailed is logged once for each set of ranks that failed, and generationStarted at level INFO.
	generationFailed  = regexp.MustCompile(`failed \(exitcode: -?\d+\) local_rank`)
	generationStarted = regexp.MustCompile(`\] (Starting worker group|Rendezvous'ing worker group)`)
	forcedExit        = regexp.MustCompile(`forcefully exiting via`)

	// The agent's last words are a report of the failed children, with the first failure at its end.
	rootCause    = regexp.MustCompile(`Root Cause \(first observed failure\)`)
	reportedRank = regexp.MustCompile(`^\s*rank +: (\d+) \(local_rank`)
	reportedExit = regexp.MustCompile(`^\s*(exitcode|traceback) +: `)
	reportEnd    = regexp.MustCompile(`Root Cause \(first|error_file: |elastic/errors\.html`)
	reportBorder = regexp.MustCompile(`^\s*={10}`)
)

// report is what torch's agent says about the children that failed.
type report struct {
	// rootAt is the place where it turns to the first failure, or -1, and rootRank is that failure's rank.
	rootAt   int
	rootRank string
	// sentNoKill is set where the log shows that the agent had no need of SIGKILL.
	sentNoKill bool
}

func readReport(lines []*line) report {
	root := lastIndex(lines, matching(rootCause))
	if root < 0 {
		return report{rootAt: -1}
	}
	r := report{rootAt: lines[root].at}
	if at := slices.IndexFunc(lines[root:], matching(reportedRank)); at >= 0 {
		r.rootRank = reportedRank.FindStringSubmatch(lines[root+at].text)[1]
	}
	r.sentNoKill = slices.ContainsFunc(lines, matching(generationFailed)) && !slices.ContainsFunc(lines, matching(forcedExit))
	return r
}

func (r report) isAboutSibling(l *line) bool {
	return l.at < r.rootAt && reportedExit.MatchString(l.text)
}

// mayHaveSent reports whether a sibling's signal may be the agent's own, with which it stops the rest.
func (r report) mayHaveSent(s signal) bool { return s == sigTERM || s == sigKILL && !r.sentNoKill }

// beforeLastWords returns the lines before the agent's account of a failure, which a cut may have left none of.
func beforeLastWords(lines []*line) []*line {
	if failed := lastIndex(lines, matching(generationFailed)); failed >= 0 {
		return lines[:failed]
	}
	if slices.ContainsFunc(lines, matching(reportEnd)) {
		return nil
	}
	return lines
}

// lastGeneration returns the place in the log where the ranks were last started.
func lastGeneration(lines []*line, failures []*failure) int {
	started := lastIndex(lines, matching(generationStarted)) + 1
	failed := lastIndex(lines, matching(generationFailed))
	if failed < 0 {
		return started
	}
	if after := afterFailure(lines, failed); wentOnFrom(after, lines, failures) {
		return max(started, after)
	}
	if previous := lastIndex(lines[:failed], matching(generationFailed)); previous >= 0 {
		return max(started, afterFailure(lines[:failed], previous))
	}
	return started
}

// afterFailure returns the place after a generation's failure, and after the agent's report if it made one.
func afterFailure(lines []*line, failed int) int {
	root := lastIndex(lines, matching(rootCause))
	if root < failed {
		return failed + 1
	}
	if border := slices.IndexFunc(lines[root:], matching(reportBorder)); border >= 0 {
		return root + border + 1
	}
	return len(lines)
}

// wentOnFrom reports whether there was more training, or another error, from a place in the log onwards.
func wentOnFrom(at int, lines []*line, failures []*failure) bool {
	failedAgain := slices.ContainsFunc(failures, func(f *failure) bool { return f.first >= at && f.isFirstHand() })
	agentGaveUp := at > 0 && reportBorder.MatchString(lines[at-1].text)
	return failedAgain || !agentGaveUp && count(lines[at:], progress) > 0
}
