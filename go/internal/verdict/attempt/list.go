package attempt

import "slices"

// List is a slice that rules can query.
type List[T any] []*T

// Any reports whether an item matches.
func (all List[T]) Any(matches func(*T) bool) bool { return slices.ContainsFunc(all, matches) }

// First returns the first item that matches, or nil.
func (all List[T]) First(matches func(*T) bool) *T {
	if i := slices.IndexFunc(all, matches); i >= 0 {
		return all[i]
	}
	return nil
}

// Last returns the last item that matches, or nil.
func (all List[T]) Last(matches func(*T) bool) *T {
	for _, item := range slices.Backward(all) {
		if matches(item) {
			return item
		}
	}
	return nil
}

// Where returns the items that match.
func (all List[T]) Where(matches func(*T) bool) (found List[T]) {
	for _, item := range all {
		if matches(item) {
			found = append(found, item)
		}
	}
	return found
}
