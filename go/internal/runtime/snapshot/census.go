// Package snapshot has the decisions about snapshots: when to take one, which to keep, and which to resume from. It does
// no I/O. Package holder carries them out in each pod.
package snapshot

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/manifest"
)

const (
	// MaxFits is for how many of a task's trainings a pod holds snapshots.
	MaxFits = 12
	// maxHoldings is far more than that many leave in a pod.
	maxHoldings = 8 * MaxFits
	// maxSources is how many holders of a part are named to one that wants it.
	maxSources = 3
)

// Holding is the parts of one snapshot that a pod has in full, by the workers that gave them.
type Holding struct {
	ID     manifest.ID `json:"snapshot"`
	Own    []int       `json:"own,omitempty"`
	Shared []int       `json:"shared,omitempty"`
}

// Holdings are all of a pod's, oldest first.
type Holdings []Holding

// HoldingsOf groups parts by their snapshots.
func HoldingsOf(parts []manifest.Part) (all Holdings) {
	byAge := func(a, b manifest.Part) int { return cmp.Or(oldestFirst(a.ID, b.ID), cmp.Compare(a.Worker, b.Worker)) }
	for _, part := range slices.SortedFunc(slices.Values(parts), byAge) {
		if len(all) == 0 || all[len(all)-1].ID != part.ID {
			all = append(all, Holding{ID: part.ID})
		}
		if last := &all[len(all)-1]; part.Shared {
			last.Shared = append(last.Shared, part.Worker)
		} else {
			last.Own = append(last.Own, part.Worker)
		}
	}
	return all
}

// Parts is the reverse of HoldingsOf.
func (all Holdings) Parts() (parts []manifest.Part) {
	for _, h := range all {
		for _, worker := range h.Own {
			parts = append(parts, manifest.Part{ID: h.ID, Worker: worker})
		}
		for _, worker := range h.Shared {
			parts = append(parts, manifest.Part{ID: h.ID, Worker: worker, Shared: true})
		}
	}
	return parts
}

// IDs returns the snapshots.
func (all Holdings) IDs() (ids []manifest.ID) {
	for _, h := range all {
		ids = append(ids, h.ID)
	}
	return ids
}

// Check refuses holdings that no pod has.
func (all Holdings) Check() error {
	if len(all) > maxHoldings {
		return errors.New("it holds too many snapshots")
	}
	for _, part := range all.Parts() {
		if err := part.Check(); err != nil {
			return err
		}
	}
	return nil
}

func oldestFirst(a, b manifest.ID) int {
	if a == b || a.TakenAt != b.TakenAt {
		return cmp.Compare(a.TakenAt, b.TakenAt)
	}
	return cmp.Compare(a.Folder(), b.Folder())
}

// Holder is a pod, as far as snapshots go.
type Holder struct {
	// Address is where it serves its peers, and Machine is the same for pods that would be lost together.
	Address  string   `json:"address,omitempty"`
	Machine  string   `json:"machine,omitempty"`
	Holdings Holdings `json:"holdings,omitempty"`
}

// Census says who holds what.
type Census struct {
	sources map[manifest.Part][]string
	// staying has the parts that a pod without a notice holds.
	staying map[manifest.Part]bool
	// whole are the snapshots with a holder for every part, oldest first.
	whole []manifest.ID
}

// Count takes a census of the pods that stay, and of those that have had a notice.
func Count(staying, leaving []Holder) Census {
	c := Census{sources: map[manifest.Part][]string{}, staying: map[manifest.Part]bool{}}
	found := map[manifest.ID]int{}
	for i, holder := range slices.Concat(staying, leaving) {
		for _, part := range holder.Holdings.Parts() {
			if len(c.sources[part]) == 0 {
				found[part.ID]++
				c.staying[part] = i < len(staying)
			}
			if len(c.sources[part]) < maxSources {
				c.sources[part] = append(c.sources[part], holder.Address)
			}
		}
	}
	maps.DeleteFunc(found, func(id manifest.ID, parts int) bool { return parts < id.Workers+id.Sharers() })
	c.whole = slices.SortedFunc(maps.Keys(found), oldestFirst)
	return c
}

// Needs are what a snapshot must meet for a generation to resume from it.
type Needs struct {
	manifest.Origin
	// Spoilt are those that ranks have failed to restore.
	Spoilt []manifest.ID
}

// areMetBy takes any number of workers, if each has as many ranks.
func (n Needs) areMetBy(id manifest.ID) bool {
	return id.Errors == n.Errors && id.Processes()*n.Workers == n.Ranks && !slices.Contains(n.Spoilt, id)
}

// Choose returns each fit's last snapshot that is whole, the latest fit's first.
func (c Census) Choose(needs Needs) []manifest.ID { return lastOfEachFit(c.whole, needs.areMetBy) }

func lastOfEachFit(oldestFirst []manifest.ID, usable func(manifest.ID) bool) (chosen []manifest.ID) {
	for _, id := range slices.Backward(oldestFirst) {
		isKnown := slices.ContainsFunc(chosen, func(other manifest.ID) bool { return other.Fit == id.Fit })
		if !isKnown && usable(id) && len(chosen) < MaxFits {
			chosen = append(chosen, id)
		}
	}
	return chosen
}

// CanDoWithout reports whether pods that stay hold all that a leaving one does, or a later snapshot is whole.
// A part matters also where its snapshot is not whole, since the rest may be in the blob store.
func (c Census) CanDoWithout(holdings Holdings) bool {
	return !slices.ContainsFunc(holdings.Parts(), func(part manifest.Part) bool {
		return !c.staying[part] && !c.hasSuccessor(part.ID)
	})
}

func (c Census) hasSuccessor(id manifest.ID) bool {
	return slices.ContainsFunc(c.whole, func(other manifest.ID) bool { return other.Fit == id.Fit && other.TakenAt > id.TakenAt })
}
