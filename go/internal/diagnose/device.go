package diagnose

import (
	"regexp"
	"slices"
	"strings"
)

// What a GPU's runtime or NCCL prints of a device, on a line of its own and before the error that follows from it.
const (
	// gpuException is ROCm's last line before it aborts, for a hang or an ECC error.
	gpuException = `HW Exception by GPU node-\d+ .*reason ?:`
	// adapterFatal leaves out the events for a bad request or address, which a program can bring about.
	adapterFatal = `NET/IB ?:.* async (fatal )?event.*: local (work queue )?catastrophic error`
	portDown     = `NET/IB ?:.* async event ?: port error`
)

var (
	deviceFatal = anyOf(gpuException, adapterFatal)
	// portEvent has the port's name, which older releases of NCCL leave out, and its new state.
	portEvent = regexp.MustCompile(`NET/IB ?: (\S+ )?Got (?:non-fatal )?async event ?: port (error|active)`)
)

// deviceFailed finds the GPU or the network adapter behind an abort, or behind an error that seems to be a peer's.
func (e *ending) deviceFailed() (Cause, bool) {
	event := e.lastDeviceFault()
	if event == nil || e.death.kind == TaskError || slices.ContainsFunc(e.suspects, suspect.rulesOutDevice) {
		return Cause{}, false
	}
	if len(e.suspects) == 0 && e.death.kind != Aborted {
		return Cause{}, false
	}
	detail := e.tail()
	if !strings.Contains(detail, event.text) {
		detail = event.text + "\n" + detail
	}
	return Cause{Kind: MachineFault, Summary: from(event.trimmed(), "NET/IB"), Detail: detail}, true
}

// rulesOutDevice is false for an error of NCCL's that gives no reason.
func (s suspect) rulesOutDevice() bool {
	isBareNCCLError := s.judged.words == "" && aboutNCCL.MatchString(s.judged.text())
	return s.judged.kind == Interrupted || s.isOwnError() && !isBareNCCLError
}

// lastDeviceFault returns nil if training went on after it.
func (e *ending) lastDeviceFault() *line {
	at := lastIndex(e.lines, func(l *line) bool { return deviceFatal.MatchString(l.text) && !isQuoted(l) })
	if at >= 0 && count(e.lines[at:], progress) < fewSteps {
		return e.lines[at]
	}
	return portLeftDown(sinceProgress(e.lines))
}

// portLeftDown passes over a link that came back.
func portLeftDown(lines []*line) *line {
	cameBack := map[string]bool{}
	for _, l := range slices.Backward(lines) {
		switch event := portEvent.FindStringSubmatch(l.text); {
		case event == nil || isQuoted(l):
		case event[2] == "active":
			cameBack[event[1]] = true
		case !cameBack[event[1]]:
			return l
		}
	}
	return nil
}

// isQuoted reports whether a line is a logger's, which only repeats a device's words.
func isQuoted(l *line) bool {
	return logRecord.MatchString(l.trimmed()) && !ncclWarning.MatchString(l.text)
}
