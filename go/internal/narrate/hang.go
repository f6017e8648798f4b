package narrate

import (
	"fmt"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/attempt"
	"github.com/flyte-elastic/flyte-elastic/go/internal/plaintext"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/report"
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

// standstill goes on from a headcount. It has no duration, since each change is an event.
func standstill(a *attempt.Attempt) string {
	switch w := a.Wait(); {
	case w == nil:
		return ""
	case w.Idle:
		return "; for minutes no rank has entered a collective, and none is behind. Rank " + rankIn(a, w.Rank, w.Pod) + at(w.Place)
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
	return plaintext.Line(fmt.Sprintf("Rank %s has moved on, after the others had waited for %s%s", rankIn(a, w.Rank, w.Pod), span(w.Until.Sub(w.Since)), at(w.Place)))
}

func (s scene) hung() (string, string) {
	ending := s.HungEnding()
	hang := ending.Hang
	headline := fmt.Sprintf("Rank %s kept the others waiting for %s", rankIn(s.Attempt, hang.Rank, ending.Pod), span(hang.Waited))
	if hang.Times > 0 {
		headline += fmt.Sprintf(", %d times in the same place", hang.Times)
	} else {
		headline += ", until they timed out"
	}
	if ending.Traceback == "" {
		return headline + at(hang.Place), ""
	}
	return headline + at(hang.Place), "Its stack (most recent call last):\n" + ending.Traceback
}

// span is a duration as a person would give it.
func span(d time.Duration) string {
	if d < time.Minute {
		return fmt.Sprintf("%.1f s", d.Seconds())
	}
	return d.Round(time.Second).String()
}
