package simulation

import (
	"fmt"
	"slices"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
)

const (
	// outageTime is how long many pods stay silent. They are to be replaced within replaceTime.
	outageTime, replaceTime = 400, 150
	largestOutage           = 40
)

// outage is pods that have fallen silent together, with nothing else amiss.
type outage struct {
	pods    []*pod
	checkAt int
}

func (w *world) connected() []*supervisor {
	return where(w.supervisors, func(s *supervisor) bool {
		return s.line != nil && !s.line.hungUp && w.reach(s.pod, s.line.coordinator.pod) && !s.line.coordinator.standsStill()
	})
}

// resetConnections strikes one worker or all. Now and then it takes their ranks' connections too.
func (w *world) resetConnections() string {
	struck := w.connected()
	if len(struck) > 0 && w.oneIn(2) {
		struck = []*supervisor{oneOf(w, struck...)}
	}
	if len(struck) == 0 {
		return ""
	}
	withRanks := w.oneIn(8)
	for _, s := range struck {
		w.hangUp(s)
		s.redialAt = w.now + w.between(0, 3)
		if r := s.rank; withRanks && r != nil && r.waitsForPeers() && len(r.group.ranks) > 1 && r.group.passed > 0 {
			r.raise(w.now+1, fixtures.PeerGone)
			w.truth.ranksWereReset = true
		}
	}
	return fmt.Sprintf("%d workers, with their ranks: %t", len(struck), withRanks)
}

func (w *world) stallCoordinator() string {
	c := oneOf(w, w.coordinators...)
	if c == nil || c.standsStill() {
		return ""
	}
	c.stillUntil = w.disturbFor(oneOf(w, 3, 8, 25, 90))
	return fmt.Sprintf("%s, until %d", c.pod.shortName(), c.stillUntil)
}

// silenceMany leaves Kubernetes none the wiser.
func (w *world) silenceMany() string {
	isQuiet := w.now > w.faults.allOverAt+settleTime/4 && len(w.coordinators) == 1 && w.coordinators[0].pod.isLive()
	struck := where(w.connected(), func(s *supervisor) bool { return w.canStrike(s.pod) && s.pod.isLive() && s.line.heardAt == w.now-1 })
	if len(struck) < 2 {
		return ""
	}
	w.random.Shuffle(len(struck), func(i, j int) { struck[i], struck[j] = struck[j], struck[i] })
	struck = struck[:min(w.between((len(struck)+1)/2, len(struck)), largestOutage)]
	var pods []*pod
	for _, s := range struck {
		s.pod.node.cutAt, s.pod.node.backAt, s.pod.node.cutFrom = w.now, w.disturbFor(outageTime), otherPods
		pods, w.truth.strikes = append(pods, s.pod), w.truth.strikes+1
	}
	if isQuiet {
		w.faults.outage = outage{pods: pods, checkAt: w.now + replaceTime}
	}
	return fmt.Sprint(len(pods), " workers")
}

// answerProbe has a dead pod refuse it, unless its address has gone with it.
func (s *supervisor) answerProbe(probe wire.Probe) {
	w := s.world
	if probe == s.lastProbe {
		return
	}
	s.lastProbe = probe
	switch target := w.api.named[probe.Pod.Name]; {
	case target == nil || target.node == nil || target.removed && target.container == nil:
		if w.oneIn(2) {
			s.Probed = wire.ProbeResult{Of: probe}
		}
	case w.reach(s.pod, target):
		other, runs := target.container.(*supervisor)
		if s.Probed = (wire.ProbeResult{Of: probe, Alive: runs && other.ProbeAddress == probe.Address}); s.Probed.Alive {
			s.Probed.Saving = other.Saving
		}
	}
}

// checkBlame holds that neither a reset nor a coordinator that stands still is taken for a lost worker.
func (w *world) checkBlame(said report.Report) {
	if t := w.truth; t.strikes+t.machineErrors+t.failedStarts+t.hangs > 0 || t.ranksWereReset {
		return
	}
	for _, g := range said.Generations {
		if g.Cause.IsLoss() || g.Cause.Reason == report.Disconnected {
			w.violate("a healthy worker is blamed")
		}
	}
	if len(said.Silent) > 0 {
		w.violate("a healthy worker is reported as silent")
	}
}

// checkOutage leaves out a coordinator that no worker has reached since, which may take itself for cut off.
func (w *world) checkOutage() {
	isAlone := slices.ContainsFunc(w.coordinators, func(c *coordinatorProcess) bool { return c.reported.Alone })
	if o := w.faults.outage; w.now == o.checkAt && w.Verdict == "" && w.truth.finishedIn == nil && !isAlone {
		if left := where(o.pods, (*pod).isLive); len(left) > 0 {
			w.violate("a silent pod is not replaced")
			w.note("%s is still there", left[0].shortName())
		}
	}
}
