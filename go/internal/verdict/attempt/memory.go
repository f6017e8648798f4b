package attempt

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/flyte-elastic/flyte-elastic/go/internal/diagnose"
	"github.com/flyte-elastic/flyte-elastic/go/internal/plaintext"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/story"
)

// Memory is what one round leaves for the next, in the same space for a job of any size. It is stored with gob, so its
// field names and types are a promise. Times are Unix seconds, and 0 is never.
type Memory struct {
	// Placed is true once a pod has had a node, and Ran once a quorum has run.
	Placed, Ran bool
	Suspended   bool
	ResumedAt   int64

	// Started counts the pods that have run and are still there, the last of which started at LastStartAt. One that
	// is missing from them was lost, whether or not anybody saw it go. StartedRestarts is the sum of their restarts.
	Started, StartedRestarts int32
	LastStartAt              int64
	// ExitedZero counts those of them that exited 0, whose deletion is no loss.
	ExitedZero int32
	// Leader is the pod of the master, the launcher or the store, once it has run.
	Leader types.UID

	// EarlierLosses are those before the latest suspension, which Losses includes.
	Losses, EarlierLosses int32
	Restarts              int32
	Told                  Told
	// IncidentAt is when the latest incident opened, Loss the fact that opened it, and LastLossAt its latest loss.
	// Once it has closed, it stays so.
	IncidentAt, LastLossAt int64
	IncidentClosedAt       int64
	Loss                   Note
	// Symptom is the first error that awaits its cause. A container that restarts soon loses its log.
	Symptom Note
	// Rejection is a recent pod that its node refused.
	Rejection Note

	// GenerationAtMilli is when the latest generation that has been told of started, in Unix milliseconds. Detached is
	// true while the task trains without the runtime, and Cold once its ranks are known to start cold.
	GenerationAtMilli int64
	// ResumeAtMilli is the same for the latest whose first step has been told of, or given up.
	ResumeAtMilli  int64
	Detached, Cold bool
	// Inexact is true once a resume is known not to be exact, and KeepsSize once a range is known not to be used.
	Inexact, KeepsSize bool
	// MovedOnAtMilli is when the latest straggler that has been told of moved on.
	MovedOnAtMilli int64
	Totals         story.Totals

	BelowQuorumSince int64
	// NoCoordinatorSince is when a quorum of workers began to be without one. They may train on.
	NoCoordinatorSince int64
	// DegradedSince is when a worker went missing, until all run again.
	DegradedSince int64
	OutputsSeenAt int64
	// ErrorsSeenAt is when an error file without a time was first seen.
	ErrorsSeenAt int64

	// Census and LastLoss are from version 1. The first round takes the census up, and the next loss replaces the sentence.
	Census   Census
	LastLoss string
}

// Census is version 1's count of the pods that a job had ever had, the newest of which was created at Newest.
type Census struct {
	Total    int32
	Newest   int64
	AtNewest int32
}

// Note is a fact, as far as it is remembered.
type Note struct {
	Pod, Node       string
	At              int64
	Reason          string
	Summary, Detail string
	Waited          time.Duration
}

// maxRememberedDetail keeps the state small: propeller saves it inside the workflow.
const maxRememberedDetail = 1500

func noteOf(f *Fact) Note {
	note := Note{
		Pod: f.Pod, Node: f.Node, At: f.At.Unix(), Reason: string(f.Loss),
		Summary: plaintext.Line(f.Cause.Summary), Detail: plaintext.End(f.Cause.Detail, maxRememberedDetail), Waited: f.Cause.Waited,
	}
	if f.Kind != Left {
		note.Reason = string(f.Cause.Kind)
	}
	return note
}

// fact returns what the note remembers, or nil if it is empty.
func (n Note) fact(kind FactKind) *Fact {
	if n.At == 0 {
		return nil
	}
	fact := &Fact{
		Kind: kind, Source: FromMemory, Pod: n.Pod, Node: n.Node, At: time.Unix(n.At, 0), SeenAt: time.Unix(n.At, 0),
		Cause: diagnose.Cause{Summary: n.Summary, Detail: n.Detail, Waited: n.Waited},
	}
	if kind == Left {
		fact.Loss = LossReason(n.Reason)
	} else {
		fact.Cause.Kind = diagnose.Kind(n.Reason)
	}
	return fact
}

// LossesSinceResume leaves out the losses before the latest suspension.
func (m *Memory) LossesSinceResume() int32 { return m.Losses - m.EarlierLosses }

// afterSuspension forgets the pods, since a suspension takes them all and that is no fault.
func (m Memory) afterSuspension() Memory {
	return Memory{
		Placed: m.Placed, Ran: m.Ran, Suspended: m.Suspended, ResumedAt: m.ResumedAt, Detached: m.Detached, Cold: m.Cold,
		Inexact: m.Inexact, KeepsSize: m.KeepsSize, Totals: m.Totals,
		Losses: m.Losses, EarlierLosses: m.Losses, Restarts: m.Restarts, DegradedSince: m.DegradedSince, OutputsSeenAt: m.OutputsSeenAt,
	}
}

// upgraded takes up a census of version 1. That counted every pod from its creation, so those of them that have yet
// to run are left out.
func (m Memory) upgraded(members Members) Memory {
	if m.Census.Total == 0 {
		return m
	}
	m.Started, m.StartedRestarts = m.Census.Total-m.LossesSinceResume(), m.Restarts
	for _, member := range members {
		counted := member.Pod.CreationTimestamp.Unix() <= m.Census.Newest && !member.Restarted
		switch {
		case !counted:
		case !member.HasRun():
			m.Started--
		default:
			m.LastStartAt = max(m.LastStartAt, member.podStartedAt().Unix())
		}
		if member.Role != Worker && !counted && m.Ran {
			m.Leader = "replaced"
		}
	}
	if m.LossesSinceResume() > 0 {
		m.IncidentAt = m.LastLossAt
	}
	m.Census = Census{}
	return m
}

func unix(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.Unix()
}
