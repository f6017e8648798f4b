package plugin

import (
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/ownpods"
	"github.com/flyte-elastic/flyte-elastic/go/internal/timing"
)

// expected holds when each pod was asked for that the informer has yet to show.
type expected map[ownpods.PodID]time.Time

func (w *watch) expect(key types.NamespacedName, id ownpods.PodID) {
	w.with(key, func(f *jobPods) { f.task.expected[id] = w.clock.Now() })
}

func (w *watch) stopExpecting(key types.NamespacedName, id ownpods.PodID) {
	w.with(key, func(f *jobPods) { delete(f.task.expected, id) })
}

// slots also drops the pods that have not come in time.
func (e expected) slots(now time.Time) (slots []ownpods.Slot) {
	maps.DeleteFunc(e, func(_ ownpods.PodID, since time.Time) bool { return now.Sub(since) > timing.PodShows })
	for id := range e {
		slots = append(slots, id.Slot)
	}
	return slots
}
