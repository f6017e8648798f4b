package assess

import (
	"regexp"
	"slices"
	"strings"
)

// class says what an error tells about its cause.
type class uint8

const (
	bug         class = iota // the task's own
	opaque                   // a crash with no exception; it may follow from a lost peer
	peerGone                 // another rank went away
	storeGone                // the rendezvous store was not there, or too few peers came to it
	closed                   // the run had ended: what a spare says
	interrupted              // the agent was told to stop
)

// classes are tried in order on an exception's text. They name torch's and Horovod's own errors only, so that a
// task's failure to reach its database stays its own.
var classes = []struct {
	pattern *regexp.Regexp
	class   class
}{
	{regexp.MustCompile(`(?i)address already in use`), bug},
	{regexp.MustCompile(`Rendezvous(Closed|GracefulExit)Error`), closed},
	// A spare's agent returns no result, on which torch's launcher stumbles.
	{regexp.MustCompile(`'NoneType' object has no attribute 'is_failed'`), closed},
	{regexp.MustCompile(`SignalException|Signal 15 \(SIGTERM\)`), interrupted},
	{regexp.MustCompile(`Rendezvous(Connection|Timeout|State)Error|Dist(Network|Store)Error|The client socket has (timed out|failed)`), storeGone},
	{regexp.MustCompile(`(?is)gloo.*(connection (closed|reset)|broken pipe|read error|timed out|connectFullMesh)`), peerGone},
	{regexp.MustCompile(`ncclRemoteError|ncclSystemError|NCCL communicator was aborted|Watchdog caught collective|HorovodInternalError`), peerGone},
	{regexp.MustCompile(`Signal 6 \(SIGABRT\)`), opaque},
}

func classify(text string) class {
	for _, c := range classes {
		if c.pattern.MatchString(text) {
			return c.class
		}
	}
	return bug
}

// exception is one Python traceback.
type exception struct {
	// summary is its first line of type and text, and trace the whole.
	summary, trace string
	class          class
}

var (
	rankPrefix    = regexp.MustCompile(`(?m)^(\[(rank|default)?\d+\](<std(err|out)>)?: ?)+`)
	childFailure  = regexp.MustCompile(`failed \(exitcode: -?\d+\) local_rank`)
	signalSummary = regexp.MustCompile(`Signal \d+ \(SIG[A-Z]+\)`)
)

const tracebackStart = "Traceback (most recent call last):"

// parseTracebacks returns the tracebacks in a text, leaving out torch's wrapper around a child's failure.
func parseTracebacks(text string) []exception {
	var found []exception
	blocks := strings.Split(rankPrefix.ReplaceAllString(text, ""), tracebackStart)
	for _, block := range blocks[1:] {
		lines := strings.Split(block, "\n")[1:]
		if len(lines) == 0 {
			continue
		}
		frameIndent := indentation(lines[0])
		at := slices.IndexFunc(lines, func(line string) bool { return strings.TrimSpace(line) != "" && indentation(line) < frameIndent })
		if at < 0 || strings.Contains(lines[at], "ChildFailedError") {
			continue
		}
		margin := lines[at][:indentation(lines[at])]
		trace := tracebackStart
		for _, line := range lines[:at+1] {
			trace += "\n" + strings.TrimPrefix(line, margin)
		}
		found = append(found, exception{
			summary: strings.TrimSpace(lines[at]), trace: trace,
			class: classify(strings.Join(lines[at:min(at+3, len(lines))], "\n")),
		})
	}
	return found
}

func indentation(line string) int { return len(line) - len(strings.TrimLeft(line, " ")) }

// readErrorFile finds the cause in the message of an error file. For a failed child, flytekit passes on torch's
// report, whose last section is the first failure.
func readErrorFile(message string) exception {
	message = plain(keepEnd(message, 1<<20))
	const rootCause = "Root Cause (first observed failure):"
	trace, summary, formatted := strings.Cut(strings.TrimPrefix(message, "Trace:\n"), "\nMessage:\n")
	if at := strings.LastIndex(message, rootCause); at >= 0 {
		trace = strings.TrimRight(message[at:], "= \n")
	}
	if found := parseTracebacks(trace); len(found) > 0 {
		last := found[len(found)-1]
		if len(found) > 1 {
			last.trace = trace // a chain of causes
		}
		return last
	}
	if signal := signalSummary.FindString(trace); signal != "" {
		return exception{summary: "a process died of " + signal, trace: trace, class: classify(signal)}
	}
	if !formatted {
		summary = message
	}
	summary, _, _ = strings.Cut(strings.TrimSpace(summary), "\n")
	return exception{summary: summary, trace: trace, class: classify(summary)}
}

// readLog finds the cause at the end of a crashed container's log. Its summary is empty if it shows no exception.
func readLog(log string) exception {
	log = plain(log)
	// Torch logs a line for each failed generation of processes. Only the last one ended the container.
	if failures := childFailure.FindAllStringIndex(log, -1); len(failures) > 1 {
		log = log[failures[len(failures)-2][1]:]
	}
	found := parseTracebacks(log)
	if len(found) == 0 {
		return exception{trace: log, class: opaque}
	}
	// Beside a rank's own error, the log has what that did to the other ranks of the pod.
	for _, e := range slices.Backward(found) {
		if e.class == bug {
			return e
		}
	}
	return found[len(found)-1]
}
