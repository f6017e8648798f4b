package assess

import (
	"encoding/json"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	pluginscore "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	corev1 "k8s.io/api/core/v1"
)

// Verdict is what one round concludes. If Needs.Any(), nothing else is set: gather that evidence and assess again.
type Verdict struct {
	Outcome
	News
	// Remove lists pods to delete, so that the operator replaces them.
	Remove []Removal
	// Reopen asks for the job's terminal condition to be cleared, so that the operator creates its pods again.
	Reopen bool
	Memory Memory
	Needs  Needs
}

// News is what has happened since the Memory that was passed in.
type News struct {
	// Lines are for the task's timeline.
	Lines []string
	// Lost counts the pods that were lost, by cause.
	Lost map[LossCause]int
	// Quorum is the time from the object's creation to its first quorum, in the round that finds it.
	Quorum *time.Duration
	// Recovery is the time from a loss until all workers ran again, in the round that finds them so.
	Recovery *time.Duration
}

// LossCause is one of a few ways to lose a pod.
type LossCause string

// Removal is a pod that keeps its replacement from being created.
type Removal struct {
	Pod *corev1.Pod
	// Force is for a pod whose node will never confirm the deletion.
	Force bool
}

// Outcome is the part of a verdict that Flyte is told.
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
}

// A terminal outcome is recorded on the object. Ending a job destroys the evidence, and propeller saves no state with
// a retryable failure, so this is what keeps the verdict from changing.
const (
	// OutcomeAnnotation holds it on a Pod.
	OutcomeAnnotation = "status.flyte-elastic/verdict"
	// OutcomeCondition holds it on a job, whose status can be written even while the operator's webhook is down.
	OutcomeCondition kubeflowv1.JobConditionType = "FlyteVerdict"
)

// storedOutcome is the format of the record.
type storedOutcome struct {
	Phase   string    `json:"phase"`
	Code    Code      `json:"code,omitempty"`
	Kind    string    `json:"kind,omitempty"`
	Message string    `json:"message,omitempty"`
	Worker  string    `json:"worker,omitempty"`
	At      time.Time `json:"at,omitzero"`
	Unused  []string  `json:"unused,omitempty"`
}

// Encode returns the record of the outcome.
func (o Outcome) Encode() string {
	stored := storedOutcome{Phase: o.Phase.String(), Code: o.Code, Message: o.Message, Worker: o.Worker, At: o.At.UTC(), Unused: o.Unused}
	if o.Phase.IsFailure() {
		stored.Kind = o.Kind.String()
	}
	text, _ := json.Marshal(stored) // times are from protobuf or Kubernetes, so in range
	return string(text)
}

// decodeOutcome returns nil unless the record holds a terminal outcome.
func decodeOutcome(record string) *Outcome {
	var stored storedOutcome
	if record == "" || json.Unmarshal([]byte(record), &stored) != nil {
		return nil
	}
	phase, err := pluginscore.PhaseString(stored.Phase)
	if err != nil || !phase.IsSuccess() && !phase.IsFailure() {
		return nil
	}
	return &Outcome{
		Phase: phase, Code: Code(oneLine(string(stored.Code), maxHeadline)), Kind: core.ExecutionError_ErrorKind(core.ExecutionError_ErrorKind_value[stored.Kind]),
		Message: boundMessage(stored.Message), Worker: stored.Worker, At: stored.At, Unused: stored.Unused,
	}
}

func inPhase(phase pluginscore.Phase, reason string) *Verdict {
	return &Verdict{Outcome: Outcome{Phase: phase, Message: Reason(reason)}}
}

// blaming records which pod was at fault, and when.
func (v *Verdict) blaming(m *member, at time.Time) *Verdict {
	if m != nil {
		v.Worker = m.pod.Name
	}
	v.At = at
	return v
}
