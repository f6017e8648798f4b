package wire

import "github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"

// ReportingSeats is how many pods, from the first on, tell their steps. So one is left when another goes.
const ReportingSeats = 2

// Progress is what a pod tells only so that people can see it. It goes along with the next status or heartbeat, and
// causes no decision. Times are Unix seconds on the pod's own clock, and 0 is never.
type Progress struct {
	Generation int `json:"generation,omitempty"`
	// SentAt sets that clock against the coordinator's.
	SentAt float64 `json:"sentAt,omitempty"`
	Steps
	// SteadyAt is when its ranks began to enter collectives regularly, and MovedAt when they last did.
	SteadyAt float64 `json:"steadyAt,omitempty"`
	MovedAt  float64 `json:"movedAt,omitempty"`
	// SaveError says why its ranks could not save first.
	SaveError string `json:"saveError,omitempty"`
	LastLines string `json:"lastLines,omitempty"`
}

// Steps are those of a rank's optimizer.
type Steps struct {
	// Count is how many it has taken. First and Last are their numbers in the training, or 0 if those are not known.
	Count int `json:"count,omitempty"`
	First int `json:"first,omitempty"`
	Last  int `json:"last,omitempty"`
	// BeganAt is the rank's start. Only an adapter knows ReadyAt, when the first step began, and what came before that.
	BeganAt   float64       `json:"beganAt,omitempty"`
	ReadyAt   float64       `json:"readyAt,omitempty"`
	Restoring float64       `json:"restoring,omitempty"`
	From      report.Source `json:"source,omitempty"`
	FirstAt   float64       `json:"firstAt,omitempty"`
	LastAt    float64       `json:"lastAt,omitempty"`
}
