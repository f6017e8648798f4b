package wire

import "github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"

// Probe asks a worker whether another is alive, whose connection to the coordinator has broken. It goes the way that
// their ranks talk, and a dead pod refuses it at once, even while those ranks compute or wait for a GPU.
type Probe struct {
	// AtMilli tells one probe from the next.
	AtMilli int64      `json:"atMilli"`
	Pod     report.Pod `json:"pod"`
	Address Address    `json:"address"`
}

// ProbeResult is what came of a probe. One that had no answer has none.
type ProbeResult struct {
	Of    Probe `json:"of"`
	Alive bool  `json:"alive,omitempty"`
	// Saving is how that worker stands towards a save, which it cannot tell the coordinator itself.
	Saving Saving `json:"saving,omitzero"`
}
