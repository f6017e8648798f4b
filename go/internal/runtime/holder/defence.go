package holder

import (
	"context"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/timing"
)

// restPerTouch is how many times its own duration a touch of all pages is followed by none. Both that duration and the
// time in which files push through the cache grow with the memory.
const restPerTouch = 10

// defend drops the parts whose pages the kernel has taken back, and keeps a task that reads many files from causing that.
func (s *shelf) defend(ctx context.Context) {
	var touchedAt time.Time
	for pause := timing.PageCheck; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		slots := s.inUse()
		if pause = timing.PageCheck; len(slots) > 0 {
			memory, began := s.memory(), time.Now()
			if memory.IsCrowdedByFiles() || time.Since(touchedAt) >= timing.PageCheck {
				s.touch(slots)
				touchedAt = began
			}
			if memory.IsCrowdedByFiles() {
				pause = min(max(restPerTouch*time.Since(began), timing.PageTouch), timing.PageCheck)
			} else if memory.IsLimited {
				pause = timing.MemoryPoll
			}
		}
		s.release(slots...)
	}
}

func (s *shelf) touch(slots []*slot) {
	for _, each := range slots {
		if !each.touch() {
			_ = s.dropIfDamaged(each, errDamaged)
		}
	}
}
