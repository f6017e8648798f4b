package simulation

import (
	"slices"
	"syscall"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/worker"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
)

func (w *world) train() {
	var stepping []*group
	for _, g := range w.groups {
		w.endDueRanks(g)
		w.countSnapshot(g)
		switch {
		case g.finished:
		case w.canStep(g):
			w.step(g)
			stepping = append(stepping, g)
		default:
			w.wait(g)
		}
	}
	w.checkGenerations(stepping)
	w.groups = slices.DeleteFunc(w.groups, func(g *group) bool { return !g.any(func(r *rank) bool { return r.runs }) })
}

func (w *world) endDueRanks(g *group) {
	for _, r := range g.running() {
		if r.runs = w.now < r.endsAt; r.index == 0 && r.returned() {
			w.note("rank 0 of generation %d returns, in %s", g.generation, r.pod.shortName())
			w.truth.finishedIn, w.truth.resultAtRisk = r.pod, false
		}
	}
}

func (w *world) canStep(g *group) bool {
	holdsUp := func(r *rank) bool {
		return r == nil || !r.waitsForPeers() || r.exception != "" || len(g.ranks) > 1 && !r.pod.node.isConnected(w.now)
	}
	return !g.stuck && !slices.ContainsFunc(g.ranks, holdsUp)
}

func (w *world) step(g *group) {
	if g.passed == 0 {
		if !w.resume(g) {
			return
		}
		w.note("generation %d trains on %d from step %d, with rank 0 in %s", g.generation, len(g.ranks), g.step, g.ranks[0].pod.shortName())
	}
	g.step, g.passed, g.movedAt, w.truth.steppedAt = g.step+1, g.passed+1, w.now, w.now
	switch {
	case w.goesWrong(g):
	case g.step >= w.task.steps:
		w.finish(g)
	default:
		w.passBoundary(g)
	}
}

// goesWrong has a step meet what is wrong with a GPU, or with the code in every generation.
func (w *world) goesWrong(g *group) bool {
	onBadGPU := slices.IndexFunc(g.ranks, func(r *rank) bool { return r.pod.node.hasBadGPU })
	switch {
	case onBadGPU >= 0:
		w.meetBadGPU(g.ranks[onBadGPU])
	case g.step == w.faults.bugAtStep:
		w.raiseBug(oneOf(w, g.ranks...))
	case g.step == w.faults.deadlockAtStep && len(g.ranks) > 1:
		w.hang(oneOf(w, g.ranks...))
	default:
		return false
	}
	return true
}

// meetBadGPU has the rank raise, or NCCL's watchdog abort it.
func (w *world) meetBadGPU(r *rank) {
	w.truth.machineErrors++
	w.disturbFor(0)
	if w.oneIn(2) {
		r.raise(w.now+1, fixtures.BadMemory)
		return
	}
	r.group.stuck = true
	printed := "terminate called after throwing an instance of 'c10::DistBackendError'\n  what():  " + fixtures.BadMemory + "\n"
	r.endAt(w.now+1, worker.RankEnd{ExitCode: -int(syscall.SIGABRT), Printed: printed})
}

// stickLink is the task's fault only if it comes again, or if the ranks cannot tell what they are waiting in.
func (w *world) stickLink(r *rank) {
	r.group.stuck = true
	if w.truth.hangs++; w.truth.hangs > 1 || !w.task.seesWaits {
		w.countOwnError(r.group)
	}
}

func (w *world) raiseBug(r *rank) {
	w.note("%s raises", r.pod.shortName())
	r.raise(w.now+1, fixtures.Bug)
	w.countOwnError(r.group)
}

func (w *world) hang(r *rank) {
	w.note("%s hangs", r.pod.shortName())
	r.hangs = true
	w.truth.hangs++
	w.countOwnError(r.group)
}

func (w *world) countOwnError(g *group) {
	if !g.erred {
		g.erred = true
		w.truth.ownErrors++
		w.truth.erredAfterRestart = g.generation > 1
	}
}

func (w *world) passBoundary(g *group) {
	if g.step%w.task.checkpointEvery == 0 {
		w.checkpoint = g.step
	}
	w.takeSnapshot(g)
	for _, r := range g.ranks {
		r.saving.Able = w.task.savesOnNotice || w.task.snapshotEvery > 0
		if r.saveAt == g.passed && w.task.snapshotEvery == 0 {
			r.saving.Saved, w.checkpoint = true, g.step
		}
	}
}

func (w *world) finish(g *group) {
	g.finished = true
	g.ranks[0].endAt(w.now+1+w.task.lastSaveTime, worker.RankEnd{})
	for _, r := range g.ranks[1:] {
		r.endAt(w.now+w.between(1, 2), worker.RankEnd{})
	}
	w.faults.aimAtTheEnd(w)
}

// wait has the ranks of a group that cannot step find out why, or give up.
func (w *world) wait(g *group) {
	isConnected := func(r *rank) bool { return r.pod.node.isConnected(w.now) }
	peerHasGone := w.task.seesPeersGo && g.passed > 0 && g.any(func(r *rank) bool { return !r.runs && isConnected(r) })
	for _, r := range where(g.running(), (*rank).waitsForPeers) {
		switch {
		case peerHasGone && isConnected(r):
			r.raise(w.now+w.between(1, 2), fixtures.PeerGone)
		case w.now-g.movedAt >= w.task.collectiveTimeout:
			r.raise(w.now+1, fixtures.TimedOut)
		}
	}
}
