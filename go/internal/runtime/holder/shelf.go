package holder

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/snapshot"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/manifest"
)

var (
	errNoRoom  = errors.New("there is no room")
	errNotHeld = errors.New("that part is not held here")
)

// held is a manifest with a slot for each of its pieces. A piece without sums is yet to be filled.
type held struct {
	manifest.Manifest
	slots []*slot
}

func (h *held) find(name string) (manifest.Piece, *slot, error) {
	piece, err := h.Piece(name)
	if err != nil {
		return piece, nil, err
	}
	return piece, h.slots[slices.IndexFunc(h.Pieces, func(p manifest.Piece) bool { return p.Name == name })], nil
}

// shelf has the parts that a pod holds in full.
type shelf struct {
	readMemory func() snapshot.Memory
	onChange   func()
	// reserved has a value once there are slots that defend has yet to look after.
	reserved chan struct{}

	mutex sync.Mutex
	parts map[manifest.Part]*held
	// slots are all that are mapped, idle ones included.
	slots []*slot
	// awaited is the fit that the last restart interrupted, until the script has come to it again.
	awaited string
}

func (s *shelf) locked(do func()) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	do()
}

func (s *shelf) holdings() snapshot.Holdings {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.list()
}

func (s *shelf) list() snapshot.Holdings {
	return snapshot.HoldingsOf(slices.Collect(maps.Keys(s.parts)))
}

func (s *shelf) memory() snapshot.Memory {
	memory := s.readMemory()
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, each := range s.slots {
		_, unlent := each.state()
		memory.Unlent += unlent
	}
	return memory
}

func (s *shelf) has(part manifest.Part) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.parts[part] != nil
}

func (s *shelf) await(fit string) {
	s.locked(func() { s.awaited = fit })
}

func (s *shelf) reach(fit string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.awaited == fit {
		s.awaited = ""
	}
}

// reserve returns slots for a manifest's pieces, to be put or released. A piece that is held already comes with its sums.
func (s *shelf) reserve(m manifest.Manifest, mayEvict bool) (*held, error) {
	memory := s.memory()
	room := memory.Room()
	s.mutex.Lock()
	defer s.mutex.Unlock()
	reserved := &held{Manifest: m, slots: make([]*slot, len(m.Pieces))}
	reserved.Pieces = slices.Clone(m.Pieces)
	needed := s.share(reserved)
	s.dropSnapshots(s.list().Outdated(m.Part.ID, m.Follows, s.awaited)...)
	for _, id := range s.list().Expendable(m.Part.ID.Fit, s.awaited) {
		if mayEvict && s.used()+needed > room {
			s.dropSnapshots(id)
		}
	}
	err := errNoRoom
	if s.used()+needed <= room {
		err = s.assign(reserved)
	}
	if err == nil && !memory.HasPlenty(needed) {
		err = s.lendAll()
	}
	if err != nil {
		s.leave(reserved.slots)
		return nil, err
	}
	signal(s.reserved)
	return reserved, nil
}

// share gives pieces the slots of their equals, and returns the size of the others.
func (s *shelf) share(reserved *held) (needed int64) {
	for i, piece := range reserved.Pieces {
		reserved.Pieces[i].Sums, needed = nil, needed+piece.Size
		isEqual := func(other manifest.Piece) bool {
			return piece.Key != "" && other.Key == piece.Key && other.Size == piece.Size
		}
		for _, other := range s.parts {
			if j := slices.IndexFunc(other.Pieces, isEqual); j >= 0 {
				reserved.Pieces[i].Sums, reserved.slots[i], needed = other.Pieces[j].Sums, other.slots[j], needed-piece.Size
				other.slots[j].users++
				break
			}
		}
	}
	return needed
}

func (s *shelf) assign(reserved *held) error {
	for i, piece := range reserved.Pieces {
		if reserved.slots[i] != nil {
			continue
		}
		j := slices.IndexFunc(s.slots, func(idle *slot) bool { return idle.users == 0 && idle.suits(piece.Size) })
		if j < 0 {
			created, err := newSlot(piece.Size)
			if err != nil {
				return err
			}
			j, s.slots = len(s.slots), append(s.slots, created)
		}
		reserved.slots[i], s.slots[j].users = s.slots[j], 1
		s.slots[j].clear(piece.Size)
	}
	return nil
}

func (s *shelf) lendAll() (err error) {
	for _, each := range s.slots {
		err = errors.Join(err, each.lend())
	}
	return err
}

func (s *shelf) used() (bytes int64) {
	for _, each := range s.slots {
		if each.users > 0 {
			bytes += each.size
		}
	}
	return bytes
}

func (s *shelf) put(part *held) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.dropParts(func(h *held) bool { return h.Part == part.Part })
	isFirst := !slices.ContainsFunc(s.list().IDs(), func(id manifest.ID) bool { return id != part.Part.ID })
	if s.parts[part.Part] = part; isFirst && part.Follows == 0 {
		go s.prepareFor(part)
	}
	s.onChange()
}

// open keeps a part's slots as they are, until they are released.
func (s *shelf) open(part manifest.Part) (*held, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	opened := s.parts[part]
	if opened == nil {
		return nil, errNotHeld
	}
	for _, each := range opened.slots {
		each.users++
	}
	return opened, nil
}

func (s *shelf) release(slots ...*slot) {
	s.locked(func() { s.leave(slots) })
}

func (s *shelf) leave(slots []*slot) {
	for _, each := range slots {
		if each != nil {
			each.users, each.idleSince = each.users-1, time.Now()
		}
	}
}

func (s *shelf) drop(matches func(*held) bool) {
	s.locked(func() { s.dropParts(matches) })
}

// dropIfDamaged passes on an error from reading the slot.
func (s *shelf) dropIfDamaged(read *slot, err error) error {
	if errors.Is(err, errDamaged) {
		s.drop(func(h *held) bool { return slices.Contains(h.slots, read) })
	}
	return err
}

func (s *shelf) dropSnapshots(ids ...manifest.ID) {
	s.dropParts(func(h *held) bool { return slices.Contains(ids, h.Part.ID) })
}

func (s *shelf) dropParts(matches func(*held) bool) {
	for part, each := range s.parts {
		if matches(each) {
			delete(s.parts, part)
			s.leave(each.slots)
			s.onChange()
		}
	}
}
