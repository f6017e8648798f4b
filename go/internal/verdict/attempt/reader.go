package attempt

import (
	"cmp"
	"strings"
	"time"

	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/flyte-elastic/flyte-elastic/go/internal/diagnose"
	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/ownpods"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
	"github.com/flyte-elastic/flyte-elastic/go/internal/timing"
)

// podReader turns a job's pods into members.
type podReader struct {
	job     *Job
	members Members
}

// readMembers reads a pod whose deletion was witnessed as it was before that.
func readMembers(a *Attempt) Members {
	r := podReader{job: a.Job, members: make(Members, 0, len(a.Pods)+len(a.Departures))}
	departed := make(map[types.UID]*Member, len(a.Departures))
	exitedSlots := map[string]departure{}
	for _, d := range a.Departures {
		if !a.Job.Owns(d.Pod) || a.predatesResume(d.Pod) {
			continue
		}
		m := r.addDeparted(d, a.HasOutputs())
		if departed[m.UID] = m; m.State == Exited {
			exitedSlots[m.Slot] = departure{m, d.At}
		}
	}
	for _, pod := range a.Pods {
		if m := departed[pod.UID]; m != nil {
			m.Gone, m.Pod = false, pod
		} else if a.Job.Owns(pod) && !a.LeavesForSuspension(pod) {
			if replaced, found := exitedSlots[r.addPod(pod, a.Now).Slot]; found {
				replaced.member.lose(ExitedEarly, replaced.at)
			}
		}
	}
	return r.members
}

// departure is that of a member which had exited. It is a loss only once another pod has taken the slot.
type departure struct {
	member *Member
	at     time.Time
}

func (r *podReader) addDeparted(d Departure, hasOutputs bool) *Member {
	known := len(r.members)
	m := r.addPod(d.Pod, d.At)
	for _, run := range r.members[known:] {
		run.Gone = true
	}
	unconfirmed := !hasOutputs && awaitsLastWord(r.job, m, d.At)
	if live := m.IsPending() || m.State == Running || m.State == Restarting || m.State == Silent; live || unconfirmed || m.Uploading() {
		reason, _ := whyTaken(m.Pod)
		m.lose(reason, cmp.Or(silentSince(m.Pod), d.At))
	}
	return m
}

// addPod adds the members of a pod, as of a time, and returns the latest.
func (r *podReader) addPod(pod *corev1.Pod, now time.Time) *Member {
	m := &Member{
		ID:   ID{Slot: r.slotOf(pod), UID: pod.UID},
		Role: r.roleOf(pod), Pod: pod, Container: decisiveContainer(pod, r.job.Terms.Container),
	}
	if m.Container != nil {
		r.readRun(m)
		r.addRunBefore(m, now)
	}
	r.readState(m, now)
	r.members = append(r.members, m)
	return m
}

func (r *podReader) slotOf(pod *corev1.Pod) string {
	if r.job.OwnPods != nil {
		return ownpods.IDOf(pod).String()
	}
	return strings.TrimPrefix(strings.TrimPrefix(pod.Name, r.job.GetName()), "-")
}

func (r *podReader) roleOf(pod *corev1.Pod) Role {
	switch {
	case r.job.Layout == SinglePod || strings.EqualFold(pod.Labels[kubeflowv1.ReplicaTypeLabel], "worker"):
		return Worker
	case r.job.Layout == PeersAndStore:
		return RendezvousStore
	case r.job.Layout == PeersAndCoordinator:
		return Coordinator
	default:
		return Leader
	}
}

// readRun reads the container's latest run. While the kubelet backs off from a restart, that is in its last state.
func (r *podReader) readRun(m *Member) {
	status := m.Container
	if status.State.Running == nil || r.failedInInit(m) {
		m.Exit = cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated)
	}
	switch {
	case r.failedInInit(m):
		return
	case m.Exit != nil:
		m.StartedAt = m.startOf(m.Exit)
	case status.State.Running != nil:
		m.StartedAt = cmp.Or(status.State.Running.StartedAt.Time, m.Pod.CreationTimestamp.Time, time.Unix(1, 0))
	}
	m.Run = status.RestartCount
}

func (r *podReader) failedInInit(m *Member) bool { return m.Container.Name != r.job.Terms.Container }

// startOf is zero for a container that the runtime could not start, or that the kubelet wrote off unstarted.
func (m *Member) startOf(exit *corev1.ContainerStateTerminated) time.Time {
	writtenOff := exit.Reason == "ContainerStatusUnknown" && exit.StartedAt.IsZero() && m.Container.RestartCount == 0
	if writtenOff || exit.Reason == "StartError" || exit.Reason == "ContainerCannotRun" {
		return time.Time{}
	}
	return cmp.Or(exit.StartedAt.Time, m.Pod.CreationTimestamp.Time, time.Unix(1, 0))
}

// addRunBefore adds the run that came before a member's, unless the container has recovered from it.
func (r *podReader) addRunBefore(m *Member, now time.Time) {
	exit := m.Container.LastTerminationState.Terminated
	if exit == nil || exit == m.Exit || !m.HasRun() || m.startOf(exit).IsZero() {
		return
	}
	if recovered := m.endOrNow(now).Sub(m.StartedAt) > timing.Recovery; recovered {
		return
	}
	before := *m
	before.Run, before.Restarted, before.Exit, before.StartedAt = m.Run-1, true, exit, m.startOf(exit)
	r.readExit(&before)
	r.members = append(r.members, &before)
}

func (m *Member) endOrNow(now time.Time) time.Time {
	if m.Exit != nil {
		return m.Exit.FinishedAt.Time
	}
	return now
}

func (r *podReader) readState(m *Member, now time.Time) {
	pod := m.Pod
	switch refusal, refused := refusalOf(m); {
	case r.stoppedByPlugin(pod):
		m.State = Stopped
	case m.PastDeadline() || overOwnStorageLimit(pod):
		m.State = OverLimit
	case refused:
		m.State, m.Left = Rejected, newFact(NeverRan, FromPod, m, m.PlacedAt())
		m.Left.Cause = refusal
	case takenAway(pod):
		reason, _ := whyTaken(pod)
		m.lose(reason, cmp.Or(takenAt(pod), m.endOrNow(now)))
	case m.Exit != nil:
		r.readExit(m)
	case PodEnded(pod):
		m.lose(Deleted, cmp.Or(takenAt(pod), now))
	case m.HasRun() && !silentSince(pod).IsZero():
		m.lose(NodeSilent, silentSince(pod))
		m.State = Silent
	case m.HasRun():
		m.State = Running
	case pod.Spec.NodeName != "":
		m.State = Starting
	}
}

// readExit sets apart the exits that say nothing about the task's code.
func (r *podReader) readExit(m *Member) {
	m.State, m.Account = Exited, report.ReadAccount(m.Exit.Message)
	exitedAt, hostsRanks := m.Exit.FinishedAt.Time, r.job.Layout == LauncherAndHosts && m.Role == Worker
	restarts := m.Restarted || restartsContainers(m.Pod)
	switch {
	case m.saysThat(report.Dismissed):
		m.State = Dismissed
	case m.Account.LeftItsMachine():
		m.lose(BrokenMachine, exitedAt)
		m.Left.Cause = causeOf(m.Account.Error)
	case m.OutOfMemory():
	case hostsRanks && r.job.Recovery == Replacement, m.saysThat(report.Terminated) && m.Exit.ExitCode == 0 && r.job.Layout != SinglePod:
		m.lose(ExitedEarly, exitedAt)
	case restarts && r.job.Recovery == RestartInPlace:
	case restarts && r.job.Recovery == Replacement && m.wasKilled(""):
		m.lose(Killed, exitedAt)
		m.State = Restarting
	case m.wasKilled(m.Exit.Message):
		m.lose(Killed, exitedAt)
	}
}

func (m *Member) saysThat(exit report.Exit) bool { return m.Account != nil && m.Account.Exit == exit }

func (m *Member) wasKilled(lastWords string) bool {
	if m.Account != nil {
		return m.saysThat(report.Terminated)
	}
	return diagnose.KilledFromOutside(lastWords, exitOf(m))
}

func exitOf(m *Member) diagnose.Exit {
	return diagnose.Exit{Code: m.Exit.ExitCode, Reason: m.Exit.Reason}
}

func (m *Member) lose(reason LossReason, at time.Time) {
	m.State, m.Left = Lost, newFact(Left, FromPod, m, at)
	m.Left.Loss = reason
	_, m.Left.Cause.Summary = whyTaken(m.Pod)
	if !m.HasRun() {
		m.Left.Kind = NeverRan
	}
}

// refusalOf returns why the node would not run a pod: the kubelet did not admit it, or the machine cannot start it.
func refusalOf(m *Member) (diagnose.Cause, bool) {
	var cause diagnose.Cause
	switch {
	case m.HasRun() || disruption(m.Pod) != nil:
		return cause, false
	case endedByKubelet(m.Pod):
		cause = diagnose.StartFailure(m.Pod.Status.Reason, m.Pod.Status.Message)
		_, words := whyTaken(m.Pod)
		cause.Summary = cmp.Or(cause.Summary, words)
		return cause, true
	case m.Exit != nil && m.startOf(m.Exit).IsZero():
		cause = diagnose.StartFailure(m.Exit.Reason, m.Exit.Message)
	case blockage(m.Pod) != nil:
		cause = diagnose.StartFailure(blockage(m.Pod).Reason, blockage(m.Pod).Message)
	}
	return cause, cause.Kind == diagnose.MachineFault
}

// stoppedByPlugin recognises the two ways in which the plugin frees a machine: a deadline of a second, and deletion.
func (r *podReader) stoppedByPlugin(pod *corev1.Pod) bool {
	if r.job.Recorded == nil || disruption(pod) != nil {
		return false
	}
	deletedAfterwards := !r.job.recordedAt.IsZero() && !deletionBegan(pod).Before(r.job.recordedAt)
	return deletedAfterwards || ptr.Deref(pod.Spec.ActiveDeadlineSeconds, 0) == 1
}
