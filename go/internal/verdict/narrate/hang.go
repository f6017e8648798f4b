package narrate

import (
	"fmt"
	"strings"

	"github.com/flyte-elastic/flyte-elastic/go/internal/plaintext"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/restart"
)

// rankIn names a rank with its pod and its node.
func rankIn(a *attempt.Attempt, rank int, pod report.Pod) string {
	name := fmt.Sprintf("%d in pod %s", rank, pod.Name)
	if m := a.MemberFor(pod); m != nil && m.Pod.Spec.NodeName != "" {
		name += " on node " + m.Pod.Spec.NodeName
	}
	return name
}

// standstill goes on from a headcount. It has no duration, since each change is an event.
func standstill(a *attempt.Attempt) string {
	switch w := a.Wait(); {
	case w == nil:
		return ""
	case w.Idle:
		return "; for minutes no rank has entered a collective, and none is behind. Rank " + rankIn(a, w.Rank, w.Pod) + restart.At(w.Place)
	case w.How.AllWait():
		return "; all ranks are waiting in " + restart.Collectives[w.How] + ". Rank " + rankIn(a, w.Rank, w.Pod) + restart.At(w.Place)
	case w.How == report.HasReturned:
		return "; the others are waiting for rank " + rankIn(a, w.Rank, w.Pod) + ", which has returned"
	default:
		return "; the others are waiting for rank " + rankIn(a, w.Rank, w.Pod) + restart.At(w.Place)
	}
}

// MovedOn tells of a straggler that has moved on since the last round, or is "".
func MovedOn(a *attempt.Attempt) string {
	w := a.Change.MovedOn
	if w == nil {
		return ""
	}
	if w.How != report.IsBehind {
		return plaintext.Line("The ranks have moved on, after they had waited for " + restart.Span(w.Until.Sub(w.Since)) + restart.At(w.Place))
	}
	return plaintext.Line(fmt.Sprintf("Rank %s has moved on, after the others had waited for %s%s", rankIn(a, w.Rank, w.Pod), restart.Span(w.Until.Sub(w.Since)), restart.At(w.Place)))
}

func (s scene) hung() (string, string) {
	ending := s.HungEnding()
	hang := ending.Hang
	headline := restart.KeptWaiting(hang.Straggler, rankIn(s.Attempt, hang.Rank, ending.Pod), "for "+restart.Span(hang.Waited))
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
	return headline + restart.At(hang.Place), detail
}
