package simulation

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/coordinator"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/timing"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
)

const (
	dnsCacheTime         = 30
	serviceCheckInterval = 5
	silenceTime          = int(timing.Silence / time.Second)
)

// coordinatorProcess stands for the server around the coordinator's state.
type coordinatorProcess struct {
	*coordinator.State
	world *world
	pod   *pod
	// lines are by peer.
	lines    []*line
	reported report.Report
	// formed is its last generation that has snapshots.
	formed int
	// toldToEndAt is 0 until SIGTERM.
	toldToEndAt int
	// unlistedAt is when DNS tells it that it has left its Service.
	unlistedAt int
	// stillUntil is when it goes on after standing still. It then finds that the lines in dropped have ended.
	stillUntil int
	dropped    []coordinator.Peer
}

func (c *coordinatorProcess) standsStill() bool { return c.world.now < c.stillUntil }

// line is one connection. Either end learns that the other has closed it only while they reach each other.
type line struct {
	coordinator *coordinatorProcess
	supervisor  *supervisor
	peer        coordinator.Peer
	order       wire.Order
	hungUp      bool
	// heardAt is when the supervisor last had an order on it, and wasHeardAt when the coordinator had a status.
	heardAt, wasHeardAt int
}

func (w *world) startCoordinator(p *pod) *coordinatorProcess {
	job := coordinator.Job{Workers: w.task.workers, HangTimeout: time.Duration(w.task.hangTimeout) * time.Second}
	c := &coordinatorProcess{State: coordinator.NewState(job, w.time()), world: w, pod: p, unlistedAt: never}
	w.coordinators = append(w.coordinators, c)
	return c
}

func (c *coordinatorProcess) terminate() { c.toldToEndAt = cmp.Or(c.toldToEndAt, c.world.now) }

func (c *coordinatorProcess) end() {
	for _, l := range c.lines {
		l.hungUp = true
	}
	c.world.coordinators = where(c.world.coordinators, func(other *coordinatorProcess) bool { return other != c })
}

// decide reports whether any order has changed.
func (c *coordinatorProcess) decide() bool {
	if c.standsStill() {
		return false
	}
	for _, peer := range c.dropped {
		c.Drop(peer, c.world.time())
	}
	c.dropped = nil
	dispatches := c.Decide(c.world.time())
	for _, dispatch := range dispatches {
		l := c.lines[dispatch.Peer]
		if dispatch.HangUp {
			l.hungUp = true
			continue
		}
		l.order = *dispatch.Order
		if order := dispatch.Order; order.Seat.Generation > c.formed && order.Snapshots != nil {
			c.formed = order.Seat.Generation
			c.world.checkChoice(c, order.Seat, order.Snapshots)
		}
	}
	if latest := c.Report(); !reflect.DeepEqual(latest, c.reported) {
		c.reported, c.pod.log.last = latest, latest.Line()
		c.markSilent()
		c.world.checkBlame(latest)
	}
	return len(dispatches) > 0
}

func (c *coordinatorProcess) markSilent() {
	for _, silence := range c.reported.Silent {
		if p := c.world.api.named[silence.Pod.Name]; p != nil {
			p.fellSilent = true
		}
	}
	if outage := c.reported.AlsoSilent; outage.Slots != "" {
		for _, p := range c.world.api.pods {
			p.fellSilent = p.fellSilent || outage.Slots.Has(p.slot.Index) && !fixtures.At(p.createdAt).After(outage.Since)
		}
	}
}

func (c *coordinatorProcess) tick() {
	w := c.world
	switch {
	case c.standsStill():
		return
	case c.isListed():
		c.unlistedAt = never
	case c.unlistedAt == never:
		c.unlistedAt = w.now + w.between(1, dnsCacheTime+serviceCheckInterval)
	case w.now >= c.unlistedAt && c.pod.node.isConnected(w.now):
		c.terminate()
	}
	if c.toldToEndAt != 0 && !c.IsNeeded(time.Duration(w.now-c.toldToEndAt)*time.Second) {
		w.endContainer(c.pod, terminatedCode, "")
	}
}

func (c *coordinatorProcess) isListed() bool { return c.pod.isLive() && c.pod.isReady() }

func (w *world) reach(a, b *pod) bool { return a.node.isConnected(w.now) && b.node.isConnected(w.now) }

func (w *world) runContainers() {
	for _, s := range w.supervisors {
		s.tick()
	}
	w.supervisors = slices.DeleteFunc(w.supervisors, func(s *supervisor) bool { return s.exited })
	for _, s := range w.supervisors {
		w.keepLine(s)
	}
	// What is left of a conversation after these waits for the next second.
	for passes := w.between(1, 4); passes > 0 && w.converse(); {
		passes--
	}
	for _, c := range w.coordinators {
		c.tick()
	}
}

func (w *world) keepLine(s *supervisor) {
	if l := s.line; l != nil {
		if closed := l.hungUp && w.reach(s.pod, l.coordinator.pod); !closed && w.now-l.heardAt < silenceTime {
			return
		}
		w.hangUp(s)
	}
	if w.now >= s.resolvedUntil {
		s.resolved, s.resolvedUntil = nil, w.now+w.between(1, dnsCacheTime)
		if c := oneOf(w, where(w.coordinators, (*coordinatorProcess).isListed)...); c != nil {
			s.resolved = c.pod
		}
	}
	if s.resolved == nil || w.now < s.redialAt || !w.reach(s.pod, s.resolved) {
		return
	}
	if c, listens := s.resolved.container.(*coordinatorProcess); listens {
		s.line = &line{coordinator: c, supervisor: s, peer: coordinator.Peer(len(c.lines)), heardAt: w.now}
		c.lines = append(c.lines, s.line)
	}
}

func (w *world) hangUp(s *supervisor) {
	if l := s.line; l != nil && w.reach(s.pod, l.coordinator.pod) {
		l.coordinator.dropped = append(l.coordinator.dropped, l.peer)
	}
	s.line = nil
}

// converse has a coordinator decide on some statuses before it hears the rest. It reports whether there was news.
func (w *world) converse() (news bool) {
	connected := w.connected()
	w.random.Shuffle(len(connected), func(i, j int) { connected[i], connected[j] = connected[j], connected[i] })
	early := w.between(0, 2*len(connected))
	for i, s := range connected {
		if i == early {
			news = s.line.coordinator.decide()
		}
		if !s.line.hungUp {
			s.line.coordinator.Hear(s.line.peer, &s.Status, w.time())
			s.line.wasHeardAt = w.now
		}
	}
	for _, c := range w.coordinators {
		news = c.decide() || news
	}
	for _, s := range connected {
		if !s.line.hungUp {
			s.Order, s.line.heardAt, s.orderedAt = s.line.order, w.now, w.now
			s.answerProbe(s.Order.Probe)
			s.obey()
		}
	}
	return news
}
