package simulation

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/snapshot"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/manifest"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
)

const (
	fit = "f"
	// copyTime is longer than a part takes to its holder, and from there to the partner.
	copyTime = 6
)

// name gives a holder its address.
func (w *world) name(s *supervisor) string {
	address := fmt.Sprint("holder-", len(w.holders))
	w.holders[address] = s
	return address
}

// takeSnapshot waits for the last one's copies, unless the ranks are about to be restarted.
func (w *world) takeSnapshot(g *group) {
	isLast := g.ranks[0].saveAt == g.passed
	if w.task.snapshotEvery == 0 || !isLast && (g.step%w.task.snapshotEvery != 0 || w.isCopying(g)) {
		return
	}
	first := g.ranks[0].supervisor
	g.taken = manifest.ID{Fit: fit, Step: g.step, TakenAt: w.time().UnixMilli(), Origin: first.Seat.Origin()}
	for _, r := range g.ranks {
		for _, part := range g.taken.PartsOf(r.index) {
			r.supervisor.send(transfer{part: part, follows: g.counted.TakenAt})
		}
	}
}

func (w *world) isCopying(g *group) bool {
	return g.taken != g.counted && w.time().Sub(time.UnixMilli(g.taken.TakenAt)) < copyTime*time.Second
}

// countSnapshot has the ranks find that all parts have their copies. Before a restart, they save if there are none.
func (w *world) countSnapshot(g *group) {
	if w.task.snapshotEvery == 0 || g.passed == 0 || g.any(func(r *rank) bool { return !r.runs || !r.pod.node.isConnected(w.now) }) {
		return
	}
	lacksCopy := func(r *rank) bool {
		partner := w.holders[r.supervisor.plan.Partner]
		return slices.ContainsFunc(g.taken.PartsOf(r.index), func(part manifest.Part) bool {
			return r.supervisor.parts[part] == nil || partner != nil && !partner.Notified && partner.parts[part] == nil
		})
	}
	if g.taken != g.counted && !g.any(lacksCopy) {
		g.counted, w.truth.counted = g.taken, g.taken
	}
	for _, r := range g.ranks {
		switch {
		case r.saveAt != g.passed || w.isCopying(g):
		case g.taken == g.counted:
			r.saving.Saved = true
		case w.task.savesOnNotice:
			r.saving.Saved, w.checkpoint = true, g.step
		default:
			r.saving.Failed = true
		}
	}
}

// resume reports whether all ranks have their state. Each goes by its own pod's plan.
func (w *world) resume(g *group) bool {
	g.step = w.checkpoint
	if w.task.snapshotEvery == 0 {
		return true
	}
	chosen, isOffered := g.ranks[0].supervisor.plan.OfferFor(fit)
	for _, r := range g.ranks {
		if offer, _ := r.supervisor.plan.OfferFor(fit); offer.ID != chosen.ID {
			w.violate("the ranks resume from a mixture of steps")
		}
	}
	if !isOffered || chosen.ID.Step < w.checkpoint {
		return true
	}
	w.checkNoErrorSince(chosen.ID)
	for _, r := range g.ranks {
		needed := where(slices.Collect(chosen.ID.Parts()), func(part manifest.Part) bool { return part.Shared || part.Worker == r.index })
		if s := r.supervisor; slices.ContainsFunc(needed, func(part manifest.Part) bool { return s.read(part, s.plan.Holders(part)) == nil }) {
			w.note("%s cannot restore the snapshot of step %d", r.pod.shortName(), chosen.ID.Step)
			s.Keeping.Unrestored, r.hangs, w.truth.spoilt[chosen.ID] = chosen.ID, true, true
			return false
		}
	}
	w.Resumes++
	g.step, g.taken, g.counted = chosen.ID.Step, chosen.ID, chosen.ID
	return true
}

func (w *world) checkNoErrorSince(id manifest.ID) {
	for _, c := range w.coordinators {
		for _, g := range c.reported.Generations {
			isAfterBug := g.Cause.Reason == report.Raised && strings.Contains(g.Cause.Error, fixtures.Bug)
			if isAfterBug && id.Generation < g.Number {
				w.violate("the ranks resume from a snapshot, though the task has raised an error since")
			}
		}
	}
}

// checkDrop holds that the last snapshot that counted stays until the next does.
func (w *world) checkDrop(s *supervisor, id manifest.ID) {
	if r := s.rank; r != nil && r.runs && id == r.group.counted && id == w.truth.counted {
		w.violate("the last snapshot that counted is dropped")
	}
}

// checkChoice holds that a generation is offered the last snapshot that counted, or a later one, if the pods that are
// in touch with its coordinator have long had all of that.
func (w *world) checkChoice(c *coordinatorProcess, seat wire.Seat, plan *snapshot.Plan) {
	counted := w.truth.counted
	if offer, _ := plan.OfferFor(fit); offer.ID.TakenAt >= counted.TakenAt || w.truth.spoilt[counted] {
		return
	}
	if counted.Workers != seat.Workers || w.truth.ownErrors+w.truth.machineErrors > 0 && counted.Errors != seat.Errors {
		return
	}
	inTouch := where(w.connected(), func(s *supervisor) bool { return s.line.coordinator == c && s.line.wasHeardAt >= w.now-1 })
	for part := range counted.Parts() {
		if !slices.ContainsFunc(inTouch, func(s *supervisor) bool { return s.parts[part] != nil && s.parts[part].since < w.now-1 }) {
			return
		}
	}
	w.violate("the last snapshot that is whole is passed over")
}
