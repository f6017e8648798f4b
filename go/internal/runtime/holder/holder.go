// Package holder keeps snapshots in a pod's supervisor, which outlives its ranks. It takes them from the ranks and gives
// them back, copies them to and from other pods, and writes them to the blob store. Package snapshot decides.
package holder

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/snapshot"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/manifest"
)

// Options configure a holder.
type Options struct {
	// Host is the address under which other pods reach this one. Without a Token there are none.
	Host, Token string
	// Places are those of the task's attempts in the blob store, the present one's first.
	Places []string
}

// Holder is one pod's.
type Holder struct {
	Options
	// Changed has a value once Keeping or IsWriting may have. CourierWanted has one when the launcher is to start one.
	Changed, CourierWanted chan struct{}

	address, machine string
	trust            *tls.Config
	shelf            *shelf
	fetches          singleflight.Group
	archive          *archive
	compiled         *compileCache

	mutex sync.Mutex
	seat  wire.Seat
	// plan is nil unless the seat's ranks run, and take snapshots.
	plan *snapshot.Plan
	generation
	leavesNoQuorum, isLeaving bool
	// counted has the TakenAt of each fit's last snapshot that is known to count.
	counted map[string]int64
}

// generation is what starts anew with each seat.
type generation struct {
	pace snapshot.Pace
	// taking is the latest snapshot, or nil.
	taking       *taking
	unrestored   manifest.ID
	errorIsNoted bool
}

// Start serves the ranks that connect to the listener, and the other pods, until the context ends.
func Start(ctx context.Context, ranks net.Listener, options Options) (*Holder, error) {
	h := &Holder{
		Options: options, Changed: make(chan struct{}, 1), CourierWanted: make(chan struct{}), machine: machine(),
		compiled: &compileCache{}, counted: map[string]int64{},
	}
	root := os.DirFS("/")
	h.shelf = &shelf{readMemory: func() snapshot.Memory { return readMemory(root) }, onChange: h.noteChange, reserved: make(chan struct{}, 1), parts: map[manifest.Part]*held{}}
	h.archive = newArchive(options.Places, newCouriers(h.CourierWanted, h.shelf), h.noteChange)
	if options.Token != "" {
		if err := h.listenToPeers(ctx); err != nil {
			return nil, errors.Join(err, ranks.Close())
		}
	}
	context.AfterFunc(ctx, func() { _ = ranks.Close() })
	go wire.Accept(ranks, func(connection net.Conn) { go h.serveRank(ctx, newLine(connection, 0)) })
	go h.shelf.defend(ctx)
	return h, nil
}

// machine is the same for all containers on one kernel.
func machine() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // without it, all pods are taken for neighbours
	return cmp.Or(wire.Text(strings.TrimSpace(string(id))), "unknown")
}

func (h *Holder) noteChange() { signal(h.Changed) }

func signal(flag chan<- struct{}) {
	select {
	case flag <- struct{}{}:
	default:
	}
}

func (h *Holder) locked(do func()) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	do()
}

func (h *Holder) seated() (seat wire.Seat) {
	h.locked(func() { seat = h.seat })
	return seat
}

// Keeping returns what the coordinator is to know.
func (h *Holder) Keeping() (k wire.Keeping) {
	k.Holder, k.HasCompiled = snapshot.Holder{Address: h.address, Machine: h.machine, Holdings: h.shelf.holdings()}, h.compiled.exists()
	h.locked(func() { k.Unrestored = h.unrestored })
	return k
}

// TakeSeat is called before a generation's ranks start. The plan is nil if they are to take no snapshots.
func (h *Holder) TakeSeat(ctx context.Context, seat wire.Seat, plan *snapshot.Plan) {
	h.locked(func() { h.seat, h.plan, h.generation = seat, plan, generation{} })
	h.archive.forgetSurvey()
	h.shelf.drop(func(part *held) bool { return part.Part.ID.Errors != seat.Errors })
	if plan != nil && len(plan.Offers) > 0 {
		h.shelf.await(plan.Offers[0].ID.Fit)
		h.archive.restart.begin(ctx)
		go h.fetchOffered(ctx, plan)
	}
}

// LeaveSeat is called once they have ended.
func (h *Holder) LeaveSeat() {
	h.locked(func() {
		if h.plan != nil {
			h.archive.restart.end()
		}
		h.plan = nil
	})
}

// NoteError marks in the blob store that the task has raised one in the last seat, so that no later attempt resumes from
// before it. It may be called any number of times.
func (h *Holder) NoteError(ctx context.Context) {
	var isDue bool
	h.locked(func() { isDue, h.errorIsNoted = len(h.counted) > 0 && !h.errorIsNoted, true })
	if isDue {
		h.archive.revoke(ctx, time.Now())
	}
}

// Follow takes in the coordinator's latest order, and whether the pod has had a notice.
func (h *Holder) Follow(ctx context.Context, order wire.Order, isLeaving bool) {
	h.locked(func() { h.leavesNoQuorum, h.isLeaving = order.Save.LeavesNoQuorum, isLeaving })
	h.compiled.follow(ctx, order.CompiledAt, h.dial)
}

// NoteCompileCache takes in the folders in which a rank's compiler keeps its results.
func (h *Holder) NoteCompileCache(folders []string) { h.compiled.note(folders) }

// Write has what the pod holds written to the blob store, in the background. It may be called any number of times.
func (h *Holder) Write(ctx context.Context, afterRestart bool) {
	if afterRestart {
		h.archive.restart.begin(ctx)
	} else {
		h.archive.restart.end()
	}
	var parts []manifest.Part
	holdings := h.shelf.holdings()
	h.locked(func() {
		for _, part := range holdings.InWritingOrder(h.seat.Index) {
			if part.ID.TakenAt >= h.counted[part.ID.Fit] {
				parts = append(parts, part)
			}
		}
	})
	h.archive.write(ctx, h.shelf, parts)
}

// IsWriting reports whether something is on its way to the blob store.
func (h *Holder) IsWriting() bool { return h.archive.busy.Load() > 0 }

// charge leaves out a restore, which comes before the generation's first snapshot.
func (h *Holder) charge(cost time.Duration) {
	h.locked(func() {
		if h.taking != nil {
			h.pace.Charge(cost, time.Now())
		}
	})
}
