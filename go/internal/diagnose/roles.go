package diagnose

import (
	"regexp"
	"strings"
)

// role is what a line is in a log.
type role uint8

const (
	// output is whatever the task printed that has no other role.
	output role = iota
	// progress shows that training was going on.
	progress
	// boilerplate is what launchers and libraries print around any failure.
	boilerplate
	// errorText is part of a failure.
	errorText
)

var boilerplateLine = anyOf(
	`^[-=*]{10,}`, `^= `, `^"""$`, `^\[\d+\]:$`,
	// torch's launcher
	`^\S+ FAILED$`, `^Failures:$`, `^<NO_OTHER_FAILURES>`, `^Root Cause \(first`,
	`^(time|host|rank|exitcode|traceback) +: `, `^error_file: `, `^Setting OMP_NUM_THREADS`,
	`^.{0,80}torch[/.]distributed[/.](elastic|run|launch)[\w/.]*(:\d+\]|:[ a-zA-Z]|: \[)`,
	`^.{0,160}failed \(exitcode: -?\d+\)`, `^.{0,160}Sending process \d+ closing signal`,
	// Stacks of C++ and of faulthandler
	`^frame #\d`, `^Exception raised from `, `^terminate called `, `^File ".*", line \d+ in `, `^(Current thread|Thread) 0x`,
	`^Extension modules: `, `^\[[\w.-]+:\d+\] (\[ ?\d+\]|\*\*\*|Signal|Failing at|\d+ more process|Set MCA)`,
	// mpirun and horovodrun
	`^Primary job +terminated`, `^a non-zero exit code\.`, `^(mpirun|mpiexec|prterun)\S* (detected|noticed) that`,
	`^the job to be terminated`, `^(Process name|Exit code): `, `^Process \d+ exit with status code`,
	`^YOUR APPLICATION TERMINATED`, `^This typically refers to`, `^Please see the FAQ`, `^command terminated with exit code`,
	// Others
	`^.{0,40}\[launch\.py:\d+:`, `^wandb: `, `^ERROR conda\.cli\.main_run`, `^make(\[\d+\])?: \*\*\*`,
	`^Set the environment variable HYDRA_FULL_ERROR`, `^.{0,80}!! (Begin|End) .*Captured by Flyte`, `^warnings\.warn\(`,
)

var (
	progressWords = regexp.MustCompile(`(?i)(\b|_)(step|epoch|iter|iteration|batch)['" =:#\[]*\d|loss['" =:]+\d|\d ?(it/s|s/it)|\d%\|`)
	// troubleWords tell a complaint from other output.
	troubleWords = regexp.MustCompile(`(?i)\b(error|fatal|critical|fail(s|ed|ure)?|abort(ed|ing)|cannot|can't|could ?n[o']t|unable|` +
		`invalid|missing|unknown|unsupported|unexpected|expected|requires?|required|must|needs?|denied|refusing|mismatch|corrupt(ed)?|` +
		`diverged|nan|empty|giving up|please|too (few|many|large|small)|not (found|set|exist|available|supported|enough|an?|match))\b|(^|: )no \w`)
	// logRecord is the start of a line from a logger or from Python's warnings.
	logRecord = anyOf(
		`^.{0,60}\b(DEBUG|INFO|WARN|WARNING|ERROR|CRITICAL)\b`, `^\[?[IWEF]\d{0,4} [\d\w]+[:.]`, `^\[?\d{4}-\d\d-\d\d[ T]\d\d:`, `^\S+:\d+: \w*Warning: `,
	)
	// mildRecord is a logRecord that is below the level of an error.
	mildRecord = anyOf(`^.{0,60}\b(DEBUG|INFO|WARN|WARNING)\b`, `^\[?[IW]\d{0,4} [\d\w]+[:.]`, `^(\S+:\d+: )?\w*Warning: `, `^(?i)warning\b`)
)

func roleOf(text string) role {
	text = strings.TrimSpace(text)
	switch {
	case boilerplateLine.MatchString(text):
		return boilerplate
	case progressWords.MatchString(text) && !isComplaint(text):
		return progress
	}
	return output
}

func isComplaint(text string) bool {
	return troubleWords.MatchString(text) && !mildRecord.MatchString(text)
}

func count(lines []*line, wanted role) (n int) {
	for _, l := range lines {
		if l.role == wanted {
			n++
		}
	}
	return n
}

// sinceProgress returns the lines after the last sign that training went on.
func sinceProgress(lines []*line) []*line {
	return lines[lastIndex(lines, func(l *line) bool { return l.role == progress })+1:]
}

func lastIndex(lines []*line, holds func(*line) bool) int {
	at := len(lines) - 1
	for at >= 0 && !holds(lines[at]) {
		at--
	}
	return at
}

func matching(pattern *regexp.Regexp) func(*line) bool {
	return func(l *line) bool { return pattern.MatchString(l.text) }
}
