// Package terms defines what a launched object carries about how it is to be judged.
//
// The terms travel on the object, so that a running task does not depend on today's configuration or on plugin
// state, which map tasks do not have. They are stored data: add fields, and never change the meaning of one.
package terms

import (
	"encoding/json"
	"fmt"
	"time"

	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
)

// Annotation holds the terms as JSON. Its prefix differs from that of the options, which users own.
const Annotation = "status.flyte-elastic/terms"

// DefaultQuorumTimeout is the default of the quorum-timeout option.
const DefaultQuorumTimeout = 20 * time.Minute

// DefaultMaxReplacements is the default of the max-replacements option.
func DefaultMaxReplacements(workers int32) int32 {
	return max(20, 2*workers)
}

// Terms say how to read the pods of one object.
type Terms struct {
	// Container is the name of the primary container.
	Container string `json:"container"`
	// Flytekit marks a command that reports through result files, and exits 0 whatever happens.
	Flytekit bool `json:"flytekit,omitempty"`
	// MinWorkers is the quorum. MaxWorkers is the largest world: workers beyond it are spares.
	MinWorkers int32 `json:"minWorkers"`
	MaxWorkers int32 `json:"maxWorkers"`
	// Store marks a Master replica that holds the rendezvous and does not train.
	Store bool `json:"store,omitempty"`
	// Coordinator marks a Master replica that is the runtime's coordinator.
	Coordinator bool `json:"coordinator,omitempty"`
	// FirstWorkerHosts marks a rendezvous inside worker-0.
	FirstWorkerHosts bool `json:"firstWorkerHosts,omitempty"`
	// Replace lets the attempt outlive a lost worker.
	Replace bool `json:"replace,omitempty"`
	// RestartInPlace lets the kubelet restart a crashed container, because the template asked for that.
	RestartInPlace bool `json:"restartInPlace,omitempty"`
	// GuardCheckpoint ends the attempt where restarting inside it would discard a Flyte checkpoint.
	GuardCheckpoint bool `json:"guardCheckpoint,omitempty"`
	// QuorumTimeoutSeconds bounds the time below the quorum; 0 is no bound.
	QuorumTimeoutSeconds int64 `json:"quorumTimeoutSeconds"`
	// MaxReplacements bounds replaced pods plus restarted containers.
	MaxReplacements int32 `json:"maxReplacements"`
	// CleanPods is the user's policy. It applies after the verdict: the operator would apply it before the upload.
	CleanPods kubeflowv1.CleanPodPolicy `json:"cleanPods,omitempty"`
}

// QuorumTimeout bounds the time below the quorum; 0 is no bound.
func (t Terms) QuorumTimeout() time.Duration {
	return time.Duration(t.QuorumTimeoutSeconds) * time.Second
}

// Encode returns the value of the annotation.
func (t Terms) Encode() string {
	text, _ := json.Marshal(t) // plain fields cannot fail
	return string(text)
}

// Decode reads the value of the annotation.
func Decode(annotation string) (Terms, error) {
	var t Terms
	if err := json.Unmarshal([]byte(annotation), &t); err != nil {
		return Terms{}, fmt.Errorf("annotation %s: %w", Annotation, err)
	}
	return t, nil
}
