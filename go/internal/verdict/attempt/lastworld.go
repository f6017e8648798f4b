package attempt

import (
	"cmp"
	"strings"

	"github.com/flyte-elastic/flyte-elastic/go/internal/diagnose"
)

// storeMayKnowMore reports whether a loss may have hit rank 0 after the other ranks had finished.
func (a *Attempt) storeMayKnowMore() bool {
	storeRuns := a.Job.Layout == PeersAndStore && a.Leader != nil && a.Leader.State == Running
	if !storeRuns || a.Job.Recovery != Replacement || a.LastIncident() == nil {
		return false
	}
	return a.OpenIncident() != nil || a.Change.Losses > 0 || a.Facts.Any(IsFinish)
}

// RankZeroLeftUnfinished returns the loss of rank 0, if the store says that other ranks of its world had finished.
// They wait for it, and then exit 0.
func (a *Attempt) RankZeroLeftUnfinished() *Fact {
	if !a.storeMayKnowMore() {
		return nil
	}
	world, reported := diagnose.ReadStoreLog(a.Evidence.Logs[a.Leader.ID])
	incident := a.LastIncident()
	if !reported || incident.LastLossAt.Before(world.Formed) {
		return nil
	}
	inThatWorld := a.Members.Where(func(m *Member) bool {
		return m.HasRun() && m.StartedAt.Before(world.Formed) && m.answersTo(world.RankZero)
	})
	if len(inThatWorld) > 0 {
		return inThatWorld[len(inThatWorld)-1].Left
	}
	if namesWorker := strings.HasPrefix(world.RankZero, a.Job.GetName()+"-worker-"); namesWorker && !a.Facts.Any(IsFinish) {
		return incident.Loss // its pod is gone, and was not one that had finished
	}
	if incident.Loss != nil && incident.Loss.Pod == world.RankZero {
		return incident.Loss
	}
	return nil
}

func (m *Member) answersTo(host string) bool {
	if node, _, _ := strings.Cut(m.Pod.Spec.NodeName, "."); m.Pod.Spec.HostNetwork && host == node {
		return true
	}
	return host == cmp.Or(m.Pod.Spec.Hostname, m.Pod.Name) || host == m.Pod.Status.PodIP
}
