// Package coordinator decides which workers train together, and when they start over.
//
// State is the protocol: statuses and the time go in, and orders come out. It does no I/O and reads no clock. Serve is
// the thin server around it.
package coordinator

import (
	"reflect"
	"slices"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/snapshot"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/manifest"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
)

// Peer identifies one connection of a worker. A later one has a higher number.
type Peer uint64

// Job is what a coordinator is told of its job.
type Job struct {
	// Workers is the number of worker pods, spares included.
	Workers int
	// HangTimeout is how long ranks may wait for a straggler; 0 is no bound.
	HangTimeout time.Duration
}

// State is all that the coordinator knows. Hear and Drop take constant time, so that Decide can follow many of them.
type State struct {
	Job
	bornAt time.Time
	// members are in the order of their arrival, and bySlot has the latest of each slot.
	members []*member
	byPeer  map[Peer]*member
	byPod   map[report.Pod]*member
	bySlot  map[string]*member
	// hangUps are yet to be dispatched. turn counts round the members, for the next to be given a probe.
	hangUps []Dispatch
	turn    int
	// No member was in touch until outOfTouchUntil. The coordinator itself was frozen until stoodStillUntil.
	decidedAt, outOfTouchUntil, stoodStillUntil time.Time

	// current is nil between generations. known is the last that this coordinator has had as its current one, and
	// latest the last that any worker has heard of.
	current       *generation
	known, latest int
	// hasFormedOne is false while it has only inherited generations.
	hasFormedOne  bool
	restartsSpent int
	// errors is as in a seat, and origin that of the latest generation.
	errors    int
	origin    manifest.Origin
	snapshots snapshots
	// tasksFailureIn is the last generation whose failure was put down to the task, whatever its pods said of their machines.
	tasksFailureIn int
	// kept is the size that the run must keep, as the members of generation keptIn have found.
	kept   report.KeptSize
	keptIn int
	sizing wire.Sizing
	// pause is nil while ranks run, and before they first have.
	pause  *pause
	ending report.Ending

	flaps   map[string]flap
	silent  silentPods
	history []report.Generation
	// stepsBefore are those of the last generation that took any, and news tells how the current one came about.
	stepsBefore steps
	news        string
	// breaks are those of the ranks' connections.
	hangs, breaks repeats
	// lastWait is the current generation's latest that was named.
	lastWait *wait
}

type member struct {
	wire.Status
	presence
	// readyAt is when it first was.
	readyAt time.Time
	// stuckSince is when it was told to stop ranks that have not ended in their time.
	stuckSince time.Time
	// straggles counts the restarts that its ranks have caused by keeping the others waiting.
	straggles int
	// seat is its place in the current generation, if any.
	seat wire.Seat
	plan *snapshot.Plan
	// leftAt is, once it has had a notice, when its ranks ended.
	leftAt time.Time
	// ordered is nil until its connection has had an order.
	ordered *wire.Order
}

type pause struct {
	cause report.Cause
	// since is when training stalled, which for a hang is long before the generation was stopped.
	since, stoppedAt time.Time
}

// Dispatch is an order for one peer, or the word to hang up on it. The order is not to be modified.
type Dispatch struct {
	Peer   Peer
	Order  *wire.Order
	HangUp bool
	// CanWait is true if it has only news, which the answer to the next heartbeat brings.
	CanWait bool
}

// NewState returns the state of a coordinator that has just started.
func NewState(job Job, now time.Time) *State {
	return &State{
		Job: job, bornAt: now, decidedAt: now, byPeer: map[Peer]*member{}, byPod: map[report.Pod]*member{}, bySlot: map[string]*member{},
		flaps: map[string]flap{}, silent: silentPods{bySlot: map[string]report.Silence{}},
	}
}

// Hear takes in a worker's status.
func (s *State) Hear(peer Peer, status *wire.Status, now time.Time) {
	m := s.byPeer[peer]
	if m == nil {
		if m = s.admit(peer, status, now); m == nil {
			return
		}
	}
	if m.missed {
		m.missed = false
		s.silent.answered(m.Pod)
	}
	if status.Probed != m.Probed {
		s.noteProbeResult(status.Probed, now)
	}
	if g := s.current; g.seats(m) && (m.Phase != status.Phase || !isSame(m.Stalled, status.Stalled)) {
		g.standstillIsKnown = false
	}
	s.noteHoldings(m, status)
	if !m.Notified || m.Phase.HasRanks() {
		m.leftAt = now
	}
	m.Status, m.heardAt = *status, now
	if m.readyAt.IsZero() && m.Phase != wire.Starting {
		m.readyAt = now
	}
	if !m.Phase.HasRanks() {
		m.stuckSince = time.Time{}
	}
	if !wire.Ended(s.ending) {
		s.ending = status.Ending
	}
	s.learnFrom(m, now)
	s.noteSizing(m)
	if s.current.seats(m) {
		s.current.noteProgress(m.Progress, now)
	}
}

// Decide returns the orders that have changed.
func (s *State) Decide(now time.Time) (dispatches []Dispatch) {
	if inTouch := s.callRoll(now); inTouch || len(s.members) == 0 {
		s.advance(now)
	}
	dispatches, s.hangUps = s.hangUps, nil
	s.surveyMembers()
	for _, m := range s.members {
		order := s.orderFor(m, now)
		s.addSnapshots(&order, m, now)
		if order.Probe, order.News = m.probe, s.news; !m.away && (m.ordered == nil || order != *m.ordered) {
			dispatches = append(dispatches, m.dispatch(order))
		}
	}
	return dispatches
}

func (m *member) dispatch(order wire.Order) Dispatch {
	before := m.ordered
	if m.ordered = new(order); before != nil {
		order.News = before.News
	}
	return Dispatch{Peer: m.peer, Order: m.ordered, CanWait: before != nil && order == *before}
}

func (s *State) orderFor(m *member, now time.Time) wire.Order {
	switch g := s.current; {
	case wire.Ended(s.ending):
		return wire.Order{Ending: s.ending}
	case !g.seats(m):
		return wire.Order{DoneWith: s.latest, Overtaken: g.hasOvertaken(m, now), Leave: s.isBroken(m)}
	case g.phase == Stopping:
		reason, saved := g.stoppedFor.Reason, g.stoppedFor.Saved
		return wire.Order{DoneWith: s.latest, Gently: reason == report.Joined && !saved, Hung: reason == report.Hung, Saved: saved}
	default:
		return wire.Order{Seat: m.seat, Save: g.saveOrder(), Inquiry: g.inquiryFor(m)}
	}
}

func (s *State) everyoneIsHere() bool { return len(s.bySlot) >= s.Workers }

// These keep a report within the 16 KiB at which a container's log splits a line.
const (
	maxSilent      = 6
	maxGenerations = 16
)

// isSame spares the usual empty lists the cost of reflection.
func isSame[T any](a, b []T) bool {
	return len(a) == len(b) && (len(a) == 0 || reflect.DeepEqual(a, b))
}

func keepLast[T any](list []T, item T, limit int) []T {
	return append(slices.Clone(list[max(0, len(list)+1-limit):]), item)
}
