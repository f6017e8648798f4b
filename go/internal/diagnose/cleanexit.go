package diagnose

import (
	"regexp"
	"slices"
)

// falseSuccesses are logged by a launcher that goes on to exit 0. A cut may have left only the traceback.
var falseSuccesses = []struct {
	pattern *regexp.Regexp
	kind    Kind
	summary string
}{
	{
		anyOf(`SignalException: `, `Process \d+ got signal: \d+`, `Received \S+ death signal`),
		Interrupted, "the launcher was stopped by a signal (SignalException)",
	},
	{
		anyOf(`Error waiting on exit barrier`, `, in _exit_barrier$`, `torchelastic/agent/terminal_state`),
		PeersUnfinished, "torch's agent left its exit barrier before the other workers had finished",
	},
}

// CleanExit looks for what belies exit code 0 in the end of a log: PeersUnfinished or Interrupted. Else Unexplained.
func CleanExit(log string) Cause {
	e := readEnding(log, Exit{})
	generation := e.lines[lastIndex(e.lines, matching(generationFailed))+1:]
	for _, f := range falseSuccesses {
		end := sinceProgress(generation)
		if f.kind == PeersUnfinished {
			end = generation // nothing trains after the barrier, whatever a wrapper prints
		}
		if slices.ContainsFunc(end, matching(f.pattern)) {
			return Cause{Kind: f.kind, Summary: f.summary, Detail: joinEnd(end)}.bounded()
		}
	}
	return Cause{}
}
