package attempt

import (
	"cmp"
	"slices"
	"time"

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

// whenLossesShowed goes by its deletion for a pod that was lost with its node, since that loss is dated back to when
// the node fell silent.
func (b *builder) whenLossesShowed(lost Facts) map[*Fact]int64 {
	departedAt := make(map[types.UID]time.Time, len(b.Departures))
	for _, d := range b.Departures {
		departedAt[d.Pod.UID] = d.At
	}
	shownAt := make(map[*Fact]int64, len(lost))
	for _, loss := range lost {
		at := loss.At
		if pod := loss.Member.Pod; loss.Loss.isNodeDeath() {
			at = later(at, cmp.Or(departedAt[pod.UID], deletionBegan(pod)))
		}
		shownAt[loss] = at.Unix()
	}
	return shownAt
}
