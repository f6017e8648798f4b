package holder

import (
	"context"
	"slices"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/timing"
)

// restPerTouch is how many times its own duration a touch of all pages is followed by none. Both that duration and the
// time in which files push through the cache grow with the memory.
const restPerTouch = 10

// defend lends the pages once the task may need them, and drops the parts of which the kernel has taken some. It keeps a
// task that only reads many files from causing that.
func (s *shelf) defend(ctx context.Context) {
	var touchedAt time.Time
	for pause := timing.PageCheck; ; {
		select {
		case <-ctx.Done():
			return
		case <-s.reserved:
		case <-time.After(pause):
		}
		if pause = timing.PageCheck; !s.tidy() {
			continue
		}
		memory, began := s.memory(), time.Now()
		if pause = memory.NextLook(); !memory.HasPlenty(0) {
			s.locked(func() { _ = s.lendAll() }) // the next snapshot is refused, and says why
		}
		if memory.IsCrowdedByFiles() || time.Since(touchedAt) >= timing.PageCheck {
			s.touchLent()
			touchedAt = began
		}
		if memory.IsCrowdedByFiles() {
			pause = min(max(restPerTouch*time.Since(began), timing.PageTouch), timing.PageCheck)
		}
	}
}

// tidy gives back the slots that have long been idle, but for as much as the next snapshot takes. It reports whether
// any are left.
func (s *shelf) tidy() bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	worthKeeping := s.used()
	s.slots = slices.DeleteFunc(s.slots, func(each *slot) bool {
		if each.users > 0 {
			return false
		}
		if worthKeeping -= each.size; worthKeeping >= 0 || time.Since(each.idleSince) < timing.IdleSlot {
			return false
		}
		unmapPages(each.pages)
		return true
	})
	return len(s.slots) > 0
}

func (s *shelf) touchLent() {
	var lent []*slot
	s.locked(func() {
		for _, each := range s.slots {
			if isLent, _ := each.state(); isLent && each.users > 0 {
				each.users, lent = each.users+1, append(lent, each)
			}
		}
	})
	defer s.release(lent...)
	for _, each := range lent {
		if !each.touch() {
			_ = s.dropIfDamaged(each, errDamaged)
		}
	}
}

// prepareFor has slots ready for the snapshot after a first, where there is plenty of memory. That may come before a
// restart, which should not wait for new pages.
func (s *shelf) prepareFor(first *held) {
	var prepared []*slot
	defer func() { s.release(prepared...) }()
	for _, piece := range first.Pieces {
		if piece.Key != "" || !s.memory().HasPlenty(piece.Size) {
			continue
		}
		if fresh, err := newSlot(piece.Size); err == nil {
			fresh.size, fresh.users, prepared = piece.Size, 1, append(prepared, fresh)
			s.locked(func() { s.slots = append(s.slots, fresh) })
			_, _ = fresh.fill(zeros{}) // it only has to have been written
		}
	}
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}
