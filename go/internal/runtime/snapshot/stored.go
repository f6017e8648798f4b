package snapshot

import (
	"maps"
	"slices"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/manifest"
)

// Listing is what one attempt's place in the blob store has.
type Listing struct {
	files map[string]bool
	// begun are the snapshots with any file, oldest first.
	begun []manifest.ID
	// errorAt is when the task last raised one, in Unix milliseconds.
	errorAt int64
}

// List takes the paths of a place's files, and passes over those that it does not know.
func List(paths []string) Listing {
	l, begun := Listing{files: map[string]bool{}}, map[manifest.ID]bool{}
	for _, path := range paths {
		if id, is := manifest.SnapshotOf(path); is {
			l.files[path], begun[id] = true, true
		} else if at, is := manifest.ReadErrorFile(path); is {
			l.errorAt = max(l.errorAt, at)
		}
	}
	l.begun = slices.SortedFunc(maps.Keys(begun), oldestFirst)
	return l
}

func (l Listing) isWhole(id manifest.ID) bool {
	for part := range id.Parts() {
		if !l.files[part.File()] {
			return false
		}
	}
	return true
}

func (l Listing) hasSuccessor(id manifest.ID) bool {
	return slices.ContainsFunc(l.begun, func(other manifest.ID) bool {
		return other.Fit == id.Fit && other.TakenAt > id.TakenAt && l.isWhole(other)
	})
}

// Lacks reports whether a part is worth writing there.
func (l Listing) Lacks(part manifest.Part) bool {
	return !l.files[part.File()] && !l.hasSuccessor(part.ID)
}

// Outdated returns the snapshots for which a later one is whole.
func (l Listing) Outdated() []manifest.ID {
	return slices.DeleteFunc(slices.Clone(l.begun), func(id manifest.ID) bool { return !l.hasSuccessor(id) })
}

// Stored is a whole snapshot, in the place of that index. The present attempt's is 0.
type Stored struct {
	ID    manifest.ID
	Place int
}

// ChooseStored returns each fit's last snapshot in these places, of any size, unless the task has raised an error since.
func ChooseStored(places []Listing, needs Needs) (chosen []Stored) {
	var errorAt int64
	placeOf := map[manifest.ID]int{}
	for i, l := range slices.Backward(places) {
		errorAt = max(errorAt, l.errorAt)
		for _, id := range l.begun {
			// The count of errors starts again with each attempt and after a suspension, so only one above 0 says anything.
			isAfterErrors := needs.Errors == 0 || i == 0 && id.Errors == needs.Errors
			if isAfterErrors && l.isWhole(id) && !slices.Contains(needs.Spoilt, id) {
				placeOf[id] = i
			}
		}
	}
	for _, id := range lastOfEachFit(slices.SortedFunc(maps.Keys(placeOf), oldestFirst), func(id manifest.ID) bool { return id.TakenAt > errorAt }) {
		chosen = append(chosen, Stored{ID: id, Place: placeOf[id]})
	}
	return chosen
}
