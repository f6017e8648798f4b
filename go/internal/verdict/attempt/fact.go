package attempt

import (
	"slices"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"

	"github.com/flyte-elastic/flyte-elastic/go/internal/diagnose"
)

// FactKind is what a member did, or had done to it.
type FactKind uint8

// The kinds.
const (
	// Left is the loss of a member that had run.
	Left FactKind = iota
	// NeverRan is a pod that was refused or taken away before it started. It disturbs no training.
	NeverRan
	Raised
	Finished
)

// Source is where a fact comes from. A member's error file outranks its log, and an error that names its own cause
// outranks a loss that is only inferred.
type Source uint8

// The sources.
const (
	// Inferred is a loss that nobody saw, known only because a pod is missing.
	Inferred Source = iota
	FromMemory
	FromPod
	// FromLog is a container's log, or the end of it in the termination message.
	FromLog
	FromResultFile
	// FromRuntime is the coordinator's word for a pod that did not tell its own error.
	FromRuntime
)

// ErrorRole is what an error means for the attempt.
type ErrorRole uint8

// The roles.
const (
	// OwnCause needs nothing else to explain it.
	OwnCause ErrorRole = iota
	// Symptom is an effect whose cause is not known.
	Symptom
	// Explained is an effect of a loss.
	Explained
	// Bystander is the error of a member without which training can go on, or has ended: a spare or a latecomer.
	Bystander
	// Retried is a crash after which the kubelet restarts the container, as the template asked.
	Retried
)

// Fact is one thing that happened to one member.
type Fact struct {
	Kind   FactKind
	Source Source
	// Member is nil if its pod is no longer known, or an error file is unsigned. Pod and Node may still name it.
	Member    *Member
	Pod, Node string
	// At is when it happened, as near as its source tells. SeenAt is when it first showed.
	At, SeenAt time.Time
	// Loss is why a member left, and Cause.Summary then has the platform's words.
	Loss  LossReason
	Cause diagnose.Cause

	// The rest is for Raised. File is the error file, and Incident the one that explains the error.
	ErrorRole ErrorRole
	File      *core.ContainerError
	Incident  *Incident
}

func newFact(kind FactKind, source Source, m *Member, at time.Time) *Fact {
	return &Fact{Kind: kind, Source: source, Member: m, Pod: m.Pod.Name, Node: m.Pod.Spec.NodeName, At: at, SeenAt: at}
}

// Facts are in the order in which they happened.
type Facts = List[Fact]

func sortByTime(all Facts) {
	slices.SortStableFunc(all, func(a, b *Fact) int { return a.At.Compare(b.At) })
}

// IsFinish matches a clean end of the task's code.
func IsFinish(f *Fact) bool { return f.Kind == Finished }

// IsError matches any error.
func IsError(f *Fact) bool { return f.Kind == Raised }

// IsLoss matches a member that has left, or fallen silent.
func IsLoss(f *Fact) bool { return f.Kind == Left }

// Is reports whether a fact is an error of a role.
func (f *Fact) Is(role ErrorRole) bool { return f.Kind == Raised && f.ErrorRole == role }

// HasRole matches the errors of a role.
func HasRole(role ErrorRole) func(*Fact) bool {
	return func(f *Fact) bool { return f.Is(role) }
}

// IsEffect matches an error that has ended training, and that something else may have brought about.
func IsEffect(f *Fact) bool { return f.Is(Symptom) || f.Is(Explained) }

// Says matches the errors of some kinds.
func Says(kinds ...diagnose.Kind) func(*Fact) bool {
	return func(f *Fact) bool { return f.Kind == Raised && slices.Contains(kinds, f.Cause.Kind) }
}
