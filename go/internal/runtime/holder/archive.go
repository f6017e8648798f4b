package holder

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/snapshot"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/manifest"
)

// probeFile is written and removed, to learn whether that is allowed.
const probeFile = "probe"

// archive is the snapshots in the blob store, which outlive the attempt.
type archive struct {
	places   []string
	couriers *couriers
	onChange func()
	restart  restart
	// busy counts what is yet to be written.
	busy     atomic.Int32
	canWrite atomic.Bool
	// tried is used only by the supervisor's own goroutine.
	tried map[manifest.Part]bool
	// lastWrite is closed once all so far have ended.
	lastWrite atomic.Pointer[chan struct{}]

	surveying sync.Mutex
	surveyed  atomic.Pointer[survey]
}

// survey has no listings if any has failed, since that may have the mark of an error.
type survey struct {
	listings []snapshot.Listing
	err      error
}

func newArchive(places []string, couriers *couriers, onChange func()) *archive {
	return &archive{places: places, couriers: couriers, onChange: onChange, tried: map[manifest.Part]bool{}}
}

// isInOrder is false where snapshots should be written there, and are not known to be.
func (a *archive) isInOrder() bool { return len(a.places) == 0 || a.canWrite.Load() }

func (a *archive) url(place int, path string) string { return a.places[place] + "/" + path }

func (a *archive) forgetSurvey() { a.surveyed.Store(nil) }

// survey lists all places, once for each generation. A first attempt has little to find, and does not insist.
func (a *archive) survey(ctx context.Context) survey {
	a.surveying.Lock()
	defer a.surveying.Unlock()
	if known := a.surveyed.Load(); known != nil {
		return *known
	}
	var found survey
	listAll := func(courier *line) error {
		var listings []snapshot.Listing
		for place := range a.places {
			listing, err := a.list(courier, place)
			if err != nil {
				return err
			}
			listings = append(listings, listing)
		}
		found.listings = listings
		return nil
	}
	if len(a.places) > 1 {
		found.err = a.couriers.persistently(ctx, listAll)
	} else if len(a.places) == 1 {
		found.err = a.couriers.with(ctx, listAll)
	}
	err := found.err
	if err == nil && !a.isInOrder() {
		err = a.couriers.with(ctx, a.probe)
	}
	if err != nil {
		log.Printf("snapshots will not outlive this attempt, since the blob store cannot be used: %v", err)
	}
	a.surveyed.Store(&found)
	return found
}

func (a *archive) probe(courier *line) error {
	if err := put(courier, a.url(0, probeFile), nil); err != nil {
		return err
	}
	a.canWrite.Store(true)
	_ = courier.ask(errand{Do: removeFiles, URL: a.url(0, probeFile)}, &receipt{}) // snapshots need no right to delete
	return nil
}

func (a *archive) list(courier *line, place int) (snapshot.Listing, error) {
	var listed receipt
	err := courier.ask(errand{Do: listFiles, URL: a.places[place]}, &listed)
	return snapshot.List(listed.Paths), err
}

func put(courier *line, url string, content []byte) error {
	return putFrom(courier, url, int64(len(content)), func() error {
		_, err := bytes.NewReader(content).WriteTo(courier)
		return err
	})
}

func putFrom(courier *line, url string, size int64, write func() error) error {
	var done receipt
	if err := courier.send(errand{Do: putFile, URL: url, Size: size}); err != nil {
		return err
	}
	if err := write(); errors.Is(err, errDamaged) {
		return err
	}
	if err := courier.receive(&done); err != nil { // its answer says more than a write that it has refused
		return err
	}
	return done.refused()
}

// inBackground runs one write after the other.
func (a *archive) inBackground(what string, write func() error) {
	ended := make(chan struct{})
	before := a.lastWrite.Swap(&ended)
	a.busy.Add(1)
	go func() {
		defer close(ended)
		if before != nil {
			<-*before
		}
		if err := write(); err != nil {
			log.Printf("could not write %s to the blob store: %v", what, err)
		}
		a.busy.Add(-1)
		a.onChange()
	}()
}

// revoke has no snapshot from before that time resumed from.
func (a *archive) revoke(ctx context.Context, at time.Time) {
	if len(a.places) > 0 {
		mark := func(courier *line) error { return put(courier, a.url(0, manifest.ErrorFile(at.UnixMilli())), nil) }
		a.restart.end() // the mark comes after any write that waits for it
		a.inBackground("that its snapshots are out of date", func() error { return a.couriers.persistently(ctx, mark) })
	}
}

// write tries each part once. It keeps their slots meanwhile, since training may go on.
func (a *archive) write(ctx context.Context, from *shelf, parts []manifest.Part) {
	for _, part := range parts {
		if len(a.places) == 0 || a.tried[part] {
			continue
		}
		if opened, err := from.open(part); err == nil {
			a.tried[part] = true
			a.inBackground("a snapshot", func() error {
				defer from.release(opened.slots...)
				a.restart.await()
				return a.couriers.persistently(ctx, func(courier *line) error { return a.writePart(courier, opened) })
			})
		}
	}
}

func (a *archive) writePart(courier *line, part *held) error {
	if listing, err := a.list(courier, 0); err != nil || !listing.Lacks(part.Part) {
		return err
	}
	for i, piece := range part.Pieces {
		err := putFrom(courier, a.url(0, part.Part.FileOf(piece.Name)), piece.Size, func() error {
			_, err := relay(yielding{courier, &a.restart}, part.slots[i].from(0), piece, 0)
			return err
		})
		if err != nil {
			return err
		}
	}
	described, err := json.Marshal(part.Manifest)
	if err != nil {
		return err
	}
	if err := put(courier, a.url(0, part.Part.File()), described); err != nil {
		return err
	}
	log.Printf("wrote part %s of the snapshot of step %d to the blob store", part.Part.Name(), part.Part.ID.Step)
	listing, err := a.list(courier, 0)
	for _, id := range listing.Outdated() {
		_ = courier.ask(errand{Do: removeFiles, URL: a.url(0, id.Folder())}, &receipt{}) // another pod may be doing the same
	}
	return err
}

func (a *archive) read(ctx context.Context, place int, r *reading) error {
	if place < 0 || place >= len(a.places) {
		return errors.New("the task has no such place")
	}
	return a.couriers.with(ctx, func(courier *line) error {
		described, err := a.describe(courier, place, r.part)
		if err != nil {
			return err
		}
		piece, err := described.Piece(r.name)
		if err != nil {
			return err
		}
		var file receipt
		if err := courier.ask(errand{Do: getFile, URL: a.url(place, r.part.FileOf(r.name))}, &file); err != nil {
			return err
		}
		if file.Size != piece.Size {
			return errDamaged
		}
		return r.from(courier, piece)
	})
}

func (a *archive) describe(courier *line, place int, part manifest.Part) (described manifest.Manifest, _ error) {
	var file receipt
	if err := courier.ask(errand{Do: getFile, URL: a.url(place, part.File())}, &file); err != nil {
		return described, err
	}
	content, err := io.ReadAll(io.LimitReader(courier, min(file.Size, maxLine)))
	if err != nil {
		return described, err
	}
	if err := json.Unmarshal(content, &described); err != nil {
		return described, err
	}
	return described, described.Check(part)
}
