package rules

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/kueue"
	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/ownpods"
	"github.com/flyte-elastic/flyte-elastic/go/internal/timing"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
)

const (
	// batchSize is how many pods one round creates, deletes or releases. Each of them brings on the next round.
	batchSize = 50
	// maxKeptForLogs is how many lost pods stay.
	maxKeptForLogs = 8
)

// keepPodsComing does for a job without an operator what that would, and sooner.
func keepPodsComing(a *attempt.Attempt, v *Verdict) {
	faults := newNodeFaults(a)
	v.Blame = nodesToBlame(a, faults)
	listOverflows := len(a.Job.AvoidedNodes)+len(v.Blame) > maxAvoidedNodes
	v.ClearAvoided = listOverflows || avoidanceBlocksQuorum(a)
	v.Remove = firstBatch(slices.Concat(podsToRemove(a, faults), logsToDrop(a)))
	v.Release = firstBatch(podsToRelease(a))
	if runIsOver := a.Ending != nil || v.Finding == Finishing || v.Finding == AwaitingSave; !runIsOver {
		v.Create = podsToCreate(a)
	}
}

func firstBatch[T any](items []T) []T { return items[:min(len(items), batchSize)] }

func podsToCreate(a *attempt.Attempt) (missing []ownpods.PodID) {
	held, used := heldSlots(a), map[ownpods.Slot]int{}
	for pod := range a.EveryPod {
		id := ownpods.IDOf(pod)
		used[id.Slot] = max(used[id.Slot], id.Replacement+1)
	}
	for slot := range a.Job.OwnPods.Slots() {
		if len(missing) == batchSize {
			break
		}
		if !held.Has(slot) {
			missing = append(missing, ownpods.PodID{Slot: slot, Replacement: used[slot]})
		}
	}
	return missing
}

func heldSlots(a *attempt.Attempt) sets.Set[ownpods.Slot] {
	held := sets.New(a.Requested...)
	for _, pod := range a.Pods {
		if a.Job.Owns(pod) && kueue.Counts(pod) {
			held.Insert(ownpods.IDOf(pod).Slot)
		}
	}
	for _, m := range a.Members {
		if m.IsCurrent() && !mayBeReplaced(a, m) {
			held.Insert(ownpods.IDOf(m.Pod).Slot)
		}
	}
	return held
}

func mayBeReplaced(a *attempt.Attempt, m *attempt.Member) bool {
	switch m.State {
	case attempt.Lost:
		return !stillCoordinates(a, m)
	case attempt.Rejected:
		return slices.Contains(a.Job.AvoidedNodes, m.Left.Node) || a.Since(m.Left.At) >= timing.RejectionPace
	default:
		return m.State == attempt.Silent || a.SilentFor(m) > 0
	}
}

// stillCoordinates is true for a coordinator that is leaving, and may be seeing a save through. Its successor would
// start new workers from the checkpoint before that.
func stillCoordinates(a *attempt.Attempt, m *attempt.Member) bool {
	return m.Role == attempt.Coordinator && a.RunsOutItsGrace(m)
}

func podsToRemove(a *attempt.Attempt, faults attempt.Facts) (removals []Removal) {
	surplus := surplusPods(a)
	for _, m := range a.Members.Where((*attempt.Member).IsCurrent) {
		atFault := faults.Any(func(f *attempt.Fact) bool { return f.Member == m && f.Kind == attempt.Raised })
		switch {
		case stuckOnDeadNode(a, m.Pod):
			removals = append(removals, Removal{Pod: m.Pod, Force: true})
		case m.Pod.DeletionTimestamp != nil || a.KeptForItsLog(m):
		case isUnreachable(a, m), surplus.Has(m):
			removals = append(removals, Removal{Pod: m.Pod, Frozen: true})
		case atFault, isMisplaced(a, m), isSpent(a, m):
			removals = append(removals, Removal{Pod: m.Pod})
		}
	}
	return removals
}

func isUnreachable(a *attempt.Attempt, m *attempt.Member) bool {
	return isFrozen(a, m) || m.State == attempt.Silent && a.Since(m.Left.At) > timing.Frozen
}

// isSpent matches a pod that will do no more for the job.
func isSpent(a *attempt.Attempt, m *attempt.Member) bool {
	switch {
	case m.State == attempt.Rejected:
		return mayBeReplaced(a, m)
	case m.Role == attempt.Coordinator && m.Pod.Status.Phase == corev1.PodSucceeded:
		return true
	case m.State == attempt.Lost:
		return m.Exit != nil && a.Since(m.Exit.FinishedAt.Time) >= timing.PhaseLag
	default:
		return needsReplacing(a, m)
	}
}

// surplusPods settles a slot whose silent pod answers again. It stays unless its replacement has started.
func surplusPods(a *attempt.Attempt) sets.Set[*attempt.Member] {
	surplus, holders := sets.New[*attempt.Member](), map[string]*attempt.Member{}
	for _, m := range a.Members {
		if !m.IsCurrent() || m.Left != nil || mayBeReplaced(a, m) {
			continue
		}
		if other := holders[m.Slot]; other == nil {
			holders[m.Slot] = m
		} else if outranks(m, other) {
			holders[m.Slot] = m
			surplus.Insert(other)
		} else {
			surplus.Insert(m)
		}
	}
	return surplus
}

func outranks(m, other *attempt.Member) bool {
	if m.HasRun() != other.HasRun() {
		return m.HasRun()
	}
	return ownpods.IDOf(m.Pod).Replacement > ownpods.IDOf(other.Pod).Replacement
}

// logsToDrop keeps the latest.
func logsToDrop(a *attempt.Attempt) (removals []Removal) {
	kept := a.Members.Where(func(m *attempt.Member) bool { return a.KeptForItsLog(m) && m.Pod.DeletionTimestamp == nil })
	slices.SortStableFunc(kept, func(a, b *attempt.Member) int { return b.Left.At.Compare(a.Left.At) })
	for i, m := range kept {
		if i >= maxKeptForLogs || kueue.Counts(m.Pod) {
			removals = append(removals, Removal{Pod: m.Pod})
		}
	}
	return removals
}

// podsToRelease are deleted, and no longer run, but Kueue would go on counting them.
func podsToRelease(a *attempt.Attempt) (pods []*corev1.Pod) {
	for _, pod := range a.Pods {
		stopped := pod.DeletionTimestamp != nil && !pod.DeletionTimestamp.After(a.Now)
		finished := pod.DeletionTimestamp != nil && pod.Status.Phase == corev1.PodSucceeded
		if a.Job.Owns(pod) && kueue.Counts(pod) && (stopped || finished) {
			pods = append(pods, pod)
		}
	}
	return pods
}
