// Package attempt holds what is known about one attempt of a task: its members, the facts about them, its incidents,
// and its memory. Advance is the only writer. It does no I/O and reads no clock.
package attempt

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
)

// Attempt is an observation, understood in the light of the rounds before it.
type Attempt struct {
	Observation
	Members Members
	// Leader is the master, the launcher or the store. It is nil if the job has none, or its pod is not known.
	Leader *Member
	// StillWorking are the members that may yet write a result or an error.
	StillWorking Members
	// Report is the coordinator's latest, and Ending how the runtime ended the run. Each is nil unless that is known.
	Report *report.Report
	Ending *report.Ending
	Count  Count
	Facts  Facts
	// Incidents are in order. Only the last can be open.
	Incidents []*Incident
	// Memory includes this round, and is what the next one starts from.
	Memory Memory
	Change Change
	// Settled is true while all pods run, and nothing that has happened awaits an answer.
	Settled bool
}

// Count is how many members there are now.
type Count struct {
	// Pods are those that exist, of any role. The others count workers.
	Pods, Running, Exited int32
}

// Change is what this round found that the last did not know.
type Change struct {
	Losses, Restarts int32
	// Lost are those of the losses whose pods are known.
	Lost Facts
	// Joined are the workers that have started in a job that was already training.
	Joined Members
	// Suspended is true for a suspension that began since, even if it has ended too.
	Suspended bool
	// Rejection is a pod that was refused by another node than the last one.
	Rejection *Fact
	// Generations are those that the runtime has started. The rest are true in the round that learns so.
	Generations                        []report.Generation
	Detached, Cold, Inexact, KeepsSize bool
	// Resumed are those of which no more will be known: they have taken a step, never will, or cannot be seen to.
	Resumed []report.Generation
	// MovedOn is a wait for a straggler that has ended, or nil.
	MovedOn *report.Wait
	// Training is true if a quorum had run before this round.
	Training bool
	// Quorum is the time from the object's creation to its first quorum, and Recovery that from a loss until all
	// workers ran again, where the runtime does not tell. Each is nil except in the round that finds it.
	Quorum, Recovery *time.Duration
}

// Advance returns the attempt as it stands after an observation. If that has Needs, gather them and advance again from
// the same memory.
func Advance(memory Memory, o Observation) *Attempt {
	b := &builder{Attempt: &Attempt{Observation: o, Memory: memory}, before: memory}
	b.noteSuspension()
	b.readReport()
	b.Members = readMembers(b.Attempt)
	if b.Memory.Suspended || o.Job.Recorded != nil {
		return b.Attempt // what becomes of the pods then is no news
	}
	b.before = b.before.upgraded(b.Members)
	b.Memory = b.before
	b.readEnding()
	b.readErrors()
	b.readFaultsBehindErrors()
	b.readFinishes()
	b.readOutOfMemory()
	b.readFailedStarts()
	b.readUntoldFailure()
	b.countPods()
	b.countLosses()
	b.noteJoins()
	b.noteRejection()
	b.noteQuorum()
	sortByTime(b.Facts)
	b.openIncidents()
	b.weighErrors()
	b.weighFaultInEveryPod()
	b.Settled = isSettled(b.Attempt)
	return b.Attempt
}

// builder is an attempt while Advance writes it.
type builder struct {
	*Attempt
	before Memory
}

func (b *builder) noteSuspension() {
	suspended, resumedAt := b.suspension()
	b.Change.Training = b.before.Ran
	if suspended || resumedAt > b.before.ResumedAt {
		b.Change.Suspended = !b.before.Suspended
		if b.Change.Suspended {
			b.before.Totals = b.before.Totals.Suspended(b.Now)
		}
		if missedAllBefore := b.Change.Suspended && !suspended && b.before.Totals.FromMilli == 0; missedAllBefore {
			b.before.Totals.Late = true
		}
		b.before = b.before.afterSuspension()
		b.before.ResumedAt = max(resumedAt, b.before.ResumedAt)
	}
	b.before.Suspended = suspended
	b.Memory = b.before
}

func isSettled(a *Attempt) bool {
	inDoubt := func(m *Member) bool { return m.State == Exited || m.State != Running && !m.Gone && !a.KeptForItsLog(m) }
	switch {
	case a.Job.Finished(), a.Count.Pods != a.Job.Pods(), a.Members.Any(inDoubt):
		return false
	case a.OpenIncident() != nil, a.Facts.Any(IsError), a.NodeKeepsRejecting(), !a.runtimeIsSettled():
		return false
	default:
		return true
	}
}

func (a *Attempt) predatesResume(pod *corev1.Pod) bool {
	return pod.CreationTimestamp.Unix() < a.Memory.ResumedAt
}

// LeavesForSuspension reports whether a suspension is taking the pod away, which is no fault.
func (a *Attempt) LeavesForSuspension(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp != nil && a.predatesResume(pod)
}

// Since returns the time that has passed.
func (a *Attempt) Since(t time.Time) time.Duration { return a.Now.Sub(t) }

// HasOutputs reports whether outputs.pb or futures.pb has been seen.
func (a *Attempt) HasOutputs() bool { return a.Evidence.Files != nil && a.Evidence.Files.Outputs }

// HasQuorum reports whether enough pods have started to train.
func (a *Attempt) HasQuorum() bool {
	return a.Count.Running+a.Count.Exited >= a.Job.Terms.MinWorkers && a.LeaderStarted()
}

// LeaderStarted is true for a job that needs no leader.
func (a *Attempt) LeaderStarted() bool {
	if !a.Job.Layout.HasLeader() {
		return true
	}
	return a.Leader != nil && (a.Leader.State == Running || a.Leader.State == Exited)
}

// LeaderLost reports whether the master, the launcher or the store that ran has gone, even if another took its slot.
func (a *Attempt) LeaderLost() bool {
	switch {
	case a.Memory.Leader == "":
		return false
	case a.Leader == nil:
		return !a.Job.sweptByOperator()
	default:
		return a.Leader.State == Lost || a.Leader.UID != a.Memory.Leader
	}
}

// CannotOutliveLoss reports whether a pod was lost that training cannot go on without.
func (a *Attempt) CannotOutliveLoss() bool {
	if a.Memory.LossesSinceResume() == 0 {
		return a.LeaderLost()
	}
	return a.LeaderLost() || a.Job.Recovery != Replacement
}

// disturbed reports whether any member has been lost, restarted or has failed.
func (a *Attempt) disturbed() bool {
	failed := a.Facts.Any(func(f *Fact) bool { return f.Kind == Raised && f.ErrorRole != Bystander })
	return failed || len(a.Incidents) > 0 || a.Memory.Restarts > 0
}

// AboutToStartOver reports whether this round found what makes torch start the task's function again.
func (a *Attempt) AboutToStartOver() bool {
	regroups := a.Change.Losses > 0 || a.Change.Restarts > 0 || len(a.Change.Joined) > 0 && !a.JoinedAsSpares()
	return a.Change.Training && (a.Change.Suspended || regroups && a.Job.ReplacesWorkers())
}

// JoinedAsSpares reports whether the world was full without the workers that have just joined.
func (a *Attempt) JoinedAsSpares() bool {
	return int(a.Count.Running)-len(a.Change.Joined) >= int(a.Job.Terms.MaxWorkers)
}

// RestartsSpentOnLosses reports whether the losses alone can have used up torch's max_restarts.
func (a *Attempt) RestartsSpentOnLosses() bool {
	killed := a.Facts.Where(func(f *Fact) bool { return f.Kind == Left && f.Member != nil && f.Member.State != Lost })
	return int(a.Memory.LossesSinceResume())+len(killed) > int(a.Job.MaxRestarts)
}

// QuorumTrains reports whether enough peers run without an error to go on by themselves.
func (a *Attempt) QuorumTrains() bool {
	healthy := a.Members.Where(func(m *Member) bool { return m.Role == Worker && m.State == Running && m.Error == nil })
	return !a.Job.Layout.HasLeader() && len(healthy) >= int(a.Job.Quorum())
}

// Refusal returns the API server's reason for not creating a pod, unless a pod has been created since. Else "".
func (a *Attempt) Refusal() string {
	refusal := a.Evidence.Refusal
	if refusal == nil {
		return ""
	}
	outdated := a.Members.Any(func(m *Member) bool { return m.Pod.CreationTimestamp.After(refusal.At) })
	if len(a.Members) == 0 {
		outdated = a.Memory.LastStartAt > refusal.At.Unix()
	}
	if outdated && !refusal.At.IsZero() {
		return ""
	}
	return refusal.Answer
}
