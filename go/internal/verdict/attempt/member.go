package attempt

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
	"github.com/flyte-elastic/flyte-elastic/go/internal/timing"
)

// ID identifies a member. A pod's name does not, since its replacement may have the same.
type ID struct {
	// Slot is the pod's place in the job, such as "worker-1". It is empty for a single Pod.
	Slot string
	UID  types.UID
	// Run counts the restarts of the container before this run.
	Run int32
}

// Role is what a member does.
type Role uint8

// The roles.
const (
	Worker Role = iota
	// Leader is a master or a launcher.
	Leader
	RendezvousStore
	// Coordinator is no part of training: its loss is none, and its restarts count for nothing.
	Coordinator
)

// RunsTask is false for a pod that only brings the workers together.
func (r Role) RunsTask() bool { return r == Worker || r == Leader }

// State is where a member stands.
type State uint8

// The states.
const (
	// Unscheduled has no node.
	Unscheduled State = iota
	// Starting has a node, and its primary container does not run yet.
	Starting
	Running
	// Silent was running when its node stopped reporting. It may come back.
	Silent
	// Restarting was killed. That disturbs training, but the kubelet starts it again in the same pod.
	Restarting
	// Exited ended by itself.
	Exited
	// Lost was taken away.
	Lost
	// Rejected was refused by its node, and never ran.
	Rejected
	// OverLimit was stopped for its own pod's deadline or storage limit.
	OverLimit
	// Stopped was ended by the plugin, after the verdict.
	Stopped
	// Dismissed was ended by the runtime, since the run was over and it had nothing to add.
	Dismissed
)

// Member is one run of one pod's container.
type Member struct {
	ID
	Role  Role
	State State
	// Gone marks a pod that is known only from its departure.
	Gone bool
	// Restarted marks a run that the same pod's next run has followed.
	Restarted bool
	Pod       *corev1.Pod
	// Container is the status of the primary container, or of an init container that has failed. It may be nil.
	Container *corev1.ContainerStatus
	// StartedAt is zero if the task's command never started.
	StartedAt time.Time
	// Exit is how the run ended, or nil.
	Exit *corev1.ContainerStateTerminated
	// Account is the last word of its supervisor, or nil.
	Account *report.Account
	// Left is why a Lost, Silent, Restarting or Rejected member is so.
	Left *Fact
	// Error is the member's own account of a bad end, or nil.
	Error *Fact
}

// HasRun reports whether the task's command was started.
func (m *Member) HasRun() bool { return !m.StartedAt.IsZero() }

// IsCurrent reports whether the member is the latest run of a pod that exists.
func (m *Member) IsCurrent() bool { return !m.Gone && !m.Restarted }

// IsPending reports whether the member is yet to start.
func (m *Member) IsPending() bool { return m.State == Unscheduled || m.State == Starting }

// IsStranded reports whether the member's pod has not ended, and its node no longer reports.
func (m *Member) IsStranded() bool {
	return m.IsCurrent() && !PodEnded(m.Pod) && !silentSince(m.Pod).IsZero()
}

// PastDeadline tells which limit a member is over. The other is that of storage.
func (m *Member) PastDeadline() bool { return m.Pod.Status.Reason == "DeadlineExceeded" }

// Blockage returns the container that keeps a starting member from running, or nil.
func (m *Member) Blockage() *Blockage {
	if m.State != Starting {
		return nil
	}
	return blockage(m.Pod)
}

// PlacedAt is when the pod got its node.
func (m *Member) PlacedAt() time.Time {
	return cmp.Or(conditionSince(m.Pod, corev1.PodScheduled, corev1.ConditionTrue), m.Pod.CreationTimestamp.Time)
}

// BlockedSince leaves out the time that a pod spent in its init containers, waiting for its peers.
func (m *Member) BlockedSince() time.Time {
	return later(m.PlacedAt(), conditionSince(m.Pod, corev1.PodInitialized, corev1.ConditionTrue))
}

// SchedulerSays returns why no node fits the pod, or "".
func (m *Member) SchedulerSays() string {
	if refused := condition(m.Pod, corev1.PodScheduled, corev1.ConditionFalse); refused != nil {
		return cmp.Or(refused.Message, refused.Reason)
	}
	return ""
}

// waitedForMaster reports whether what failed is the operator's init container.
func (m *Member) waitedForMaster() bool {
	return m.Container != nil && m.Container.Name == operatorInit
}

// Uploading reports whether Flyte's co-pilot has yet to finish with the member's outputs.
func (m *Member) Uploading() bool {
	return m.State == Exited && slices.ContainsFunc(m.Pod.Status.InitContainerStatuses, func(s corev1.ContainerStatus) bool {
		return strings.HasSuffix(s.Name, "uploader") && s.State.Running != nil
	})
}

// OutOfMemory is also true for a container that outlived the killed process, whatever its exit code.
func (m *Member) OutOfMemory() bool { return m.Exit != nil && m.Exit.Reason == "OOMKilled" }

func (m *Member) foundDead() bool { return m.HasRun() && m.Exit != nil && exitOf(m).FoundDead() }

// endedByItself includes a member that was taken away only afterwards.
func (m *Member) endedByItself() bool {
	if m.State == Lost {
		exitedBefore := m.Exit != nil && m.Left.At.Sub(m.Exit.FinishedAt.Time) > timing.ClockSlack
		return exitedBefore && !m.wasKilled(m.Exit.Message)
	}
	return m.State == Exited
}

// podStartedAt is when the pod's first run began, or a little before.
func (m *Member) podStartedAt() time.Time {
	if m.Run > 0 {
		return m.Pod.CreationTimestamp.Time
	}
	return m.StartedAt
}

// Members are in the order of their slots, after those that have departed.
type Members = List[Member]

// In matches the members in a state.
func In(state State) func(*Member) bool {
	return func(m *Member) bool { return m.State == state }
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
