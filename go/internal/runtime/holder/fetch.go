package holder

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/snapshot"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/manifest"
)

// fetchesAtOnce is enough to fill a link, and leaves a starting rank its CPUs.
const fetchesAtOnce = 4

// fetchOffered fetches what a pod is to keep, and all that its ranks need of the first offer. What fails is tried again
// when a rank reads it.
func (h *Holder) fetchOffered(ctx context.Context, plan *snapshot.Plan) {
	var group errgroup.Group
	group.SetLimit(fetchesAtOnce)
	for i, offer := range plan.Offers {
		for _, source := range offer.Sources {
			if i == 0 || source.Keep {
				group.Go(func() error { return h.fetch(ctx, offer.Part(source), source.From, false) })
			}
		}
	}
	_ = group.Wait()
}

// fetch puts a part on the shelf, from any of its holders.
func (h *Holder) fetch(ctx context.Context, part manifest.Part, holders []string, mayEvict bool) error {
	for {
		isOwnTry := false
		_, err, _ := h.fetches.Do(part.File(), func() (any, error) {
			if isOwnTry = true; h.shelf.has(part) {
				return nil, nil //nolint:nilnil // there is no value
			}
			return nil, h.fromAny(ctx, holders, func(peer *line) error { return h.fetchFrom(peer, part, mayEvict) })
		})
		if err == nil || isOwnTry {
			return err
		}
	}
}

// fromAny tries other pods in any order, so that they share the load.
func (h *Holder) fromAny(ctx context.Context, holders []string, try func(*line) error) error {
	err := errors.New("no other pod holds it")
	for _, i := range rand.Perm(len(holders)) {
		var peer *line
		if holders[i] == h.address {
			continue
		}
		if peer, err = h.dial(ctx, holders[i]); err != nil {
			continue
		}
		err = try(peer)
		if peer.hangUp(); err == nil || errors.Is(err, errNoRoom) {
			break
		}
	}
	return err
}

func describe(peer *line, part manifest.Part) (manifest.Manifest, error) {
	var answer peerAnswer
	if err := peer.ask(peerRequest{Do: describePart, Part: part}, &answer); err != nil {
		return answer.Manifest, err
	}
	return answer.Manifest, answer.Manifest.Check(part)
}

func (h *Holder) fetchFrom(peer *line, part manifest.Part, mayEvict bool) error {
	described, err := describe(peer, part)
	if err != nil {
		return err
	}
	reserved, err := h.shelf.reserve(described, mayEvict)
	if err != nil {
		return err
	}
	for i, piece := range described.Pieces {
		sums := &reserved.Pieces[i].Sums
		if *sums == nil {
			if err = peer.ask(peerRequest{Do: sendPiece, Part: part, Piece: piece.Name}, &peerAnswer{}); err == nil {
				*sums, err = reserved.slots[i].fill(peer)
			}
		}
		if err == nil && !slices.Equal(*sums, piece.Sums) {
			err = errDamaged
		}
		if err != nil {
			h.shelf.release(reserved.slots...)
			return err
		}
	}
	h.shelf.put(reserved)
	return nil
}

// reading is one piece on its way to a rank. Where one source fails, the next goes on from there.
type reading struct {
	part manifest.Part
	name string
	rank io.Writer
	// announce is called with the size, before the first byte.
	announce    func(size int64) error
	isAnnounced bool
	offset      int64
}

func (r *reading) from(source io.Reader, piece manifest.Piece) (err error) {
	if !r.isAnnounced {
		if r.isAnnounced, err = true, r.announce(piece.Size); err != nil {
			return err
		}
	}
	r.offset, err = relay(r.rank, source, piece, r.offset)
	return err
}

// readHeld keeps the part for the pod's other ranks, if there is room. Otherwise it passes the bytes through.
func (h *Holder) readHeld(ctx context.Context, r *reading, holders []string) error {
	if h.fetch(ctx, r.part, holders, false) == nil && h.readShelf(r) == nil {
		return nil
	}
	return h.fromAny(ctx, holders, func(peer *line) error {
		described, err := describe(peer, r.part)
		if err != nil {
			return err
		}
		piece, err := described.Piece(r.name)
		if err != nil {
			return err
		}
		if err := peer.ask(peerRequest{Do: sendPiece, Part: r.part, Piece: r.name, Offset: r.offset}, &peerAnswer{}); err != nil {
			return err
		}
		return r.from(peer, piece)
	})
}

func (h *Holder) readShelf(r *reading) error {
	opened, err := h.shelf.open(r.part)
	if err != nil {
		return err
	}
	defer h.shelf.release(opened.slots...)
	piece, content, err := opened.find(r.name)
	if err != nil {
		return err
	}
	return h.shelf.dropIfDamaged(content, r.from(content.from(r.offset), piece))
}
