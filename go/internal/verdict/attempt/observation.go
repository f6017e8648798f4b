package attempt

import (
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	corev1 "k8s.io/api/core/v1"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/ownpods"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
)

// Observation is what one round can see. Nothing here modifies it.
type Observation struct {
	Job *Job
	// Pods are the pods that exist, sorted with ComparePods. Those of another job with the same name are ignored.
	Pods []*corev1.Pod
	// Departures are the deletions that were witnessed. A propeller restart loses them, and Memory stands in.
	Departures []Departure
	// Requested are the slots for which the plugin has created a pod that it has yet to see.
	Requested       []ownpods.Slot
	DeclaresOutputs bool
	Evidence        Evidence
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

// Evidence is what costs a request to find out. Each field stays nil until it is needed.
type Evidence struct {
	Files *Files
	// Logs holds the ends of logs. One that cannot be had is left out.
	Logs       map[ID]string
	Checkpoint *Checkpoint
	Refusal    *Refusal
	// Report is the coordinator's latest. It is zero if there is none to be had.
	Report *report.Report
}

// Files are the results in the blob store.
type Files struct {
	// Outputs is true if outputs.pb or futures.pb exists.
	Outputs bool
	Errors  []*core.ContainerError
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

// Refusal is the API server's latest answer when it would not create a pod. It is zero if there was none.
type Refusal struct {
	Answer string
	At     time.Time
}
