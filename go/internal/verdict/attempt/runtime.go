package attempt

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/flyte-elastic/flyte-elastic/go/internal/diagnose"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/setup"
	"github.com/flyte-elastic/flyte-elastic/go/internal/timing"
)

// readReport takes up what the coordinator says. A task that trains without the runtime is judged as in stock's layout.
func (b *builder) readReport() {
	if said := b.Evidence.Report; said != nil && said.Version != 0 {
		b.Report, b.Ending = said, said.Ending
		b.noteGenerations()
		b.noteMovedOn()
		attached := said.Standby > 0 || len(said.Generations) > 0
		b.before.Detached = said.Detached != "" || b.before.Detached && !attached
		b.before.Cold = b.before.Cold || said.Cold != ""
		b.Change.Detached, b.Change.Cold = b.before.Detached && !b.Memory.Detached, b.before.Cold && !b.Memory.Cold
		b.before.Inexact, b.before.KeepsSize = b.before.Inexact || said.Inexact != "", b.before.KeepsSize || said.Kept.Workers > 0
		b.Change.Inexact, b.Change.KeepsSize = b.before.Inexact && !b.Memory.Inexact, b.before.KeepsSize && !b.Memory.KeepsSize
	}
	if b.before.Detached {
		job := *b.Job
		job.Recovery, job.Terms.GuardCheckpoint = NoRecovery, job.Terms.Flytekit
		b.Job = &job
	}
	b.Memory = b.before
}

// noteGenerations goes by their times, since a coordinator that outlives all its workers' memory counts from 1 again.
func (b *builder) noteGenerations() {
	for i, g := range b.Report.Generations {
		startedAt := g.StartedAt.UnixMilli()
		isNew, isLast := startedAt > b.before.GenerationAtMilli, i == len(b.Report.Generations)-1
		if isNew {
			b.Change.Generations, b.before.GenerationAtMilli = append(b.Change.Generations, g), startedAt
			b.before.Totals = b.before.Totals.With(g)
		}
		isSettled := g.Resume.IsKnown() || g.AwaitsStep && (!isLast || b.Ending != nil)
		if isSettled && startedAt > b.before.ResumeAtMilli {
			b.Change.Resumed, b.before.ResumeAtMilli = append(b.Change.Resumed, g), startedAt
			b.before.Totals = b.before.Totals.WithResume(g)
		} else if isNew && !g.AwaitsStep && g.Cause.Reason != "" {
			b.Change.Resumed = append(b.Change.Resumed, g)
		}
	}
}

func (b *builder) noteMovedOn() {
	if w := b.Report.Wait; w != nil && !w.Idle && w.Until.UnixMilli() > b.before.MovedOnAtMilli {
		b.Change.MovedOn, b.before.MovedOnAtMilli = w, w.Until.UnixMilli()
	}
}

// Wait returns the long wait that the ranks are in, or nil.
func (a *Attempt) Wait() *report.Wait {
	if a.Report == nil || a.Report.Wait == nil || !a.Report.Wait.Until.IsZero() {
		return nil
	}
	return a.Report.Wait
}

// HungEnding returns nil unless a straggler has ended the run. A single Pod tells that in its account.
func (a *Attempt) HungEnding() *report.Ending {
	if a.Ending.Hung() {
		return a.Ending
	}
	if m := a.Members.First(func(m *Member) bool { return m.Account != nil && m.Account.Ending.Hung() }); m != nil {
		return m.Account.Ending
	}
	return nil
}

// MemberFor returns nil unless Kubernetes knows the pod that the runtime speaks of.
func (a *Attempt) MemberFor(pod report.Pod) *Member {
	return a.Members.First(func(m *Member) bool { return m.is(pod) })
}

// MayBeSaving matches a pod with the runtime that is being taken away, and still runs in its grace period.
func (a *Attempt) MayBeSaving(m *Member) bool {
	if a.Ending != nil || a.Memory.Detached || m.Role != Worker {
		return false
	}
	supervised := slices.ContainsFunc(m.Pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == setup.Program })
	return supervised && a.RunsOutItsGrace(m)
}

// RunsOutItsGrace matches a pod that is being taken away from a live node, and whose container still runs.
func (a *Attempt) RunsOutItsGrace(m *Member) bool {
	if m.State != Lost || !m.IsCurrent() || m.Left.Loss.isNodeDeath() {
		return false
	}
	container := decisiveContainer(m.Pod, a.Job.Terms.Container)
	runs := container != nil && container.State.Running != nil && !PodEnded(m.Pod)
	return runs && a.Since(m.Left.At) < gracePeriod(m.Pod)
}

// readEnding falls back on the workers' accounts, which outlast the coordinator.
func (b *builder) readEnding() {
	if b.Job.Layout != PeersAndCoordinator {
		return
	}
	for _, m := range b.Members {
		if m.Account != nil {
			b.Ending = cmp.Or(b.Ending, m.Account.Ending)
		}
	}
}

// readUntoldFailure stands in for the pod that failed, if that does not tell its error itself.
func (b *builder) readUntoldFailure() {
	if !b.RunFailed() || b.Facts.Any(b.IsErrorThatEndedRun) {
		return
	}
	fact := &Fact{Kind: Raised, Source: FromRuntime, Pod: b.Ending.Pod.Name, At: b.Ending.At, SeenAt: b.Ending.At}
	for _, m := range b.Members.Where(b.EndedRun) {
		if fact.Node = m.Pod.Spec.NodeName; m.State == Running && b.Since(b.Ending.At) < timing.Settle {
			return
		}
	}
	code := int32(b.Ending.ExitCode) //nolint:gosec // an exit code
	if code < 0 {
		code = 128 - code
	}
	fact.Cause = diagnose.Crash(b.Ending.Traceback, diagnose.Exit{Code: code})
	b.Facts = append(b.Facts, fact)
}

// IsCoordinated reports whether the job has a coordinator, and trains under it.
func (a *Attempt) IsCoordinated() bool {
	return a.Job.Layout == PeersAndCoordinator && !a.Memory.Detached
}

// RunFailed reports whether the runtime has ended the run for an error of the task's, with no restart left.
func (a *Attempt) RunFailed() bool { return a.Ending != nil && a.Ending.Failed }

// RunFinished reports whether the runtime has seen all ranks of the last generation return.
func (a *Attempt) RunFinished() bool { return a.Ending != nil && !a.Ending.Failed }

// EndedRun matches the members of the pod that held rank 0 when the run finished, or the rank that failed it.
func (a *Attempt) EndedRun(m *Member) bool { return a.Ending != nil && m.is(a.Ending.Pod) }

// IsErrorThatEndedRun matches the error of the pod that the runtime blames.
func (a *Attempt) IsErrorThatEndedRun(f *Fact) bool {
	return a.RunFailed() && f.Kind == Raised && f.Pod == a.Ending.Pod.Name
}

// SilentFor returns how long a pod has not answered the coordinator, or 0.
func (a *Attempt) SilentFor(m *Member) time.Duration {
	if a.Report == nil {
		return 0
	}
	named := a.Report.Silent
	// A coordinator that hears nobody may be the one that is cut off. One replacement shows that, and a snapshot outlives it.
	if a.Report.Alone && a.Ending == nil {
		named = named[max(len(named)-1, 0):]
	}
	if i := slices.IndexFunc(named, func(s report.Silence) bool { return m.is(s.Pod) }); i >= 0 {
		return a.Since(named[i].Since)
	}
	if outage := a.Report.AlsoSilent; !a.Report.Alone && m.Role == Worker && m.HasRun() && m.StartedAt.Before(outage.Since.Add(timing.ClockSlack)) {
		if slot, numbered := report.SlotOf(m.Slot); numbered && outage.Slots.Has(slot) {
			return a.Since(outage.Since)
		}
	}
	return 0
}

// WasOfSpare matches the loss of a pod that was not in the generation which trained at the time.
func (a *Attempt) WasOfSpare(loss *Fact) bool {
	if a.Report == nil || loss.Member == nil {
		return false
	}
	slot, numbered := report.SlotOf(loss.Member.Slot)
	for _, g := range slices.Backward(a.Report.Generations) {
		if g.StartedAt.Before(loss.At) {
			return numbered && g.Slots != "" && !g.Slots.Has(slot)
		}
	}
	return false
}

// unanswering leaves out the pods that the coordinator still misses, though they have been replaced.
func (a *Attempt) unanswering() Members {
	if a.Report == nil || len(a.Report.Silent) == 0 && a.Report.AlsoSilent.Slots == "" {
		return nil
	}
	return a.Members.Where(func(m *Member) bool { return m.State == Running && a.SilentFor(m) > 0 })
}

func (m *Member) is(pod report.Pod) bool { return string(m.UID) == pod.UID }

// ranksHaveStarted goes by the containers where the runtime does not say.
func (a *Attempt) ranksHaveStarted() bool {
	if a.LacksCoordinator() {
		return false
	}
	r := a.Report
	if r == nil || r.Training || len(r.Generations) > 0 || a.Ending != nil || a.Memory.Detached {
		return true
	}
	longRunning := a.Members.Where(func(m *Member) bool { return m.isWorkerThatRan() && a.Since(m.StartedAt) > timing.LauncherStart })
	return r.Standby == 0 && len(longRunning) >= int(a.Job.Quorum())
}

// runtimeIsSettled is false while a timer of the plugin's may end what the report says, or it could not be read.
func (a *Attempt) runtimeIsSettled() bool {
	if a.Report == nil || a.LacksCoordinator() {
		return a.Job.Layout != PeersAndCoordinator
	}
	return a.Memory.Ran && a.Report.WaitingSince.IsZero() && a.Ending == nil && len(a.unanswering()) == 0
}

// LacksCoordinator reports whether the workers can neither regroup nor finish, since it is away or out of their reach.
func (a *Attempt) LacksCoordinator() bool {
	if !a.IsCoordinated() || a.Ending != nil {
		return false
	}
	return a.RunningCoordinator() == nil || a.Report != nil && a.Report.Alone
}

// RunningCoordinator returns nil if the job has none, or it is away.
func (a *Attempt) RunningCoordinator() *Member {
	if a.Job.Layout != PeersAndCoordinator || a.Job.Recorded != nil || a.Memory.Suspended {
		return nil
	}
	return a.Members.First(func(m *Member) bool { return m.Role == Coordinator && m.State == Running })
}

// UsesRuntimeImage reports whether a container of the member's pod is the runtime's.
func (m *Member) UsesRuntimeImage(container string) bool {
	return container == setup.Program || m.Role == Coordinator && container == m.Pod.Spec.Containers[0].Name
}

// ownTraceback returns what the runtime has of the member's error, if that is the one which ended the run.
func (m *Member) ownTraceback() string {
	if m.Account == nil || m.Account.Ending == nil || !m.is(m.Account.Ending.Pod) {
		return ""
	}
	return m.Account.Ending.Traceback
}
