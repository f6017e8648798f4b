package plugin

import (
	"time"

	k8sconfig "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/flytek8s/config"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-elastic/flyte-elastic/go/internal/timing"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/judge"
)

// look is what the rounds have made of a job and its pods since they last changed. It saves work, and losing it
// changes no verdict.
type look struct {
	podChanges uint64
	jobVersion string
	since      time.Time

	evidence   attempt.Evidence
	gatheredAt time.Time
	// state is what the last round left. It stands until standsUntil.
	state       state
	standsUntil time.Time
}

// lookAt goes on from the last round's look if nothing has changed.
func (r *round) lookAt(view view, object client.Object) (l look) {
	r.watch.with(r.key, func(f *family) { l = f.task.look })
	if l.since.IsZero() || l.podChanges != view.changes || l.jobVersion != object.GetResourceVersion() {
		return look{podChanges: view.changes, jobVersion: object.GetResourceVersion(), since: r.clock.Now()}
	}
	return l
}

func (r *round) keepLook() {
	r.look.state = r.state
	r.watch.with(r.key, func(f *family) { f.task.look = r.look })
}

// stillHolds reports whether judging again would only repeat what has been saved. Kubernetes events are not in the
// cache that a look goes by.
func (l *look) stillHolds(saved state, now time.Time) bool {
	return now.Before(l.standsUntil) && l.state == saved && !k8sconfig.GetK8sPluginConfig().SendObjectEvents
}

// reusableEvidence backs off: evidence is gathered again once the time without a change has doubled.
func (l *look) reusableEvidence(now time.Time) attempt.Evidence {
	if now.Sub(l.gatheredAt) >= min(l.gatheredAt.Sub(l.since), timing.MaxEvidenceAge) {
		l.evidence, l.gatheredAt = attempt.Evidence{}, now
	}
	return l.evidence
}

func (l *look) note(verdict *judge.Judgment) {
	l.evidence, l.standsUntil = verdict.Attempt.Evidence, verdict.StandsUntil()
	if renewal := nextRenewal(verdict.Attempt); renewal.Before(l.standsUntil) {
		l.standsUntil = renewal
	}
}
