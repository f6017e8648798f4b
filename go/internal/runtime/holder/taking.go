package holder

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/snapshot"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/timing"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/manifest"
)

// givenPiece is one that a rank has to give. Its name lacks the rank's number.
type givenPiece struct {
	manifest.Piece
	Shared bool `json:"shared"`
}

// taking is a snapshot from when the pod's first rank gives its pieces, until its partner holds a copy.
type taking struct {
	id manifest.ID
	// parts are the own one and the shared one, while givers is short of the pod's ranks.
	parts  []*held
	givers int
	// ended is closed once it has its copy, or trouble says why not.
	ended    chan struct{}
	hasEnded bool
	trouble  error
}

func (v visit) snapshot() manifest.ID {
	return manifest.ID{Fit: v.Fit, Step: v.Step, TakenAt: v.TakenAt, Origin: v.seat.Origin()}
}

// abandon keeps the pod's other ranks from waiting for this one.
func (h *Holder) abandon(v visit) error {
	if err := v.snapshot().Check(); err != nil {
		return err
	}
	t := h.join(v.snapshot(), v)
	h.locked(func() { h.end(t, errors.New(v.Why)) })
	return nil
}

func (h *Holder) take(ctx context.Context, v visit) error {
	id := v.snapshot()
	if err := id.Check(); err != nil {
		return err
	}
	t := h.join(id, v)
	given, err := h.receive(id, v)
	h.mutex.Lock()
	defer h.mutex.Unlock()
	switch {
	case err != nil:
		h.end(t, err)
		return err
	case t.hasEnded:
		h.shelf.release(given.slots...)
		return t.trouble
	}
	for i, piece := range v.Pieces {
		part := t.parts[0]
		if piece.Shared {
			part = t.parts[len(t.parts)-1]
		}
		part.Pieces, part.slots = append(part.Pieces, given.Pieces[i]), append(part.slots, given.slots[i])
	}
	if t.givers++; t.givers == id.Processes() {
		for _, part := range t.parts {
			h.shelf.put(part)
		}
		t.parts = nil
		go h.copyToPartner(ctx, t, v)
	}
	return nil
}

// join begins the snapshot for the first of the pod's ranks. By then all have restored, and need no more what was
// fetched only for them.
func (h *Holder) join(id manifest.ID, v visit) *taking {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if h.taking != nil && h.taking.id == id {
		return h.taking
	}
	if h.taking != nil {
		h.end(h.taking, errors.New("the next has begun"))
	}
	h.taking = &taking{id: id, ended: make(chan struct{})}
	for _, part := range id.PartsOf(v.seat.Index) {
		h.taking.parts = append(h.taking.parts, &held{Manifest: manifest.Manifest{Version: manifest.Version, Part: part, Follows: v.Counted}})
	}
	h.pace.Begin(time.Now())
	offer, _ := v.plan.OfferFor(id.Fit)
	h.shelf.drop(func(part *held) bool {
		return slices.ContainsFunc(offer.Sources, func(s snapshot.Source) bool { return !s.Keep && offer.Part(s) == part.Part })
	})
	return h.taking
}

func (h *Holder) receive(id manifest.ID, v visit) (*held, error) {
	wanted := manifest.Manifest{Part: manifest.Part{ID: id}, Follows: v.Counted}
	for _, piece := range v.Pieces {
		piece.Name = fmt.Sprint(v.Rank, ".", piece.Name)
		if err := piece.Check(); err != nil {
			return nil, err
		}
		wanted.Pieces = append(wanted.Pieces, piece.Piece)
	}
	reserved, err := h.shelf.reserve(wanted, true)
	if err != nil {
		return nil, h.explain(err, v)
	}
	var said answer
	for _, piece := range reserved.Pieces {
		said.Wanted = append(said.Wanted, piece.Sums == nil)
	}
	err = v.send(said)
	for i := 0; err == nil && i < len(said.Wanted); i++ {
		if said.Wanted[i] {
			reserved.Pieces[i].Sums, err = reserved.slots[i].fill(v.line)
		}
	}
	if err != nil {
		h.shelf.release(reserved.slots...)
		return nil, err
	}
	return reserved, nil
}

// explain says how much memory would do, if that is what this pod or its partner lacks.
func (h *Holder) explain(err error, v visit) error {
	if !errors.Is(err, errNoRoom) {
		return err
	}
	sizes := map[bool]int64{}
	for _, piece := range v.Pieces {
		sizes[piece.Key != ""] += piece.Size
	}
	return errors.New(h.shelf.memory().Shortage(snapshot.Footprint(v.seat.Origin(), sizes[false], sizes[true])))
}

func (h *Holder) copyToPartner(ctx context.Context, t *taking, v visit) {
	var err error
	if v.plan.Partner != "" {
		err = h.fromAny(ctx, []string{v.plan.Partner}, func(partner *line) error {
			partner.patience = timing.Save // its own reads are bounded
			return partner.ask(peerRequest{Do: copyParts, Part: manifest.Part{ID: t.id, Worker: v.seat.Index}, From: h.address}, &peerAnswer{})
		})
	}
	if err != nil && !errors.Is(err, errNoRoom) {
		err = fmt.Errorf("a snapshot could not be copied to another pod: %w", err)
	}
	err = h.explain(err, v)
	h.locked(func() { h.end(t, err) })
}

// end is called with the mutex held.
func (h *Holder) end(t *taking, trouble error) {
	if t.hasEnded {
		return
	}
	for _, part := range t.parts {
		h.shelf.release(part.slots...)
	}
	t.parts, t.hasEnded, t.trouble = nil, true, trouble
	close(t.ended)
	if trouble != nil && t == h.taking {
		h.pace.Postpone(time.Now())
	}
}

// describe is called with the mutex held.
func (h *Holder) describe(t *taking, said *answer) {
	switch {
	case t == nil:
	case !t.hasEnded:
		said.Wait = max(said.Wait, timing.Tick.Seconds())
	case t.trouble != nil:
		said.Trouble = t.trouble.Error()
	case slices.ContainsFunc(t.id.PartsOf(h.seat.Index), func(part manifest.Part) bool { return !h.shelf.has(part) }):
		said.Trouble = "the kernel has taken a snapshot's memory back, since the task or its node needed it"
	default:
		said.Copied = t.id.TakenAt
	}
}
