// Package outcome is what Flyte is told about an attempt, and the record of that on its object.
package outcome

import (
	"encoding/json"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	pluginscore "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"

	"github.com/flyte-elastic/flyte-elastic/go/internal/plaintext"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/story"
)

const maxMessage = 8000

// Outcome is a phase, with its reason or its error.
type Outcome struct {
	Phase pluginscore.Phase
	// Message is the error of a failure, and otherwise the reason for the phase.
	Message string
	Code    Code
	Kind    core.ExecutionError_ErrorKind
	// Worker names the pod at fault, and At the time of the fault, where they are known.
	Worker string
	At     time.Time
	// Unused names the spares that gave up when training ended.
	Unused []string
	// Story is nil except at the end of a run that had a coordinator.
	Story *story.Story
}

// Failure returns the outcome for a code, charged as its meaning says.
func Failure(code Code, message string) Outcome {
	meaning := MeaningOf(code)
	return Outcome{Phase: FailurePhase(meaning.Retryable), Code: code, Kind: meaning.Kind}.Saying(message)
}

// FailurePhase returns the phase of a failure.
func FailurePhase(retryable bool) pluginscore.Phase {
	if retryable {
		return pluginscore.PhaseRetryableFailure
	}
	return pluginscore.PhasePermanentFailure
}

// Saying returns the outcome with a message, made clean and short enough for its phase.
func (o Outcome) Saying(message string) Outcome {
	if o.Phase.IsTerminal() {
		o.Message = plaintext.Start(plaintext.Clean(message), maxMessage)
	} else {
		o.Message = plaintext.Line(message)
	}
	return o
}

// A terminal outcome is recorded on the object. Ending a job destroys the evidence, and propeller saves no state with
// a retryable failure, so this is what keeps the verdict from changing.
const (
	// Annotation holds it on a Pod.
	Annotation = "status.flyte-elastic/verdict"
	// Condition holds it on a job, whose status can be written even while the operator's webhook is down.
	Condition kubeflowv1.JobConditionType = "FlyteVerdict"
)

// record is the stored format.
type record struct {
	Phase   string       `json:"phase"`
	Code    Code         `json:"code,omitempty"`
	Kind    string       `json:"kind,omitempty"`
	Message string       `json:"message,omitempty"`
	Worker  string       `json:"worker,omitempty"`
	At      time.Time    `json:"at,omitzero"`
	Unused  []string     `json:"unused,omitempty"`
	Story   *story.Story `json:"story,omitempty"`
}

// Encode returns the record of the outcome.
func (o Outcome) Encode() string {
	stored := record{Phase: o.Phase.String(), Code: o.Code, Message: o.Message, Worker: o.Worker, At: o.At.UTC(), Unused: o.Unused, Story: o.Story}
	if o.Phase.IsFailure() {
		stored.Kind = o.Kind.String()
	}
	text, _ := json.Marshal(stored) // times are from protobuf, Kubernetes or JSON, so in range
	return string(text)
}

// Decode returns nil unless the text is the record of a terminal outcome.
func Decode(text string) *Outcome {
	var stored record
	if text == "" || json.Unmarshal([]byte(text), &stored) != nil {
		return nil
	}
	phase, err := pluginscore.PhaseString(stored.Phase)
	if ended := phase.IsSuccess() || phase.IsFailure(); err != nil || !ended {
		return nil
	}
	return new(Outcome{
		Phase: phase, Code: Code(plaintext.Line(string(stored.Code))), Kind: core.ExecutionError_ErrorKind(core.ExecutionError_ErrorKind_value[stored.Kind]),
		Worker: stored.Worker, At: stored.At, Unused: stored.Unused, Story: stored.Story,
	}.Saying(stored.Message))
}
