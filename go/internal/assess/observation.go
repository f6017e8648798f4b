package assess

import (
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	corev1 "k8s.io/api/core/v1"
)

// Observation is everything that a verdict is made from. Assess does not modify it.
type Observation struct {
	Job *Job
	// Pods are the pods that exist, sorted with ComparePods. Those of another job with the same name are ignored.
	Pods []*corev1.Pod
	// Departures are the deletions that were witnessed. A propeller restart loses them, and Memory stands in.
	Departures      []Departure
	DeclaresOutputs bool
	Evidence        Evidence
	Memory          Memory
	Limits          Limits
	Now             time.Time
}

// Departure is a pod as it was just before its deletion began. Afterwards, a pod that was stopped and one that had
// finished look the same.
type Departure struct {
	Pod *corev1.Pod
	At  time.Time
}

// Limits are the waits that Flyte's own configuration sets.
type Limits struct {
	Operator, ImagePull, CreateContainer, ContainerConfig time.Duration
	// Pending is 0 for no limit.
	Pending time.Duration
}

// Evidence is what costs a request to find out. Each field stays nil until a Verdict has asked for it.
type Evidence struct {
	Files *Files
	// Logs holds the tail of each crashed container's log, by pod name. A log that cannot be had is left out.
	Logs       map[string]string
	Checkpoint *Checkpoint
	// Refusal is the API server's latest reason for not creating a pod, or "".
	Refusal *string
}

// Checkpoint is what a look into the attempt's folder for ctx.checkpoint has shown.
type Checkpoint uint8

// What the look can show.
const (
	NoCheckpoint Checkpoint = iota
	CheckpointSeen
	// CheckpointUnknown means that the folder could not be listed.
	CheckpointUnknown
)

// Files are the results in the blob store.
type Files struct {
	// Outputs is true if outputs.pb or futures.pb exists.
	Outputs bool
	Errors  []*core.ContainerError
}

// Needs is the evidence without which there is no verdict yet.
type Needs struct {
	Files, Checkpoint, Refusal bool
	Logs                       []LogRequest
}

// Any reports whether anything is needed.
func (n Needs) Any() bool {
	return n.Files || n.Checkpoint || n.Refusal || len(n.Logs) > 0
}

// LogRequest names the log of one crashed container.
type LogRequest struct {
	Pod, Container string
	// Previous is true if the container has been restarted since.
	Previous bool
	Since    time.Time
}

// Memory is what one round leaves for the next. It is stored with gob, so its field names and types are a promise.
// Times are Unix seconds, and 0 is never.
type Memory struct {
	// Placed is true once a pod has had a node, and Ran once a quorum has run.
	Placed, Ran bool
	Suspended   bool
	ResumedAt   int64
	Census      Census
	// EarlierLosses are those before the latest suspension, which Losses includes.
	Losses, EarlierLosses int32
	Restarts              int32
	LastLoss              string
	LastLossAt            int64
	LastStartAt           int64
	BelowQuorumSince      int64
	DegradedSince         int64
	OutputsSeenAt         int64
}
