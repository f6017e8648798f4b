package simulation

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// fault strikes, and returns what it has struck. That is "" if it has found nothing to strike.
type fault struct {
	name   string
	weight int
	strike func(*world) string
}

var platformFaults = []fault{
	{"eviction", 8, onWorker((*world).evict)},
	{"kill", 4, onWorker((*world).kill)},
	{"dead node", 3, onWorker((*world).killNode)},
	{"partition", 3, onWorker((*world).partition)},
	{"rejecting node", 1, (*world).addRejectingNode},
	{"no capacity", 1, (*world).withholdNodes},
	{"lost coordinator", 3, (*world).loseCoordinator},
	{"propeller restart", 3, (*world).restartPropeller},
	{"stale cache", 3, (*world).holdBackCache},
	{"many silent pods", 1, (*world).silenceMany},
	{"broken GPU", 2, onRank(func(_ *world, r *rank) { r.pod.node.hasBadGPU = true })},
	{"lost pages", 3, (*world).losePages},
	{"failed download", 1, (*world).failNextDownload},
}

// blips are to cost nothing. Some runs have no other faults, so that this can be checked.
var blips = []fault{
	{"connection reset", 4, (*world).resetConnections},
	{"stalled coordinator", 2, (*world).stallCoordinator},
}

// errorFaults soon end an attempt, so only some runs have them.
var errorFaults = []fault{
	{"stuck link", 2, onRank((*world).stickLink)},
	{"bug", 3, onRank((*world).raiseBug)},
	{"hang", 2, onRank((*world).hang)},
}

// schedule says what strikes a run, and when.
type schedule struct {
	// kinds has each as often as its weight.
	kinds               []fault
	left, nextAt, pause int
	// bugAtStep and deadlockAtStep strike in every generation. Each is 0 for none.
	bugAtStep, deadlockAtStep int
	// allOverAt is when all that has struck is over.
	allOverAt int
	// failingDownloads counts the next workers to start that will not get their code.
	failingDownloads int
	// outage holds other faults back until it has been checked.
	outage outage
}

// drawSchedule leaves some kinds out, so that the others meet more often.
func (w *world) drawSchedule() schedule {
	s := schedule{left: w.between(5, 80), nextAt: w.between(1, 60+w.task.machineTime), pause: oneOf(w, 20, 60, 200)}
	kinds := slices.Concat(platformFaults, blips)
	if w.oneIn(12) {
		kinds = blips
	} else if w.oneIn(3) {
		kinds = slices.Concat(kinds, errorFaults)
	}
	for i, kind := range kinds {
		if i == 0 || !w.oneIn(4) {
			s.kinds = append(s.kinds, slices.Repeat([]fault{kind}, kind.weight)...)
		}
	}
	if w.oneIn(12) {
		s.bugAtStep = w.between(1, w.task.steps)
	} else if w.oneIn(12) {
		s.deadlockAtStep = w.between(2, w.task.steps)
	}
	return s
}

// aimAtTheEnd is for the few seconds in which a result can be lost.
func (s *schedule) aimAtTheEnd(w *world) {
	if w.oneIn(2) {
		s.left, s.nextAt = s.left+1, w.now+w.between(1, w.task.lastSaveTime+6)
	}
}

// injectFaults has one in three follow hard on the last.
func (w *world) injectFaults() {
	for s := &w.faults; s.left > 0 && w.now >= s.nextAt && w.now > s.outage.checkAt && w.Verdict == ""; s.left-- {
		kind := oneOf(w, s.kinds...)
		if struck := kind.strike(w); struck != "" {
			w.note("FAULT %s: %s", kind.name, struck)
			w.Faults[kind.name]++
			w.disturbFor(0)
		}
		s.nextAt = w.now + w.between(0, oneOf(w, 4, s.pause, s.pause))
	}
}

// disturbFor returns the time after a fault that lasts.
func (w *world) disturbFor(seconds int) int {
	w.faults.allOverAt = max(w.faults.allOverAt, w.now+seconds)
	return w.now + seconds
}

// onWorker picks the pod with rank 0 one time in three.
func onWorker(strike func(*world, *pod)) func(*world) string {
	return func(w *world) string {
		targets := where(w.api.pods, func(p *pod) bool { return !p.coordinates() && w.canStrike(p) })
		if w.oneIn(3) {
			targets = where(targets, holdsRankZero)
		}
		return w.strikePod(oneOf(w, targets...), strike)
	}
}

func holdsRankZero(p *pod) bool {
	s, runs := p.container.(*supervisor)
	return runs && s.rank != nil && s.rank.index == 0
}

func (w *world) canStrike(p *pod) bool {
	return p.holdsNode && !p.removed && !p.ended() && w.now >= p.node.backAt
}

func (w *world) strikePod(p *pod, strike func(*world, *pod)) string {
	if p == nil {
		return ""
	}
	strike(w, p)
	w.truth.strikes++
	return p.shortName()
}

// onRank leaves a rank alone that has no peer, since nobody could tell that it hangs.
func onRank(strike func(*world, *rank)) func(*world) string {
	return func(w *world) string {
		g := oneOf(w, where(w.groups, func(g *group) bool { return len(g.ranks) > 1 && g.passed > 0 && w.canStep(g) })...)
		if g == nil {
			return ""
		}
		r := oneOf(w, g.ranks...)
		strike(w, r)
		return r.pod.shortName()
	}
}

func (w *world) loseCoordinator() string {
	target := oneOf(w, where(w.api.pods, func(p *pod) bool { return p.coordinates() && w.canStrike(p) })...)
	struck := w.strikePod(target, oneOf(w, (*world).evict, (*world).kill, (*world).killNode, (*world).partition))
	if target != nil && target.node.cutFrom == otherPods && !target.node.isConnected(w.now) {
		w.truth.strikes++ // one worker is replaced, to see whether it is the coordinator that is cut off
	}
	return struck
}

func (w *world) evict(p *pod) {
	p.edit().Condition(corev1.DisruptionTarget, corev1.ConditionTrue, "EvictionByEvictionAPI", "", w.now)
	p.node.preempted = w.oneIn(2)
	w.api.delete(p, oneOf(w, p.grace(), p.grace(), 30, 0))
}

func (w *world) kill(p *pod) {
	if p.container != nil {
		w.endContainer(p, killedCode, "")
	}
}

func (w *world) killNode(p *pod) {
	p.node.cutAt, p.node.backAt, p.node.cutFrom = w.now, never, everything
	p.node.removedAt = w.disturbFor(oneOf(w, 60, 300, 900))
	w.note("%s dies", p.node.name)
	w.kill(p)
}

func (w *world) partition(p *pod) {
	seconds := oneOf(w, 3, 12, 30, 70, 150, 400)
	p.node.cutAt, p.node.backAt, p.node.cutFrom = w.now, w.disturbFor(seconds), oneOf(w, otherPods, controlPlane, everything)
	w.note("%s is cut off from %s for %d s", p.node.name, p.node.cutFrom, seconds)
}

// addRejectingNode puts it first, since an empty node wins every pod.
func (w *world) addRejectingNode() string {
	broken := w.nodes.newNode()
	broken.rejectsPods, w.nodes.free = true, slices.Insert(w.nodes.free, 0, broken)
	return broken.name
}

func (w *world) failNextDownload() string {
	w.faults.failingDownloads++
	return "the next worker to start"
}

func (w *world) withholdNodes() string {
	w.nodes.withheldUntil = w.disturbFor(oneOf(w, 120, 120, 300, 1500))
	return "the cluster"
}

func (w *world) restartPropeller() string {
	if w.propeller.plugin == nil {
		return ""
	}
	w.propeller.dying = true
	return "its next round"
}

func (w *world) holdBackCache() string {
	w.propeller.staleUntil = w.disturbFor(oneOf(w, 3, 15, 45, 90))
	return "propeller's"
}
