package simulation

import (
	"maps"
	"slices"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/snapshot"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/manifest"
)

// holder stands for a pod's memory and its copying. What it keeps and fetches is decided by the real package.
type holder struct {
	parts map[manifest.Part]*heldPart
	// plan is that of its last seat.
	plan      *snapshot.Plan
	transfers []transfer
}

type heldPart struct {
	follows int64
	since   int
	// isDamaged shows only when the part is read.
	isDamaged bool
}

// transfer is a part on its way from the pod's rank, or else from one of these peers.
type transfer struct {
	part    manifest.Part
	follows int64
	from    []string
	dueAt   int
}

func (s *supervisor) startHolder() {
	if w := s.world; w.task.snapshotEvery > 0 {
		s.parts, s.Keeping.Address, s.Keeping.Machine = map[manifest.Part]*heldPart{}, w.name(s), s.pod.Name
	}
}

func (s *supervisor) put(part manifest.Part, follows int64) {
	for _, id := range s.Keeping.Holdings.Outdated(part.ID, follows, "") {
		s.world.checkDrop(s, id)
		maps.DeleteFunc(s.parts, func(held manifest.Part, _ *heldPart) bool { return held.ID == id })
	}
	s.parts[part] = &heldPart{follows: follows, since: s.world.now}
	s.listParts()
}

func (s *supervisor) drop(part manifest.Part) {
	delete(s.parts, part)
	s.listParts()
}

func (s *supervisor) listParts() {
	s.Keeping.Holdings = snapshot.HoldingsOf(slices.Collect(maps.Keys(s.parts)))
}

// read returns nil unless the pod itself, or one of these that it reaches, has the part intact.
func (s *supervisor) read(part manifest.Part, holders []string) *heldPart {
	for _, address := range append([]string{s.Keeping.Address}, holders...) {
		switch peer := s.world.holders[address]; {
		case peer.exited || peer.parts[part] == nil || peer != s && !s.world.reach(s.pod, peer.pod):
		case peer.parts[part].isDamaged:
			peer.drop(part)
		default:
			return peer.parts[part]
		}
	}
	return nil
}

func (s *supervisor) send(t transfer) {
	t.dueAt = s.world.now + s.world.between(0, 2)
	s.transfers = append(s.transfers, t)
}

func (s *supervisor) takeSeat() {
	s.plan, s.Keeping.Unrestored = s.Order.Snapshots, manifest.ID{}
	if s.plan == nil {
		return
	}
	for _, offer := range s.plan.Offers {
		for _, source := range offer.Sources {
			s.send(transfer{part: offer.Part(source), from: source.From})
		}
	}
}

// moveParts has a rank or a peer that has ended meanwhile leave nothing.
func (s *supervisor) moveParts() {
	due := where(s.transfers, func(t transfer) bool { return t.dueAt <= s.world.now })
	s.transfers = where(s.transfers, func(t transfer) bool { return t.dueAt > s.world.now })
	for _, t := range due {
		switch {
		case t.from != nil:
			if source := s.read(t.part, t.from); source != nil && s.parts[t.part] == nil {
				s.put(t.part, source.follows)
			}
		case s.rank.runs && s.Seat.Origin() == t.part.ID.Origin:
			s.put(t.part, t.follows)
			if partner := s.world.holders[s.plan.Partner]; partner != nil && !partner.Notified {
				partner.send(transfer{part: t.part, from: []string{s.Keeping.Address}})
			}
		}
	}
}

// losePages has the kernel take a part back, or damages one.
func (w *world) losePages() string {
	s := oneOf(w, where(w.supervisors, func(s *supervisor) bool { return len(s.parts) > 0 })...)
	if s == nil {
		return ""
	}
	part, isSeen := oneOf(w, s.Keeping.Holdings.Parts()...), w.oneIn(2)
	if s.parts[part].isDamaged = true; isSeen {
		s.drop(part)
	}
	return part.File() + " in " + s.pod.shortName()
}
