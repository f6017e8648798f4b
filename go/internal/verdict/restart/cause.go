package restart

import (
	"cmp"
	"fmt"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
)

var regroupingPhrases = map[report.Reason]string{
	report.Notified:     "was told to stop",
	report.Vanished:     "was lost",
	report.FellSilent:   "stopped answering",
	report.Joined:       "joined",
	report.Raised:       "failed, which spent one of max_restarts: ",
	report.Broken:       "met a fault of its machine: ",
	report.Disconnected: "lost its connections to the other ranks",
	report.Unrestored:   "could not restore a snapshot, which was given up",
}

var waitEndings = map[report.Reason]string{
	report.Hung:      "for hang-timeout",
	report.Straggled: "until they timed out, which spent one of max_restarts",
	report.Stuck:     "until they timed out",
}

// Why says what ended a generation.
func Why(cause report.Cause) string {
	if cause.Reason == report.Resized {
		return "the ranks had to start again to keep the run's global batch"
	}
	who := cmp.Or(cause.Pod.Name, "a worker")
	if until, waited := waitEndings[cause.Reason]; waited {
		return KeptWaiting(cause.Straggler, fmt.Sprintf("%d in %s", cause.Straggler.Rank, who), until) + At(cause.Straggler.Place)
	}
	return who + " " + cmp.Or(regroupingPhrases[cause.Reason], string(cause.Reason)) + cause.Error
}

// At adds a line of the task's code to a sentence.
func At(place string) string {
	if place == "" {
		return ""
	}
	return ", at " + place
}

// Collectives names what all ranks wait in.
var Collectives = map[report.Standstill]string{
	report.InOneCollective: "one collective that does not end", report.InDifferentCollectives: "different collectives",
}

// KeptWaiting is given the straggler's name, and how long the wait lasted.
func KeptWaiting(straggler report.Straggler, rank, howLong string) string {
	switch {
	case straggler.How.AllWait():
		return "all ranks waited in " + Collectives[straggler.How] + " " + howLong
	case straggler.How == report.HasReturned:
		return "rank " + rank + " had returned, and kept the others waiting " + howLong
	default:
		return "rank " + rank + " kept the others waiting " + howLong
	}
}
