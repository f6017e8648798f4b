package narrate

import (
	"fmt"
	"strings"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/plaintext"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
)

// rankIn names a rank with its pod and its node.
func rankIn(a *attempt.Attempt, rank int, pod report.Pod) string {
	name := fmt.Sprintf("%d in pod %s", rank, pod.Name)
	if m := a.MemberFor(pod); m != nil && m.Pod.Spec.NodeName != "" {
		name += " on node " + m.Pod.Spec.NodeName
	}
	return name
}

func at(place string) string {
	if place == "" {
		return ""
	}
	return ", at " + place
}

var collectives = map[report.Standstill]string{
	report.InOneCollective: "one collective that does not end", report.InDifferentCollectives: "different collectives",
}

// keptWaiting is given the straggler's name, and how long the wait lasted.
func keptWaiting(straggler report.Straggler, rank, howLong string) string {
	switch {
	case straggler.How.AllWait():
		return "all ranks waited in " + collectives[straggler.How] + " " + howLong
	case straggler.How == report.HasReturned:
		return "rank " + rank + " had returned, and kept the others waiting " + howLong
	default:
		return "rank " + rank + " kept the others waiting " + howLong
	}
}

// standstill goes on from a headcount. It has no duration, since each change is an event.
func standstill(a *attempt.Attempt) string {
	switch w := a.Wait(); {
	case w == nil:
		return ""
	case w.Idle:
		return "; for minutes no rank has entered a collective, and none is behind. Rank " + rankIn(a, w.Rank, w.Pod) + at(w.Place)
	case w.How.AllWait():
		return "; all ranks are waiting in " + collectives[w.How] + ". Rank " + rankIn(a, w.Rank, w.Pod) + at(w.Place)
	case w.How == report.HasReturned:
		return "; the others are waiting for rank " + rankIn(a, w.Rank, w.Pod) + ", which has returned"
	default:
		return "; the others are waiting for rank " + rankIn(a, w.Rank, w.Pod) + at(w.Place)
	}
}

// MovedOn tells of a straggler that has moved on since the last round, or is "".
func MovedOn(a *attempt.Attempt) string {
	w := a.Change.MovedOn
	if w == nil {
		return ""
	}
	if w.How != report.IsBehind {
		return plaintext.Line("The ranks have moved on, after they had waited for " + span(w.Until.Sub(w.Since)) + at(w.Place))
	}
	return plaintext.Line(fmt.Sprintf("Rank %s has moved on, after the others had waited for %s%s", rankIn(a, w.Rank, w.Pod), span(w.Until.Sub(w.Since)), at(w.Place)))
}

func (s scene) hung() (string, string) {
	ending := s.HungEnding()
	hang := ending.Hang
	headline := keptWaiting(hang.Straggler, rankIn(s.Attempt, hang.Rank, ending.Pod), "for "+span(hang.Waited))
	headline = strings.ToUpper(headline[:1]) + headline[1:]
	if hang.Times > 0 {
		headline += fmt.Sprintf(", %d times in the same place", hang.Times)
	} else {
		headline += ", until they timed out"
	}
	var detail string
	if hang.How == report.HasReturned || hang.How == report.InDifferentCollectives {
		detail = unevenSteps + ". Each pod's log has the stacks of its ranks.\n\n"
	}
	if ending.Traceback != "" {
		detail += fmt.Sprintf("The stack of rank %d (most recent call last):\n%s", hang.Rank, ending.Traceback)
	}
	return headline + at(hang.Place), detail
}

// span is a duration as a person would give it.
func span(d time.Duration) string {
	if d < time.Minute {
		return fmt.Sprintf("%.1f s", d.Seconds())
	}
	return d.Round(time.Second).String()
}
