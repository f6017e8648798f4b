package narrate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/flyte-elastic/flyte-elastic/go/internal/diagnose"
	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/kueue"
	"github.com/flyte-elastic/flyte-elastic/go/internal/plaintext"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
)

// shortName is the pod's name without the job's, such as "worker-1".
func shortName(m *attempt.Member) string {
	return cmp.Or(masterNames[m.Role], m.Slot, "the pod")
}

// masterNames are for a Master replica that does not train.
var masterNames = map[attempt.Role]string{attempt.RendezvousStore: "store", attempt.Coordinator: "coordinator"}

func shortNames(members attempt.Members, limit int) string {
	if len(members) > limit {
		return fmt.Sprintf("%d pods", len(members))
	}
	var names []string
	for _, m := range members {
		names = append(names, shortName(m))
	}
	return strings.Join(names, ", ")
}

// subject starts a sentence about a member.
func subject(m *attempt.Member) string {
	return who(&attempt.Fact{Member: m, Pod: m.Pod.Name, Node: m.Pod.Spec.NodeName})
}

// who starts a sentence about a fact.
func who(f *attempt.Fact) string {
	name := "Pod " + f.Pod
	switch {
	case f.Pod == "":
		name = "A worker"
	case f.Member != nil && f.Member.Role == attempt.RendezvousStore:
		name = "The rendezvous store, pod " + f.Pod + ","
	case f.Member != nil && f.Member.Role == attempt.Coordinator:
		name = "The coordinator, pod " + f.Pod + ","
	}
	if f.Node != "" {
		name += " on node " + f.Node
	}
	return name
}

// loss tells of a member that left, or never ran. The fact is nil if nobody saw that.
func loss(f *attempt.Fact) string {
	if f == nil || f.Pod == "" {
		return "A pod of the job was deleted"
	}
	return who(f) + " " + howLost(f)
}

// NodeAvoided tells why a job keeps off a node.
func NodeAvoided(fault *attempt.Fact) string {
	what := loss(fault)
	if fault.Kind == attempt.Raised {
		what = failure(fault)
	}
	return plaintext.Line(fmt.Sprintf("The task avoids node %s from now on. %s", fault.Node, what))
}

// lastLoss is "" for an attempt that has had none.
func lastLoss(a *attempt.Attempt) string {
	if incident := a.LastIncident(); incident != nil && incident.Loss != nil {
		return loss(incident.Loss)
	}
	return a.Memory.LastLoss
}

var lossPhrases = map[attempt.LossReason]string{
	attempt.Deleted:     "was deleted",
	attempt.Evicted:     "was evicted",
	attempt.NodeTainted: "was evicted by a node taint",
	attempt.NodeRemoved: "was lost with its node",
	attempt.NodeSilent:  "stopped responding with its node",
	attempt.Killed:      "was killed",
	attempt.ExitedEarly: "exited while training went on",
}

func howLost(f *attempt.Fact) string {
	switch f.Loss {
	case "":
		return "was rejected: " + strings.TrimPrefix(f.Cause.Summary, "Pod was rejected: ")
	case attempt.Preempted:
		return "was preempted: " + f.Cause.Summary
	case attempt.BrokenMachine:
		return "met a fault of its machine: " + f.Cause.Summary
	case attempt.FailedToStart:
		return strings.TrimSuffix("failed before it had joined the others: "+f.Cause.Summary, ": ")
	case attempt.StoppedByKubelet:
		return "was stopped by the kubelet: " + f.Cause.Summary
	case attempt.Killed, attempt.ExitedEarly:
		if f.Member != nil {
			return fmt.Sprintf("%s (exit code %d)", lossPhrases[f.Loss], f.Member.Exit.ExitCode)
		}
	}
	return lossPhrases[f.Loss]
}

// failure tells of an error in one line.
func failure(f *attempt.Fact) string { return who(f) + " " + howFailed(f) }

func howFailed(f *attempt.Fact) string {
	switch {
	case f.Member != nil && f.Member.State == attempt.Rejected:
		return howLost(f)
	case f.Cause.Kind == diagnose.OutOfMemory && f.Member == nil:
		return "ran out of memory"
	case f.Cause.Kind == diagnose.OutOfMemory:
		return "ran out of memory: " + memoryLimit(f.Member)
	case f.Member != nil && !f.Member.HasRun() && f.Cause.Summary != "":
		return "could not start: " + f.Cause.Summary
	case f.Cause.Summary != "":
		return "failed: " + f.Cause.Summary
	case f.File != nil:
		return "wrote an error file without a message"
	case f.Member == nil:
		return "failed"
	default:
		return fmt.Sprintf("failed: container %s exited with code %d", f.Member.Container.Name, f.Member.Exit.ExitCode)
	}
}

func memoryLimit(m *attempt.Member) string {
	for _, container := range slices.Concat(m.Pod.Spec.InitContainers, m.Pod.Spec.Containers) {
		if limit, set := container.Resources.Limits[corev1.ResourceMemory]; set && container.Name == m.Container.Name {
			return "its limit is " + limit.String()
		}
	}
	return "it has no limit, so its node ran out"
}

// hindrance says why a member is not running.
func hindrance(m *attempt.Member) string {
	switch {
	case m.Left != nil:
		return howLost(m.Left)
	case kueue.Gates(m.Pod):
		return "waiting for Kueue to admit it"
	case m.State == attempt.Unscheduled:
		words, _, _ := strings.Cut(m.SchedulerSays(), " preemption:")
		words, _, _ = strings.Cut(words, " no new claims to deallocate")
		return cmp.Or(strings.TrimRight(words, ".,"), "waiting for a node")
	case m.Blockage() != nil:
		return blocked(m.Blockage())
	case m.State == attempt.Starting:
		return "starting"
	case m.State == attempt.Exited:
		return fmt.Sprintf("exited with code %d", m.Exit.ExitCode)
	case m.State == attempt.OverLimit:
		return m.Pod.Status.Message
	default:
		return ""
	}
}

// blocked leaves out the kubelet's message, which alternates while it backs off and would make an event each time.
func blocked(b *attempt.Blockage) string {
	if b.ByImage() {
		return "cannot pull image " + b.Image
	}
	return "cannot start container " + b.Container
}
