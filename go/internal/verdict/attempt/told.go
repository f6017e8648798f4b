package attempt

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Told marks the losses that rounds have taken up: all that showed before a second, and so many of those in it.
type Told struct {
	Until   int64
	AtUntil int32
}

// untold returns the losses beyond the mark, in the order in which they showed, and moves the mark past them.
func (b *builder) untold(lost Facts) (news Facts) {
	shownAt := b.whenLossesShowed(lost)
	slices.SortStableFunc(lost, func(x, y *Fact) int { return cmp.Compare(shownAt[x], shownAt[y]) })
	var mark Told
	for _, loss := range lost {
		if shownAt[loss] != mark.Until {
			mark = Told{Until: shownAt[loss]}
		}
		if mark.AtUntil++; mark.isBeyond(b.before.Told) {
			news, b.Memory.Told = append(news, loss), mark
		}
	}
	return news
}

func (t Told) isBeyond(other Told) bool {
	return cmp.Or(cmp.Compare(t.Until, other.Until), cmp.Compare(t.AtUntil, other.AtUntil)) > 0
}

func (b *builder) whenLossesShowed(lost Facts) map[*Fact]int64 {
	departedAt := make(map[types.UID]time.Time, len(b.Departures))
	for _, d := range b.Departures {
		departedAt[d.Pod.UID] = d.At
	}
	shownAt := make(map[*Fact]int64, len(lost))
	for _, loss := range lost {
		shownAt[loss] = firstSign(loss, departedAt[loss.Member.UID]).Unix()
	}
	return shownAt
}

// firstSign does not go by when a node fell silent. That can be long before its pod counts as lost, or after.
func firstSign(loss *Fact, departedAt time.Time) time.Time {
	pod := loss.Member.Pod
	signs := []time.Time{cmp.Or(departedAt, deletionBegan(pod)), conditionSince(pod, corev1.DisruptionTarget, corev1.ConditionTrue)}
	if signs = slices.DeleteFunc(signs, time.Time.IsZero); len(signs) == 0 || silentSince(pod).IsZero() {
		signs = append(signs, loss.At)
	}
	return slices.MinFunc(signs, time.Time.Compare)
}
