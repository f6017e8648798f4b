package attempt

import (
	"cmp"
	"slices"
	"sort"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/timing"
)

// Incident opens with a loss, takes in those that follow, and closes when training has gone on.
type Incident struct {
	// Loss is the first. It is nil for an incident that version 1 left.
	Loss                 *Fact
	OpenedAt, LastLossAt time.Time
	// WholeAt is when a replacement or a spare made up for it, and ClosesAt when training has gone on. Each is zero
	// while that is not in sight.
	WholeAt, ClosesAt time.Time
	// Survivors counts the workers that have been there since before it.
	Survivors int
}

// OpenIncident returns the incident that is open now, or nil.
func (a *Attempt) OpenIncident() *Incident {
	if last := a.LastIncident(); last != nil && last.openAt(a.Now) {
		return last
	}
	return nil
}

// LastIncident returns nil if there has been none since the job was last resumed.
func (a *Attempt) LastIncident() *Incident {
	if len(a.Incidents) == 0 {
		return nil
	}
	return a.Incidents[len(a.Incidents)-1]
}

func (i *Incident) openAt(t time.Time) bool { return i.ClosesAt.IsZero() || t.Before(i.ClosesAt) }

func (i *Incident) shortOfWorkersAt(t time.Time) bool {
	return i.WholeAt.IsZero() || t.Before(i.WholeAt)
}

// unseen is true if the loss is only inferred, and so has no sure time.
func (i *Incident) unseen() bool { return i.Loss != nil && i.Loss.Pod == "" }

// openIncidents remembers none that a silent node has a part in, since that may come back.
func (b *builder) openIncidents() {
	losses := b.Facts.Where(IsLoss)
	if len(losses) == 0 && b.before.IncidentAt == 0 {
		return
	}
	h := history{builder: b, starts: workerStarts(b.Members)}
	b.Incidents = h.incidents(losses)
	lasting := h.incidents(losses.Where(func(f *Fact) bool { return f.Member == nil || f.Member.State != Silent }))
	if len(lasting) == 0 {
		return
	}
	last := lasting[len(lasting)-1]
	b.Memory.IncidentAt, b.Memory.LastLossAt, b.Memory.IncidentClosedAt = last.OpenedAt.Unix(), last.LastLossAt.Unix(), 0
	if !last.openAt(b.Now) {
		b.Memory.IncidentClosedAt = last.ClosesAt.Unix()
	}
	if last.Loss != nil {
		b.Memory.Loss, b.Memory.LastLoss = noteOf(last.Loss), ""
	}
}

// history groups losses into incidents.
type history struct {
	*builder
	// starts are those of the workers' pods, in order.
	starts []time.Time
}

func workerStarts(members Members) (starts []time.Time) {
	for _, m := range members.Where((*Member).isWorkerThatRan) {
		starts = append(starts, m.podStartedAt())
	}
	slices.SortFunc(starts, time.Time.Compare)
	return starts
}

func (m *Member) isWorkerThatRan() bool { return m.Role == Worker && m.HasRun() && !m.Restarted }

// incidents goes on from the remembered incident, with the losses that it does not have.
func (h history) incidents(losses Facts) (all []*Incident) {
	last := h.remembered()
	if last != nil {
		all = append(all, last)
	}
	for _, loss := range losses {
		if last != nil && loss.At.Unix() <= last.LastLossAt.Unix() {
			continue
		}
		if last != nil {
			last.WholeAt, last.ClosesAt = h.joinAfter(last, loss.At), cmp.Or(last.ClosesAt, h.closingBefore(last, loss.At))
		}
		if last == nil || !last.ClosesAt.IsZero() {
			last = &Incident{Loss: loss, OpenedAt: h.earliestTime(loss)}
			all = append(all, last)
		}
		last.LastLossAt = loss.At
	}
	if last != nil {
		h.complete(last)
	}
	return all
}

func (h history) remembered() *Incident {
	m := h.before
	if m.IncidentAt == 0 {
		return nil
	}
	incident := &Incident{Loss: m.Loss.fact(Left), OpenedAt: time.Unix(m.IncidentAt, 0), LastLossAt: time.Unix(m.LastLossAt, 0)}
	if m.IncidentClosedAt != 0 {
		incident.ClosesAt = time.Unix(m.IncidentClosedAt, 0)
	}
	return incident
}

// joinAfter returns when the first worker started after an incident's last loss and before a time, or zero.
func (h history) joinAfter(i *Incident, before time.Time) time.Time {
	joined := time.Unix(h.before.LastStartAt, 0) // its pod may be gone
	if next := sort.Search(len(h.starts), func(n int) bool { return h.starts[n].After(i.LastLossAt) }); next < len(h.starts) {
		joined = h.starts[next]
	}
	if !joined.After(i.LastLossAt) || joined.After(before) {
		return time.Time{}
	}
	return joined
}

// closingBefore returns when an incident closed, or zero if a later loss is still part of it. That loss opens another
// if a replacement had joined, or training had had time to go on.
func (h history) closingBefore(i *Incident, nextLoss time.Time) time.Time {
	hadQuorum := h.before.BelowQuorumSince == 0
	switch joined := h.joinAfter(i, nextLoss); {
	case h.Job.Recovery != Replacement:
		return time.Time{}
	case !joined.IsZero():
		return joined.Add(timing.Regroup)
	case hadQuorum && nextLoss.Sub(i.LastLossAt) > timing.Regroup:
		return i.LastLossAt.Add(timing.Regroup)
	default:
		return time.Time{}
	}
}

// earliestTime allows that a loss which nobody saw may have come at any time since all was last seen to
// be in place: when a pod started, or once a symptom had shown.
func (h history) earliestTime(loss *Fact) time.Time {
	if loss.Source == Inferred {
		return later(time.Unix(h.before.LastStartAt, 0), time.Unix(h.before.Symptom.At, 0).Add(2*timing.ClockSlack))
	}
	return loss.At
}

// complete says how the last incident ends, if nothing more happens.
func (h history) complete(i *Incident) {
	i.Survivors = len(h.Members.Where(func(m *Member) bool {
		lost := m.State == Lost || m.State == Silent
		return m.isWorkerThatRan() && !lost && !m.podStartedAt().After(i.LastLossAt)
	}))
	i.WholeAt = h.joinAfter(i, h.Now)
	if hadSpares := i.Survivors >= int(h.Job.FullWorld()); hadSpares {
		i.WholeAt = i.LastLossAt
	}
	if canTrain := h.HasQuorum() && !h.CannotOutliveLoss(); canTrain && i.ClosesAt.IsZero() {
		i.ClosesAt = later(i.LastLossAt, time.Unix(h.Memory.LastStartAt, 0)).Add(timing.Regroup)
	}
}
