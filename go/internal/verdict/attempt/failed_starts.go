package attempt

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flyte-elastic/flyte-elastic/go/internal/diagnose"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
	"github.com/flyte-elastic/flyte-elastic/go/internal/timing"
)

// readToldErrors goes by the supervisors, which have read their pods' output already.
func (b *builder) readToldErrors() {
	for _, m := range b.Members {
		if m.Error == nil && m.saysThat(report.Unjoined) && m.Exit.ExitCode != 0 {
			fact := newFact(Raised, FromRuntime, m, m.Exit.FinishedAt.Time)
			fact.Cause = causeOf(m.Account.Error)
			b.addError(fact)
		}
	}
}

func (m *Member) failedUnjoined() bool {
	return m.Error != nil && m.Error.Cause.Kind != diagnose.OutOfMemory && m.endedUnjoined()
}

// endedUnjoined reads the account itself, since a pod that is being deleted has none, and may have no error either.
func (m *Member) endedUnjoined() bool {
	if m.Exit == nil {
		return false
	}
	account := report.ReadAccount(m.Exit.Message)
	return account != nil && account.Exit == report.Unjoined
}

// readFailedStarts turns the errors of pods that never joined into their losses.
func (b *builder) readFailedStarts() {
	if !b.IsCoordinated() {
		return
	}
	b.Facts = slices.DeleteFunc(b.Facts, b.awaitsAccount)
	failed := b.Members.Where((*Member).failedUnjoined)
	if len(failed) > 0 && b.noPodGetsFurther() {
		return
	}
	for _, m := range failed {
		stays := !m.Gone && m.Pod.DeletionTimestamp == nil && restartsContainers(m.Pod)
		failure, restarts := m.Error, m.Exit.ExitCode != 0 && (m.Restarted || stays)
		b.Facts = slices.DeleteFunc(b.Facts, func(f *Fact) bool { return f.Member == m })
		m.lose(FailedToStart, m.Exit.FinishedAt.Time)
		if m.Error, m.Left.Cause = nil, failure.Cause; restarts {
			m.State = Restarting
		}
	}
}

// awaitsAccount matches the error file of a pod that is about to exit, and will then say whether it had joined.
func (b *builder) awaitsAccount(f *Fact) bool {
	return f.Source == FromResultFile && f.Member != nil && f.Member.State == Running && b.Ending == nil && b.Since(f.At) < timing.Settle
}

// noPodGetsFurther does not wait for the last pod of a large job, since the first use up max-replacements.
func (b *builder) noPodGetsFurther() bool {
	failed := b.Members.Where((*Member).endedUnjoined)
	if len(failed) < 2 || b.somePodHasJoined() {
		return false
	}
	slots := sets.New[string]()
	for _, m := range failed {
		slots.Insert(m.Slot)
	}
	mayGetFurther := func(m *Member) bool { return m.isWorkerThatRan() && !slots.Has(m.Slot) }
	return !b.Members.Any(mayGetFurther) || len(failed) > int(b.Job.Terms.MaxReplacements)
}

func (a *Attempt) somePodHasJoined() bool {
	return a.Memory.GenerationAtMilli != 0 || a.Report != nil && (a.Report.Standby > 0 || a.Report.Training)
}

// MayFailInEveryPod matches a failed start while the other pods have yet to show whether they get further.
func (a *Attempt) MayFailInEveryPod(m *Member) bool {
	isUnderWay := func(peer *Member) bool {
		return peer.Role == Worker && (peer.State == Starting || peer.State == Running)
	}
	return m.Left.Loss == FailedToStart && a.Since(m.Left.At) < timing.Settle && !a.somePodHasJoined() && a.Members.Any(isUnderWay)
}

// repeatedFailedStarts leaves out each node's first, which says little about the node.
func (a *Attempt) repeatedFailedStarts() (faults Facts) {
	seen := sets.New[string]()
	for _, f := range a.Facts {
		if f.Loss != FailedToStart || f.Member == nil {
			continue
		}
		if seen.Has(f.Node) {
			faults = append(faults, f)
		}
		seen.Insert(f.Node)
	}
	return faults
}
