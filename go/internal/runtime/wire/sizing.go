package wire

import "errors"

// MaxBatches bounds the text that the ranks have carried to their successors.
const MaxBatches = 1000

// Sizing is how a training stands with a change of the world's size. Only the ranks of a launcher with a range say so.
type Sizing struct {
	// Generation is the one in which they did.
	Generation int    `json:"generation,omitempty"`
	Framework  string `json:"framework"`
	// Workers is the size that the run began with. Keeps says why it must have that, or is empty if it can follow.
	Workers int    `json:"workers"`
	Keeps   string `json:"keeps,omitempty"`
	// MicroBatches is how many a step has, which the ranks share out. No more than MostWorkers can take part.
	MicroBatches int `json:"microBatches,omitempty"`
	MostWorkers  int `json:"mostWorkers,omitempty"`
	// Batches has the global batch of each of the task's trainings. What it means is the shim's business.
	Batches string `json:"batches,omitempty"`
	// StartsAgain is true while the ranks wait for a generation that has been formed by this.
	StartsAgain bool `json:"startsAgain,omitempty"`
	// SecondsToStart is how long rank 0 took to its first step, and SecondsLeft how long it has yet to train. Either is 0
	// if it is not known. The latter is rounded, and only told up to timing.Payback, so it seldom changes.
	SecondsToStart int `json:"secondsToStart,omitempty"`
	SecondsLeft    int `json:"secondsLeft,omitempty"`
}

// Follows reports whether the training is known to be the same at any size.
func (s Sizing) Follows() bool { return s.Keeps == "" && s.MicroBatches > 0 }

// Check refuses what no rank says.
func (s Sizing) Check() error {
	switch {
	case s == Sizing{}:
		return nil
	case max(len(s.Framework), len(s.Keeps)) > MaxText || len(s.Batches) > MaxBatches:
		return errors.New("a text is too long")
	case !within(s.Workers, 1, maxWorkers) || min(s.MicroBatches, s.MostWorkers, s.SecondsToStart, s.SecondsLeft) < 0:
		return errors.New("its training's sizes are impossible")
	default:
		return nil
	}
}
