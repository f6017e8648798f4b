package attempt

import (
	"slices"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/diagnose"
	"github.com/flyte-elastic/flyte-elastic/go/internal/timing"
)

// incidentBehind returns the incident that caused an error, or nil.
func incidentBehind(a *Attempt, f *Fact) *Incident {
	for _, incident := range slices.Backward(a.Incidents) {
		if lossCaused(a, incident, f) {
			return incident
		}
	}
	return nil
}

// lossCaused is the one answer to "did a loss cause this error of a survivor".
func lossCaused(a *Attempt, i *Incident, f *Fact) bool {
	switch kind := f.Cause.Kind; {
	case kind == diagnose.MachineFault, predates(f, i.Loss, i.OpenedAt) && !mayHaveDiedBefore(a, i.Loss, f):
		return false
	case kind == diagnose.WrongWorldSize:
		return true // it can take many restarts to come out
	case a.IsCoordinated(): // the runtime fails no run for a loss, but it does not see what the command does afterwards
		return a.RunFinished() && kind.CanBeEffect() && i.LastLossAt.After(a.Ending.At)
	case kind.FollowsAtOnce():
		return i.openAt(f.At) || followsReplacement(a, i, f)
	case i.unseen() && (kind == diagnose.TaskError || kind == diagnose.OutOfMemory):
		return false
	case i.ClosesAt.IsZero():
		return true // nothing has trained since
	case kind.FollowsTimeout():
		return wasWaitingForLost(a, i, f)
	case kind == diagnose.Unexplained:
		return i.openAt(f.At)
	case kind == diagnose.OutOfMemory:
		return false
	default:
		return i.openAt(f.At) && i.shortOfWorkersAt(f.At)
	}
}

// predates reports whether an error was there before a loss. Some losses show later than their effects do.
func predates(f, loss *Fact, lostAt time.Time) bool {
	lag := timing.ClockSlack
	if f.Cause.Kind.FollowsAtOnce() || showsLate(loss, f) {
		lag = timing.Settle
	}
	return lostAt.Sub(f.At) > lag
}

// mayHaveDiedBefore reports whether an error may be the effect of a loss that bears a later time. The kubelet stamps a
// container that it finds dead, as after a reboot, with the time of that discovery.
func mayHaveDiedBefore(a *Attempt, loss, f *Fact) bool {
	if loss == nil || !f.Cause.Kind.CanBeEffect() && f.Cause.Kind != diagnose.Unexplained {
		return false
	}
	return a.Members.Any(func(m *Member) bool {
		return m.Pod.Name == loss.Pod && m.foundDead() && m.StartedAt.Before(f.At)
	})
}

// showsLate knows that a node's death takes a while to be noticed, and that in a node's shutdown the kubelet marks a
// pod only once its containers have exited.
func showsLate(loss, f *Fact) bool {
	switch {
	case loss == nil:
		return false
	case loss.Loss == StoppedByKubelet:
		return loss.Pod == f.Pod
	default:
		return loss.Loss.isNodeDeath() && f.Cause.Kind.CanBeEffect()
	}
}

// followsReplacement allows for a replacement that comes late. To let it in, the agents stop their ranks one by one.
func followsReplacement(a *Attempt, i *Incident, f *Fact) bool {
	joined := time.Unix(a.Memory.LastStartAt, 0)
	sinceJoin := f.At.Sub(joined)
	return joined.After(i.LastLossAt) && sinceJoin >= 0 && sinceJoin < timing.Regroup
}

// wasWaitingForLost tells a collective that the loss left hanging from a deadlock in the world that came after.
func wasWaitingForLost(a *Attempt, i *Incident, f *Fact) bool {
	began := f.At.Add(-f.Cause.Waited)
	switch joinedAfterLoss := f.Member != nil && f.Member.podStartedAt().After(i.LastLossAt); {
	case joinedAfterLoss:
		return false
	case f.Cause.Waited == 0:
		return f.At.Sub(i.LastLossAt) < timing.Watchdog
	case began.Sub(i.LastLossAt) <= timing.LossFelt:
		return true
	default:
		// With a restart to spare, an agent outlives the first failure after a loss, so what ends it is a later one.
		return a.RestartsSpentOnLosses() && i.openAt(began)
	}
}

// FollowsLossAtOnce reports whether an explained error leaves no room for another cause.
func (f *Fact) FollowsLossAtOnce() bool {
	return f.At.Add(-f.Cause.Waited).Sub(f.Incident.LastLossAt) <= timing.LossFelt
}
