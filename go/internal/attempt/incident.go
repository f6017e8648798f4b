package attempt

import (
	"slices"
	"sort"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/diagnose"
)

const (
	// regroupTime is how long a quorum has to run undisturbed for training to count as having gone on. It covers
	// torch's missed heartbeats, its last call and the start of new processes.
	regroupTime = 2 * time.Minute
	// noticeTime is how soon after a loss the others are waiting for the rank that is gone.
	noticeTime = 15 * time.Second
	// watchdogTime is how long a collective may have waited, where its error does not say. NCCL's default is 10 minutes.
	watchdogTime = 15 * time.Minute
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

// openIncidents remembers only those of real losses, since a silent node may come back.
func (b *builder) openIncidents() {
	losses := b.Facts.Where(IsLoss)
	if len(losses) == 0 && b.before.IncidentAt == 0 {
		return
	}
	starts := b.workerStarts()
	b.Incidents = b.incidentsOf(losses.Where(func(f *Fact) bool { return f.Member == nil || f.Member.State != Silent }), starts)
	if last := b.LastIncident(); last != nil {
		b.Memory.IncidentAt, b.Memory.LastLossAt = last.OpenedAt.Unix(), last.LastLossAt.Unix()
		if last.Loss != nil {
			b.Memory.Loss, b.Memory.LastLoss = noteOf(last.Loss), ""
		}
	}
	b.Incidents = b.incidentsOf(losses, starts)
	b.foresee(b.LastIncident(), starts)
}

// starts are in order.
type starts []time.Time

func (b *builder) workerStarts() (all starts) {
	for _, m := range b.Members {
		if m.isWorkerThatRan() {
			all = append(all, m.podStartedAt())
		}
	}
	slices.SortFunc(all, time.Time.Compare)
	return all
}

func (m *Member) isWorkerThatRan() bool { return m.Role == Worker && m.HasRun() && !m.Restarted }

// firstAfter is zero if there is none.
func (all starts) firstAfter(t time.Time) time.Time {
	if i := sort.Search(len(all), func(i int) bool { return all[i].After(t) }); i < len(all) {
		return all[i]
	}
	return time.Time{}
}

// incidentsOf goes on from the remembered incident, with the losses that it does not have.
func (b *builder) incidentsOf(losses Facts, starts starts) (incidents []*Incident) {
	var last *Incident
	if m := b.before; m.IncidentAt != 0 {
		last = &Incident{Loss: m.Loss.Fact(Left), OpenedAt: time.Unix(m.IncidentAt, 0), LastLossAt: time.Unix(m.LastLossAt, 0)}
		incidents = append(incidents, last)
	}
	for _, loss := range losses {
		if last == nil || b.closeBefore(last, loss, starts) {
			last = &Incident{Loss: loss, OpenedAt: b.earliestTime(loss)}
			incidents = append(incidents, last)
		}
		last.LastLossAt = later(last.LastLossAt, loss.At)
	}
	return incidents
}

// closeBefore ends an incident if a replacement had joined, or training had gone on, before another loss.
func (b *builder) closeBefore(i *Incident, next *Fact, starts starts) bool {
	joined := starts.firstAfter(i.LastLossAt)
	if remembered := time.Unix(b.before.LastStartAt, 0); joined.IsZero() && remembered.After(i.LastLossAt) {
		joined = remembered
	}
	switch {
	case b.Job.Recovery != Replacement:
		return false
	case !joined.IsZero() && joined.Before(next.At):
		i.WholeAt, i.ClosesAt = joined, joined.Add(regroupTime)
	case b.before.BelowQuorumSince == 0 && next.At.Sub(i.LastLossAt) > regroupTime:
		i.ClosesAt = i.LastLossAt.Add(regroupTime)
	}
	return !i.ClosesAt.IsZero()
}

// earliestTime gives the task the benefit of the doubt for a loss that nobody saw: it may have come at any time since
// the last pod was seen to start.
func (b *builder) earliestTime(loss *Fact) time.Time {
	if loss.Source == Inferred {
		return time.Unix(max(b.before.LastStartAt, 1), 0)
	}
	return loss.At
}

// foresee says when the last incident is over, if nothing more happens.
func (b *builder) foresee(i *Incident, starts starts) {
	i.Survivors = len(b.Members.Where(func(m *Member) bool {
		lost := m.State == Lost || m.State == Silent
		return m.isWorkerThatRan() && !lost && !m.podStartedAt().After(i.LastLossAt)
	}))
	if b.CannotOutliveLoss() || !b.HasQuorum() {
		return
	}
	i.WholeAt, i.ClosesAt = starts.firstAfter(i.LastLossAt), later(i.LastLossAt, time.Unix(b.Memory.LastStartAt, 0)).Add(regroupTime)
	if hadSpares := i.Survivors >= int(b.Job.FullWorld()); hadSpares {
		i.WholeAt = i.LastLossAt
	}
}

// incidentBehind returns the incident that caused an error, or nil.
func (b *builder) incidentBehind(f *Fact) *Incident {
	for _, incident := range slices.Backward(b.Incidents) {
		if b.lossCaused(incident, f) {
			return incident
		}
	}
	return nil
}

// lossCaused is the one answer to "did a loss cause this error".
func (b *builder) lossCaused(i *Incident, f *Fact) bool {
	switch kind := f.Cause.Kind; {
	case kind == diagnose.MachineFault || i.cameAfter(f):
		return false
	case kind == diagnose.WrongWorldSize:
		return true // it can take many restarts to come out
	case isBrokenConnection(kind):
		return i.openAt(f.At)
	case i.ClosesAt.IsZero():
		return true // nothing has trained since
	case kind == diagnose.OutOfMemory:
		return false
	case canBeEffect(kind) || kind == diagnose.Unexplained:
		return b.wasWaitingForLost(i, f)
	default:
		return i.openAt(f.At) && i.shortOfWorkersAt(f.At)
	}
}

// cameAfter reports whether the error was there before the loss. A loss can show later than its effects do.
func (i *Incident) cameAfter(f *Fact) bool {
	nodeDiedUnnoticed := i.Loss != nil && i.Loss.Loss.isNodeDeath() && canBeEffect(f.Cause.Kind)
	if nodeDiedUnnoticed || isBrokenConnection(f.Cause.Kind) {
		return i.OpenedAt.Sub(f.At) > SettleTime
	}
	return i.OpenedAt.Sub(f.At) > clockSlack
}

// wasWaitingForLost tells a collective that the loss left hanging from a deadlock in the world that came after.
func (b *builder) wasWaitingForLost(i *Incident, f *Fact) bool {
	if joinedAfterLoss := f.Member != nil && f.Member.podStartedAt().After(i.LastLossAt); joinedAfterLoss {
		return false
	}
	if f.Cause.Waited == 0 {
		return f.At.Sub(i.LastLossAt) < watchdogTime
	}
	began := f.At.Add(-f.Cause.Waited)
	// With a restart to spare, an agent outlives the first failure after a loss, so what ends it is a later one.
	return began.Sub(i.LastLossAt) <= noticeTime || b.RestartsSpentOnLosses() && i.openAt(began)
}

// FollowsLossAtOnce reports whether an explained error leaves no room for another cause.
func (f *Fact) FollowsLossAtOnce() bool {
	return f.At.Add(-f.Cause.Waited).Sub(f.Incident.LastLossAt) <= noticeTime
}
