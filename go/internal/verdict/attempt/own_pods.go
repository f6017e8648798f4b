package attempt

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/flyte-elastic/flyte-elastic/go/internal/diagnose"
	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/kueue"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
)

// suspension returns whether the job is suspended, and a time before which its pods are no longer its members. Kueue
// suspends a job without an operator by deleting its pods, and resumes it by admitting their replacements.
func (b *builder) suspension() (suspended bool, resumedAt int64) {
	if b.Job.OwnPods == nil || !b.Job.OwnPods.InKueue() {
		return b.Job.suspended(), unix(b.Job.ResumedAt())
	}
	evictedAt := max(b.before.ResumedAt, unix(b.lastEvictionByKueue()))
	admittedSince := slices.ContainsFunc(b.Pods, func(pod *corev1.Pod) bool {
		return pod.CreationTimestamp.Unix() >= evictedAt && !kueue.Gates(pod) && pod.DeletionTimestamp == nil
	})
	return (b.before.Suspended || evictedAt > b.before.ResumedAt) && !admittedSince, evictedAt
}

// lastEvictionByKueue leaves out the pods of an eviction that is known, since deleting them all takes time.
func (b *builder) lastEvictionByKueue() (at time.Time) {
	for pod := range b.EveryPod {
		if eviction := kueue.Eviction(pod); eviction != nil && pod.CreationTimestamp.Unix() >= b.before.ResumedAt {
			at = later(at, eviction.LastTransitionTime.Time)
		}
	}
	return at
}

// EveryPod yields the job's pods that have departed, and then those that exist.
func (o *Observation) EveryPod(yield func(*corev1.Pod) bool) {
	for _, d := range o.Departures {
		if o.Job.Owns(d.Pod) && !yield(d.Pod) {
			return
		}
	}
	for _, pod := range o.Pods {
		if o.Job.Owns(pod) && !yield(pod) {
			return
		}
	}
}

// KeptForItsLog matches a lost pod that has ended, and is in nobody's way since its replacement has another name.
func (a *Attempt) KeptForItsLog(m *Member) bool {
	return a.Job.OwnPods != nil && m.IsCurrent() && m.State == Lost && PodEnded(m.Pod)
}

// NodeFaults returns what the job has against nodes: each fact's member was rejected by its node, fell silent with it,
// or met a fault of the machine.
func (a *Attempt) NodeFaults() Facts {
	faults := a.Facts.Where(func(f *Fact) bool {
		return f.Member != nil && (f.Member.State == Rejected || f.Loss.isNodeDeath() || IsMachineFault(f))
	})
	for _, m := range a.Members {
		if m.Role == Coordinator && (m.State == Rejected || m.State == Silent) {
			faults = append(faults, m.Left)
		}
	}
	nodeRemains := func(f *Fact) bool { return f.Node != "" && f.Loss != NodeRemoved }
	return slices.Concat(faults, a.repeatedFailedStarts(), a.faultsOutlived(), a.silences()).Where(nodeRemains)
}

// silences are the workers that the coordinator misses, which is long before Kubernetes does. If it misses most of
// them, the fault is more likely on its own side.
func (a *Attempt) silences() (faults Facts) {
	silent := a.unanswering()
	if 2*len(silent) > int(a.Job.Workers) {
		return nil
	}
	for _, m := range silent {
		fault := newFact(Left, FromRuntime, m, a.Now.Add(-a.SilentFor(m)))
		fault.Loss = NodeSilent
		faults = append(faults, fault)
	}
	return faults
}

// faultsOutlived are the machine faults after which the runtime has started the ranks again, as it does in the pods of
// tasks that an earlier release launched.
func (a *Attempt) faultsOutlived() (faults Facts) {
	if a.Report == nil {
		return nil
	}
	for _, g := range a.Report.Generations {
		if g.Cause.Reason != report.Raised || g.Cause.InEveryPod {
			continue
		}
		cause := diagnose.Crash(g.Cause.Error, diagnose.Exit{Code: 1})
		if m := a.MemberFor(g.Cause.Pod); m != nil && cause.Kind == diagnose.MachineFault {
			fault := newFact(Raised, FromRuntime, m, g.StartedAt)
			fault.Cause = cause
			faults = append(faults, fault)
		}
	}
	return faults
}
