package rules

import (
	"strings"
	"time"

	pluginscore "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"

	"github.com/flyte-elastic/flyte-elastic/go/internal/diagnose"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/outcome"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/setup"
	"github.com/flyte-elastic/flyte-elastic/go/internal/timing"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
)

// containerBlocked fails the task for a container that will not start, if the quorum needs its pod.
func containerBlocked(a *attempt.Attempt) *Verdict {
	stuck := a.Members.Where(func(m *attempt.Member) bool {
		blockage := m.Blockage()
		return blockage != nil && a.Since(m.BlockedSince()) >= patience(a.Limits, blockage)
	})
	enoughOthers := int(a.Job.Workers)-len(stuck) >= int(a.Job.Terms.MinWorkers)
	needed := stuck.First(func(m *attempt.Member) bool { return !enoughOthers || holdsRendezvous(a, m) })
	if needed == nil {
		return nil
	}
	verdict := fail(outcome.ContainerStartFailed, ContainerBlocked).about(needed, a.Now)
	if needed.Blockage().ByImage() {
		verdict = fail(outcome.ImagePullFailed, ContainerBlocked).about(needed, a.Now)
	}
	switch {
	case a.Memory.Ran, needed.UsesRuntimeImage(needed.Blockage().Container): // it has started before, or is not the task's
		return verdict.chargedTo(system).retryable(true)
	case needed.Blockage().Reason == "InvalidImageName":
		return verdict.retryable(false)
	default:
		return verdict
	}
}

func holdsRendezvous(a *attempt.Attempt, m *attempt.Member) bool {
	if m.Role == attempt.Coordinator {
		return !a.Memory.Ran
	}
	return m.Role != attempt.Worker || a.Job.Terms.FirstWorkerHosts && m.Slot == "worker-0"
}

func patience(limits attempt.Limits, blockage *attempt.Blockage) time.Duration {
	switch blockage.Reason {
	case "InvalidImageName":
		return 0
	case "CreateContainerError":
		return limits.CreateContainer
	case "CreateContainerConfigError":
		if strings.Contains(blockage.Message, setup.SecretSuffix+`" not found`) {
			return max(limits.ContainerConfig, timing.SecretArrival)
		}
		return limits.ContainerConfig
	default:
		return limits.ImagePull
	}
}

// podsRefused fails a task whose pods break the cluster's rules. Those of a job that has run do not: the rules have
// changed, and its quorum-timeout applies.
func podsRefused(a *attempt.Attempt) *Verdict {
	refusal := diagnose.ReadRefusal(a.Refusal())
	forGood := refusal == diagnose.AgainstRules || refusal == diagnose.NamespaceNotReady && operatorOverdue(a)
	if !forGood || a.Memory.Ran {
		return nil
	}
	return fail(outcome.PodRefused, PodsRefused)
}

// operatorSilent is for an operator that does nothing, or may not create pods.
func operatorSilent(a *attempt.Attempt) *Verdict {
	if !a.LacksPods() || a.Memory.Ran || !operatorOverdue(a) {
		return nil
	}
	refusal := diagnose.ReadRefusal(a.Refusal())
	doesNothing := a.Count.Pods == 0 && !a.Job.Acknowledged() && refusal != diagnose.OverQuota
	if !doesNothing && refusal != diagnose.CreatorLacksRight {
		return nil
	}
	return fail(outcome.OperatorUnresponsive, OperatorSilent).after(a.Limits.Operator)
}

func operatorOverdue(a *attempt.Attempt) bool {
	return a.Since(a.Job.GetCreationTimestamp().Time) > a.Limits.Operator
}

// pendingTooLong applies Flyte's pod-pending-timeout, until the job has run. A pod that a queue holds back is exempt.
func pendingTooLong(a *attempt.Attempt) *Verdict {
	if a.Limits.Pending == 0 || a.Memory.Ran {
		return nil
	}
	overdue := a.Members.First(func(m *attempt.Member) bool {
		return m.IsPending() && len(m.Pod.Spec.SchedulingGates) == 0 && a.Since(m.Pod.CreationTimestamp.Time) >= a.Limits.Pending
	})
	if overdue == nil {
		return nil
	}
	return fail(outcome.PodPendingTimeout, PendingTooLong).about(overdue, a.Now).after(a.Limits.Pending)
}

// belowQuorumTooLong applies quorum-timeout, which runs while the job holds machines.
func belowQuorumTooLong(a *attempt.Attempt) *Verdict {
	limit := a.Job.Terms.QuorumTimeout()
	if limit == 0 || timeSince(a, a.Memory.BelowQuorumSince) < limit {
		return nil
	}
	return fail(outcome.QuorumLost, BelowQuorumTooLong).after(limit)
}

// noCoordinatorTooLong applies quorum-timeout too, since without one a job can neither regroup nor finish.
func noCoordinatorTooLong(a *attempt.Attempt) *Verdict {
	limit := a.Job.Terms.QuorumTimeout()
	if limit == 0 || timeSince(a, a.Memory.NoCoordinatorSince) < limit {
		return nil
	}
	return fail(outcome.QuorumLost, NoCoordinatorTooLong).after(limit)
}

func timeSince(a *attempt.Attempt, remembered int64) time.Duration {
	if remembered == 0 {
		return 0
	}
	return a.Since(time.Unix(remembered, 0))
}

// gaveUpOnQuorum is for a launcher whose own timeout is shorter than quorum-timeout, as flytekit's is. Horovod's does
// not always say that this is why it ends.
func gaveUpOnQuorum(a *attempt.Attempt) *Verdict {
	effect := a.Facts.First(attempt.IsEffect)
	if effect == nil || a.CannotOutliveLoss() {
		return nil
	}
	saysSo := effect.Cause.Kind == diagnose.TooFewPeers && !a.HasQuorum()
	horovodWaited := a.Job.Layout == attempt.LauncherAndHosts && timeSince(a, a.Memory.BelowQuorumSince) > timing.Settle && a.Job.Recovery == attempt.Replacement
	if !saysSo && !horovodWaited {
		return nil
	}
	return fail(outcome.QuorumLost, GaveUpOnQuorum).because(effect)
}

func waitingForQuota(a *attempt.Attempt) *Verdict {
	if diagnose.ReadRefusal(a.Refusal()) != diagnose.OverQuota {
		return nil
	}
	return inPhase(pluginscore.PhaseWaitingForResources, Progress)
}
