package holder

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/snapshot"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/manifest"
)

// request is the one line that a rank sends on a connection. Its Do says which other fields it has. testdata/shim has one
// of each.
type request struct {
	Do    verb   `json:"do"`
	Rank  int    `json:"rank"`
	Ranks int    `json:"ranks"`
	Fit   string `json:"fit"`
	// Counted is the TakenAt of the fit's last snapshot that counts, or 0.
	Counted int64 `json:"counted"`

	// Spent is the seconds that snapshots have held the rank up since it last asked.
	Spent       float64 `json:"spent"`
	WaitForCopy bool    `json:"waitForCopy"`

	Step    int          `json:"step"`
	TakenAt int64        `json:"takenAt"`
	Pieces  []givenPiece `json:"pieces"`
	Why     string       `json:"why"`

	Found found `json:"found"`
	// Giver is the rank whose piece is to be read.
	Giver  int    `json:"giver"`
	Name   string `json:"name"`
	Shared bool   `json:"shared"`
}

type verb string

const (
	// begin asks whether a training is to take snapshots at all.
	begin verb = "begin"
	// find names the fit. Rank 0 is told from which snapshot all are to resume.
	find verb = "find"
	read verb = "read"
	// spoil gives up a snapshot that the rank has failed to restore.
	spoil verb = "spoil"
	// due asks how the last snapshot has fared, and when the next is to be taken.
	due verb = "due"
	// give is followed by the bytes of the pieces that the answer wants.
	give verb = "give"
	// abandon says that the rank cannot give its pieces after all.
	abandon verb = "abandon"
	// forget drops a fit's snapshots.
	forget verb = "forget"
	// carry offers the connection as a courier's.
	carry verb = "carry"
)

// found is a whole snapshot. Place is nil unless it is in the blob store.
type found struct {
	ID    manifest.ID `json:"snapshot"`
	Place *int        `json:"place"`
}

type answer struct {
	refusable
	// Sharers is how many ranks, from 0 on, give a slice of what all share. It is 0 where none takes snapshots.
	Sharers int    `json:"sharers,omitempty"`
	Found   *found `json:"found,omitempty"`
	// Others are the fits that do have a snapshot.
	Others []string `json:"others,omitempty"`
	Size   int64    `json:"size,omitempty"`
	// Wait is the seconds until the next is due. Copied is the TakenAt of the last, if the pod's parts have their copies.
	Wait   float64 `json:"wait,omitempty"`
	Copied int64   `json:"copied,omitempty"`
	// Trouble says why the last has none, if it never will.
	Trouble string `json:"trouble,omitempty"`
	// IsEnough is true if the task's own save need not follow the snapshot before a restart.
	IsEnough bool   `json:"isEnough,omitempty"`
	Wanted   []bool `json:"wanted,omitempty"`
}

// visit is one request, with the seat in which it was made.
type visit struct {
	request
	*line
	seat wire.Seat
	plan *snapshot.Plan
}

// serveRank leaves an error of the connection to the rank, which finds it ended.
func (h *Holder) serveRank(ctx context.Context, rank *line) {
	v := visit{line: rank}
	if rank.receive(&v.request) == nil && v.Do == carry {
		h.archive.couriers.arrive(rank)
		return
	}
	defer rank.hangUp()
	h.locked(func() { v.seat, v.plan = h.seat, h.plan })
	said, err := h.answer(ctx, v)
	if err != nil {
		said = answer{refusable: refusable{Refusal: err.Error()}}
	}
	if !errors.Is(err, errCutShort) {
		_ = rank.send(said)
	}
}

// errCutShort is for a read that has begun, in which the rank would take an answer for the piece's bytes.
var errCutShort = errors.New("the piece is cut short")

func (h *Holder) answer(ctx context.Context, v visit) (answer, error) {
	isSeated := v.plan != nil && v.Ranks == v.seat.Ranks && v.Rank/v.seat.Origin().Processes() == v.seat.Index
	switch {
	case v.Do == begin && isSeated:
		return answer{Sharers: v.seat.Origin().Sharers() * v.seat.Origin().Processes()}, nil
	case v.Do == begin:
		return answer{}, nil
	case !isSeated:
		return answer{}, errors.New("the rank is not of this pod's generation")
	case v.Do == find:
		return h.find(ctx, v)
	case v.Do == read:
		return answer{}, h.read(ctx, v)
	case v.Do == due:
		return h.due(ctx, v), nil
	case v.Do == give:
		return answer{}, h.take(ctx, v)
	case v.Do == abandon:
		return answer{}, h.abandon(v)
	case v.Do == spoil:
		h.locked(func() { h.unrestored = v.Found.ID })
		h.noteChange()
	case v.Do == forget:
		h.shelf.drop(func(part *held) bool { return part.Part.ID.Fit == v.Fit })
		if v.Rank == 0 {
			h.archive.revoke(ctx, time.Now())
		}
	default:
		return answer{}, errors.New("the request is unknown")
	}
	return answer{}, nil
}

// find goes to the blob store only for a fit that has no snapshot in memory.
func (h *Holder) find(ctx context.Context, v visit) (said answer, _ error) {
	h.shelf.reach(v.Fit)
	h.locked(func() { h.counted[v.Fit] = 0 })
	if v.Rank != 0 {
		return said, nil
	}
	if offer, isHeld := v.plan.OfferFor(v.Fit); isHeld {
		if !h.archive.isInOrder() {
			go h.archive.survey(ctx) // a notice needs to know whether the store can be written
		}
		return answer{Found: &found{ID: offer.ID}}, nil
	}
	for _, offer := range v.plan.Offers {
		said.Others = append(said.Others, offer.ID.Fit)
	}
	surveyed := h.archive.survey(ctx)
	for _, stored := range snapshot.ChooseStored(surveyed.listings, snapshot.Needs{Origin: v.seat.Origin(), Spoilt: v.plan.Spoilt}) {
		switch {
		case stored.ID.Fit != v.Fit:
			said.Others = append(said.Others, stored.ID.Fit)
		case stored.ID.Processes() != v.seat.Origin().Processes():
			return said, fmt.Errorf("its snapshot is from %d ranks on %d workers", stored.ID.Ranks, stored.ID.Workers)
		default:
			return answer{Found: &found{ID: stored.ID, Place: &stored.Place}}, nil
		}
	}
	switch {
	case slices.ContainsFunc(v.plan.Spoilt, func(id manifest.ID) bool { return id.Fit == v.Fit }):
		return said, errors.New("its snapshot could not be restored")
	case surveyed.err != nil && len(h.Places) > 1:
		return said, fmt.Errorf("the snapshots of earlier attempts cannot be listed: %w", surveyed.err)
	default:
		return said, nil
	}
}

func (h *Holder) read(ctx context.Context, v visit) (err error) {
	if v.Found.ID.Check() != nil || v.Found.ID.Fit != v.Fit {
		return errors.New("that is no snapshot of this fit")
	}
	r := &reading{
		part: manifest.Part{ID: v.Found.ID, Worker: v.Giver / v.Found.ID.Processes(), Shared: v.Shared}, name: fmt.Sprint(v.Giver, ".", v.Name),
		rank: v.line, announce: func(size int64) error { return v.send(answer{Size: size}) },
	}
	if v.Found.Place == nil {
		err = h.readHeld(ctx, r, v.plan.Holders(r.part))
	} else {
		err = h.archive.read(ctx, *v.Found.Place, r)
	}
	if err != nil && r.isAnnounced {
		return errCutShort
	}
	return err
}

func (h *Holder) due(ctx context.Context, v visit) (said answer) {
	h.archive.restart.end()
	if v.Rank == v.seat.FirstRank {
		h.charge(time.Duration(v.Spent * float64(time.Second)))
	}
	var last *taking
	h.locked(func() { last, h.counted[v.Fit] = h.taking, v.Counted })
	if last != nil && v.WaitForCopy {
		select {
		case <-last.ended:
		case <-ctx.Done():
		}
	}
	h.locked(func() {
		said.Wait, said.IsEnough = h.pace.Wait(time.Now()).Seconds(), !h.leavesNoQuorum && (v.Rank != 0 || h.archive.isInOrder())
		h.describe(last, &said)
	})
	return said
}
