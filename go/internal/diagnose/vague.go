package diagnose

import (
	"regexp"
	"slices"
)

// vagueError is one whose reason CUDA or NCCL gives only in a warning before it.
var vagueError = regexp.MustCompile(`(?i)unhandled (cuda|system) error|ncclSystemError|CUDA (unknown error|error: unknown|driver init)|` +
	`unspecified launch failure|no (CUDA )?GPUs?\b|No supported gpu|(CUDA|GPU)\w* (is )?not available|cuda\.is_available|nvidia-smi`)

// ncclWarning is how NCCL logs the reason for an error.
var ncclWarning = regexp.MustCompile(`NCCL WARN `)

func (e *ending) reasonForVagueError() (Cause, bool) {
	at := slices.IndexFunc(e.suspects, func(s suspect) bool { return vagueError.MatchString(s.judged.text()) })
	if at < 0 {
		return Cause{}, false
	}
	vague := e.suspects[at]
	for _, l := range slices.Backward(sinceProgress(e.lines)) {
		isTasksOwn := vague.judged.kind.CanBeEffect() && ncclWarning.MatchString(l.text) && tasksOwnFaults.MatchString(l.text)
		if isTasksOwn || machineFaults.MatchString(l.text) {
			return causeInLine(l, l.text+"\n\n"+vague.detail()), true
		}
	}
	return Cause{}, false
}
