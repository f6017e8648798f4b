package snapshot

import (
	"cmp"
	"slices"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/manifest"
)

// Outdated returns what a pod drops when a part of the next snapshot comes: the fit's earlier ones but the last that
// counted, all from before an error, and the oldest fits where there are too many. awaited is as in Expendable.
func (all Holdings) Outdated(next manifest.ID, follows int64, awaited string) []manifest.ID {
	others := all.Expendable(next.Fit, awaited)
	recent := lastOfEachFit(others, func(manifest.ID) bool { return true })
	recent = recent[:min(len(recent), MaxFits-2)]
	return slices.DeleteFunc(all.IDs(), func(id manifest.ID) bool {
		switch {
		case id.TakenAt < next.TakenAt && id.Errors != next.Errors:
			return false
		case id.Fit == next.Fit:
			return id.TakenAt >= next.TakenAt || id.TakenAt == follows
		default:
			return id.Fit == awaited || slices.ContainsFunc(recent, func(kept manifest.ID) bool { return kept.Fit == id.Fit })
		}
	})
}

// Expendable returns what may make room for a fit's snapshot, oldest first. The awaited fit is the one that a restart
// interrupted. Its snapshots stay while the script runs earlier ones again.
func (all Holdings) Expendable(fit, awaited string) []manifest.ID {
	return slices.DeleteFunc(all.IDs(), func(id manifest.ID) bool { return id.Fit == fit || id.Fit == awaited })
}

// InWritingOrder returns the parts in the order in which they go to the blob store: the latest snapshot's first, and
// those of the pod's own seat before its copies, which their givers may have written by then.
func (all Holdings) InWritingOrder(seat int) []manifest.Part {
	parts := all.Parts()
	turn := func(part manifest.Part) int {
		if part.Worker == seat {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(parts, func(a, b manifest.Part) int { return cmp.Or(oldestFirst(b.ID, a.ID), turn(a)-turn(b)) })
	return parts
}
