package plugin

import (
	"time"

	k8sconfig "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/flytek8s/config"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-elastic/flyte-elastic/go/internal/timing"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/judge"
)

// memo is what the rounds have made of a job and its pods since they last changed. It saves work, and losing it
// changes no verdict.
type memo struct {
	podChanges uint64
	jobVersion string
	since      time.Time

	evidence   attempt.Evidence
	gatheredAt time.Time
	// state is what the last round left. It stands until standsUntil.
	state       state
	standsUntil time.Time
}

// memoFor goes on from the last round's memo if nothing has changed.
func (r *round) memoFor(view view, object client.Object) (l memo) {
	r.watch.with(r.key, func(f *jobPods) { l = f.task.memo })
	if l.since.IsZero() || l.podChanges != view.changes || l.jobVersion != object.GetResourceVersion() {
		return memo{podChanges: view.changes, jobVersion: object.GetResourceVersion(), since: r.clock.Now()}
	}
	return l
}

func (r *round) keepMemo() {
	r.memo.state = r.state
	r.watch.with(r.key, func(f *jobPods) { f.task.memo = r.memo })
}

// stillHolds reports whether judging again would only repeat what has been saved. Kubernetes events are not in the
// cache that a memo goes by.
func (l *memo) stillHolds(saved state, now time.Time) bool {
	return now.Before(l.standsUntil) && l.state == saved && !k8sconfig.GetK8sPluginConfig().SendObjectEvents
}

// reusableEvidence backs off: evidence is gathered again once the time without a change has doubled.
func (l *memo) reusableEvidence(now time.Time) attempt.Evidence {
	if now.Sub(l.gatheredAt) >= min(l.gatheredAt.Sub(l.since), timing.MaxEvidenceAge) {
		l.evidence, l.gatheredAt = attempt.Evidence{}, now
	}
	return l.evidence
}

func (l *memo) note(verdict *judge.Judgment) {
	l.evidence, l.standsUntil = verdict.Attempt.Evidence, verdict.StandsUntil()
	if renewal := nextRenewal(verdict.Attempt); renewal.Before(l.standsUntil) {
		l.standsUntil = renewal
	}
}
