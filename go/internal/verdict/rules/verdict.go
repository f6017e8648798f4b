package rules

import (
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	pluginscore "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/outcome"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
)

// Finding names what a rule found. Each has its sentence in package narrate.
type Finding uint8

// The findings that leave the task going, and its success.
const (
	Progress Finding = iota
	Suspended
	Resuming
	Finishing
	AwaitingCause
	AwaitingError
	AwaitingSave
	Succeeded
)

// The findings that fail it.
const (
	// TaskError blames the verdict's Fact, whatever its cause.
	TaskError Finding = iota + Succeeded + 1
	OutOfMemory
	MachineFault
	DownloadFailed
	OverStorageLimit
	PodPastDeadline
	JobPastDeadline
	RestartsUsedUp
	JobDeleted
	JobFailedUnexplained
	NoOutputs
	NoResultInTime
	NoSignOfSuccess
	TrainedApart

	RuntimeCannotStart
	NotRestartable
	Hung
	LaunchedAlone

	StoreOutOfMemory
	StoreCannotStart
	StoreExited
	StoreLost
	StoreUnreachable

	PodLost
	Interrupted
	NotRecovered
	RankZeroLost
	LostBeforeResult
	CheckpointAtRisk
	TooManyReplacements

	ContainerBlocked
	PodsRefused
	OperatorSilent
	PendingTooLong
	NoCoordinatorTooLong
	BelowQuorumTooLong
	GaveUpOnQuorum

	// Findings is how many there are.
	Findings
)

// Verdict is what the rules conclude. Its outcome has no message yet.
type Verdict struct {
	outcome.Outcome
	Finding Finding
	// Fact or Member is what the finding is about, and Limit the time that has run out, where there is one.
	Fact   *attempt.Fact
	Member *attempt.Member
	Limit  time.Duration
	Actions
}

func inPhase(phase pluginscore.Phase, finding Finding) *Verdict {
	return &Verdict{Outcome: outcome.Outcome{Phase: phase}, Finding: finding}
}

// fail charges a failure as its code usually is.
func fail(code outcome.Code, finding Finding) *Verdict {
	return &Verdict{Outcome: outcome.Failure(code, ""), Finding: finding}
}

const (
	user   = core.ExecutionError_USER
	system = core.ExecutionError_SYSTEM
)

func (v *Verdict) chargedTo(kind core.ExecutionError_ErrorKind) *Verdict {
	v.Kind = kind
	return v
}

func (v *Verdict) retryable(retryable bool) *Verdict {
	v.Phase = outcome.FailurePhase(retryable)
	return v
}

// because takes the pod at fault, and the time, from a fact. That may be nil.
func (v *Verdict) because(f *attempt.Fact) *Verdict {
	if v.Fact = f; f != nil {
		v.Worker, v.At = f.Pod, f.At
	}
	return v
}

func (v *Verdict) about(m *attempt.Member, at time.Time) *Verdict {
	v.Member, v.Worker, v.At = m, m.Pod.Name, at
	return v
}

func (v *Verdict) after(limit time.Duration) *Verdict {
	v.Limit = limit
	return v
}
