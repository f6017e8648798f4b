package coordinator

import (
	"slices"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/timing"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
)

// presence is how a member stands with the coordinator. A broken connection is not yet a lost worker.
type presence struct {
	peer    Peer
	heardAt time.Time
	// away is true from the end of a connection, at brokeAt, until the next.
	away    bool
	brokeAt time.Time
	// probedAt is when a peer was last asked about it, and aliveAt when one last found it alive.
	probedAt, aliveAt time.Time
	// probe is the last that it was given, about another member.
	probe wire.Probe
	// missed is true once the report names it as silent.
	missed bool
	// gone is why it has lost its place, or "".
	gone report.Reason
}

func (p *presence) isInTouch(now time.Time) bool {
	return p.gone == "" && !p.away && now.Sub(p.heardAt) < timing.InTouch
}

// admit returns nil for a connection that its pod has given up. Those wait in line while the coordinator stands still.
func (s *State) admit(peer Peer, status *wire.Status, now time.Time) *member {
	m := s.byPod[status.Pod]
	switch {
	case m == nil:
	case peer < m.peer:
		s.hangUps = append(s.hangUps, Dispatch{Peer: peer, HangUp: true})
		return nil
	case m.gone == "" && s.isSameRun(m, status):
		if s.hangUp(m); !m.away {
			m.brokeAt = now
		}
		m.peer, m.away, m.ordered, s.byPeer[peer], s.snapshots.census = peer, false, nil, m, nil
		return m
	case m.gone == "":
		m.gone = report.Vanished
	}
	m = &member{presence: presence{peer: peer}}
	s.members, s.byPeer[peer], s.byPod[status.Pod], s.bySlot[status.Pod.Slot()] = append(s.members, m), m, m, m
	s.silent.answered(status.Pod)
	return m
}

// isSameRun is false for a container that was restarted, and for one that another coordinator has seated meanwhile.
func (s *State) isSameRun(m *member, status *wire.Status) bool {
	generation := status.Seat.Generation
	return status.ProbeAddress == m.ProbeAddress && m.Seat.Generation <= generation && generation <= s.latest
}

func (s *State) hangUp(m *member) {
	if s.byPeer[m.peer] == m {
		delete(s.byPeer, m.peer)
		s.hangUps = append(s.hangUps, Dispatch{Peer: m.peer, HangUp: true})
	}
}

// Drop takes in that a peer's connection has ended.
func (s *State) Drop(peer Peer, now time.Time) {
	if m := s.byPeer[peer]; m != nil {
		delete(s.byPeer, peer)
		m.away, m.brokeAt, s.snapshots.census = true, now, nil
	}
}

func (s *State) noteProbeResult(result wire.ProbeResult, now time.Time) {
	switch m := s.byPod[result.Of.Pod]; {
	case m == nil || !m.away || m.gone != "" || m.ProbeAddress != result.Of.Address:
	case result.Of.AtMilli < m.brokeAt.UnixMilli(): // it is about an earlier break
	case result.Alive:
		m.aliveAt, m.Saving = now, result.Saving
	default:
		m.gone = report.Vanished
	}
}

// callRoll takes nobody for lost while nobody is in touch, since the fault may be on the coordinator's side. Once one
// is, the others have their whole time to follow.
func (s *State) callRoll(now time.Time) (inTouch bool) {
	if now.Sub(s.decidedAt) >= timing.InTouch {
		s.stoodStillUntil, s.outOfTouchUntil = now, now
	}
	s.decidedAt = now
	if inTouch = slices.ContainsFunc(s.members, func(m *member) bool { return m.isInTouch(now) }); !inTouch {
		s.outOfTouchUntil = now
	}
	ranksLostAPeer := s.current != nil && s.current.any((*member).lostAPeer)
	s.members = slices.DeleteFunc(s.members, func(m *member) bool {
		if m.gone == "" {
			m.gone = s.whyGone(m, ranksLostAPeer, now)
		}
		if isSilent := !m.away && now.Sub(latest(m.heardAt, s.stoodStillUntil)) >= timing.Silence; isSilent || m.gone == report.FellSilent {
			s.miss(m)
		}
		if m.gone != "" {
			s.remove(m, now)
		}
		return m.gone != ""
	})
	s.sendProbes(now)
	return inTouch
}

func (m *member) lostAPeer() bool { return m.failed() && m.Failure.Blame == wire.Effect }

// whyGone returns "" for a member that keeps its place.
func (s *State) whyGone(m *member, ranksLostAPeer bool, now time.Time) report.Reason {
	since := func(times ...time.Time) time.Duration { return now.Sub(latest(append(times, s.outOfTouchUntil)...)) }
	hasSaidGoodbye := m.Notified && !m.Phase.HasRanks() || wire.Ended(m.Ending)
	probeIsLost := m.aliveAt.Before(m.brokeAt) && since(m.brokeAt) >= timing.ProbeInterval
	isMissedByRanks := ranksLostAPeer && m.Phase.HasRanks() && probeIsLost
	// A mesh's proxy ends long before its pod does. The pod's grace period bounds this wait.
	savesOnItsNotice := m.away && m.Notified && m.ordered != nil && m.ordered.Save.At != 0
	switch {
	case m.away && (hasSaidGoodbye || isMissedByRanks || since(m.brokeAt, m.aliveAt) >= timing.Comeback):
		return report.Vanished
	case since(m.heardAt) >= timing.Silence && !savesOnItsNotice:
		return report.FellSilent
	default:
		return ""
	}
}

func (s *State) miss(m *member) {
	if !m.missed {
		m.missed = true
		s.silent.add(report.Silence{Pod: m.Pod, Since: m.heardAt})
	}
}

func (s *State) remove(m *member, now time.Time) {
	s.hangUp(m)
	if s.byPod[m.Pod] == m {
		delete(s.byPod, m.Pod)
	}
	if s.bySlot[m.Pod.Slot()] == m {
		delete(s.bySlot, m.Pod.Slot())
	}
	s.snapshots.census = nil
	s.noteFlap(m, now)
}

// sendProbes has the members take turns, so that one which has just frozen holds up no more than one probe.
func (s *State) sendProbes(now time.Time) {
	asked := 0
	for _, m := range s.members {
		if !m.away || m.ProbeAddress.Port == 0 || !m.probedAt.Before(m.brokeAt) && now.Sub(m.probedAt) < timing.ProbeInterval {
			continue
		}
		for ; asked < len(s.members) && !m.probedAt.Equal(now); asked++ {
			s.turn++
			if other := s.members[s.turn%len(s.members)]; other.canProbe(now) {
				other.probe, m.probedAt = wire.Probe{AtMilli: now.UnixMilli(), Pod: m.Pod, Address: m.ProbeAddress}, now
			}
		}
	}
}

func (m *member) canProbe(now time.Time) bool {
	isFree := m.Probed.Of == m.probe || now.Sub(time.UnixMilli(m.probe.AtMilli)) >= timing.ProbeInterval
	return isFree && m.isInTouch(now) && m.ProbeAddress.Port != 0
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }
