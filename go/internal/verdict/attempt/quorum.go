package attempt

import (
	"cmp"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/diagnose"
)

// noteQuorum keeps the times since the job has had too few workers to train, and fewer than all.
func (b *builder) noteQuorum() {
	b.Memory.Ran = b.Memory.Ran || b.HasQuorum() && b.ranksHaveStarted()
	if b.Memory.Ran && !b.before.Ran {
		b.Change.Quorum = new(b.Since(b.Job.GetCreationTimestamp().Time))
	}
	switch {
	case b.HasQuorum() && b.LacksCoordinator(): // those who trained still do, and those who waited still wait
		b.Memory.NoCoordinatorSince = cmp.Or(b.Memory.NoCoordinatorSince, b.Now.Unix())
	case b.Report != nil && (b.HasQuorum() || b.Report.Training): // ranks also train in pods whose kubelet is silent
		b.Memory.BelowQuorumSince = unix(b.Report.WaitingSince)
	case b.HasQuorum() || !b.waitIsBounded():
		b.Memory.BelowQuorumSince = 0
	case b.Memory.BelowQuorumSince == 0, len(b.Change.Generations) > 0:
		b.Memory.BelowQuorumSince = b.belowQuorumSince().Unix()
	}
	if !b.LacksCoordinator() || !b.waitIsBounded() {
		b.Memory.NoCoordinatorSince = 0
	}
	if b.Change.Losses > 0 && b.Job.Layout != PeersAndCoordinator {
		b.Memory.DegradedSince = cmp.Or(b.Memory.DegradedSince, b.latestLoss().Unix())
	}
	if b.Memory.DegradedSince != 0 && b.Count.Running >= b.Job.Workers {
		b.Change.Recovery, b.Memory.DegradedSince = new(b.Since(time.Unix(b.Memory.DegradedSince, 0))), 0
	}
}

// waitIsBounded is false only for a job that holds no machine, and waits for its turn.
func (b *builder) waitIsBounded() bool {
	refusal := diagnose.ReadRefusal(b.Refusal())
	barred := b.Memory.Ran && refusal != diagnose.NoRefusal && refusal != diagnose.OverQuota
	return barred || b.NodeKeepsRejecting() || b.Members.Any(b.holdsMachine)
}

// holdsMachine does not count the small store of a job that has yet to train.
func (b *builder) holdsMachine(m *Member) bool {
	onNode := m.IsCurrent() && m.State != Unscheduled && m.State != Exited && !b.KeptForItsLog(m)
	return onNode && (m.Role.RunsTask() || b.Memory.Ran)
}

// belowQuorumSince takes the time from the pods, for the rounds that have no memory of it.
func (b *builder) belowQuorumSince() time.Time {
	if b.Memory.Ran {
		if loss := b.latestLoss(); loss.Unix() >= b.before.LastStartAt {
			return later(later(loss, time.Unix(b.before.LastLossAt, 0)), b.waitingSince()) // the last may have left no pod
		}
		return b.Now
	}
	since := b.Now
	for _, m := range b.Members.Where(b.holdsMachine) {
		if m.PlacedAt().Before(since) {
			since = m.PlacedAt()
		}
	}
	if b.Report != nil && len(b.Report.Generations) > 0 { // it has trained, though only in pods that were already going
		return later(since, b.waitingSince())
	}
	return since
}

// waitingSince is zero unless the coordinator says.
func (b *builder) waitingSince() time.Time {
	if b.Report == nil {
		return time.Time{}
	}
	return b.Report.WaitingSince
}

func (b *builder) latestLoss() (latest time.Time) {
	for _, loss := range b.Facts.Where(IsLoss) {
		latest = later(latest, loss.At)
	}
	return cmp.Or(latest, b.Now)
}
