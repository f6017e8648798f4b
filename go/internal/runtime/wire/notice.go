package wire

// Save is the order to save at a step boundary, which a generation gets at most once. First each rank holds, and says
// how many boundaries it has passed. Then all save at the next that none has.
type Save struct {
	// Possible is true while the generation could save, or is saving. A pod that gets SIGTERM then waits for that.
	Possible bool `json:"possible,omitempty"`
	Hold     bool `json:"hold,omitempty"`
	At       int  `json:"at,omitempty"`
	// LeavesNoQuorum is true if too few pods stay for the next generation. A snapshot alone is then not enough.
	LeavesNoQuorum bool `json:"leavesNoQuorum,omitempty"`
}

// Saving is how a rank stands towards a save, or all the ranks of a pod together.
type Saving struct {
	// Able is true while step boundaries are coming at which it can save.
	Able bool `json:"able,omitempty"`
	// HandlesSIGTERM is true for a task with a handler of its own, which a save must not get in the way of.
	HandlesSIGTERM bool `json:"handlesSIGTERM,omitempty"`
	// Held answers Hold, with the boundaries Passed until then.
	Held   bool `json:"held,omitempty"`
	Passed int  `json:"passed,omitempty"`
	Saved  bool `json:"saved,omitempty"`
	Failed bool `json:"failed,omitempty"`
}

// Together returns how several ranks stand. Only those that are able have to hold, and to save.
func Together(all []Saving) (sum Saving) {
	held, saved := true, true
	for _, s := range all {
		sum.HandlesSIGTERM, sum.Failed = sum.HandlesSIGTERM || s.HandlesSIGTERM, sum.Failed || s.Failed
		if s.Able {
			sum.Able, sum.Passed = true, max(sum.Passed, s.Passed)
			held, saved = held && s.Held, saved && s.Saved
		}
	}
	sum.Held, sum.Saved = sum.Able && held, sum.Able && saved
	return sum
}

// Possible reports whether a save may be asked for, or may still come to a good end.
func (s Saving) Possible() bool { return s.Able && !s.HandlesSIGTERM && !s.Failed }
