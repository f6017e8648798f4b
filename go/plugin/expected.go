package plugin

import (
	"maps"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/ownpods"
	"github.com/flyte-elastic/flyte-elastic/go/internal/timing"
)

// expected holds when each pod was asked for that the informer has yet to show.
type expected map[ownpods.PodID]time.Time

// slots also drops the pods that have not come in time.
func (e expected) slots(now time.Time) (slots []ownpods.Slot) {
	maps.DeleteFunc(e, func(_ ownpods.PodID, since time.Time) bool { return now.Sub(since) > timing.PodShows })
	for id := range e {
		slots = append(slots, id.Slot)
	}
	return slots
}
