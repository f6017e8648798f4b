package wire

import "github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"

const (
	// MaxStalled keeps that list within a message. In a pod with more ranks, no hang is seen.
	MaxStalled = 64
	// Forming stands for the group of a rank that has none. It counts 1 while the rank waits to form one.
	Forming = "forming"
)

// StalledRank is a rank that has entered no collective for timing.Stall.
type StalledRank struct {
	Rank int `json:"rank"`
	// Counts are the collectives that it has entered, by process group.
	Counts map[string]uint64 `json:"counts,omitempty"`
	// Busy is true for one that keeps the GIL. It is waiting for nobody, and its counts may be old.
	Busy bool `json:"busy,omitempty"`
	// WaitsIn names a collective that it has entered, and that has not ended.
	WaitsIn string `json:"waitsIn,omitempty"`
	// Returned is true once the task's code has come to its end.
	Returned bool `json:"returned,omitempty"`
}

// Inquiry asks where a rank is in its code.
type Inquiry struct {
	// AtMilli tells one inquiry from the next.
	AtMilli int64 `json:"atMilli"`
	Rank    int   `json:"rank"`
	// LogStacks has the stacks of all ranks written to their pods' logs.
	LogStacks bool `json:"aloud,omitempty"`
	// Idle is true if no rank waits or is behind. Otherwise How says how they stand.
	Idle bool              `json:"idle,omitempty"`
	How  report.Standstill `json:"how,omitempty"`
}

// Answer has a place and a stack only from the pod of the rank in question.
type Answer struct {
	To    Inquiry `json:"to"`
	Place string  `json:"place,omitempty"`
	Stack string  `json:"stack,omitempty"`
}
