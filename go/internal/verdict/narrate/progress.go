package narrate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
)

// maxHindrances bounds the pods that a reason names.
const maxHindrances = 3

// progress says how far a task has got. It changes only when that does, since each change is an event.
func progress(a *attempt.Attempt) string {
	switch {
	case a.Job.Layout == attempt.SinglePod && len(a.Members) > 0:
		return "Pod " + a.Job.GetName() + ": " + cmp.Or(hindrance(a.Members[len(a.Members)-1]), "running")
	case a.NodeKeepsRejecting():
		return headcount(a) + "; node " + a.Memory.Rejection.Node + " rejects the job's pods"
	case a.Refusal() != "":
		return headcount(a) + hindrances(a) + "; the API server refuses pods: " + withoutPodName(a.Refusal())
	case a.Count.Pods > 0 || a.Memory.Ran:
		return headcount(a) + hindrances(a)
	case a.Job.OwnPods != nil:
		return "Creating the pods"
	case a.Job.Acknowledged() && a.Job.Status.StartTime == nil:
		return "Waiting for the gang scheduler to admit the job"
	default:
		return "Waiting for the training operator to create the pods"
	}
}

// withoutPodName drops the part of a refusal that changes with each try.
func withoutPodName(refusal string) string {
	if _, words, found := strings.Cut(refusal, "is forbidden: "); found {
		return words
	}
	return refusal
}

// headcount counts against the quorum until that is met, and then against the largest world.
func headcount(a *attempt.Attempt) string {
	running, world := a.Count.Running, a.Job.FullWorld()
	switch {
	case a.Report != nil && !a.Memory.Detached && a.Ending == nil && (a.HasQuorum() || a.Report.Standby > 0):
		return rankCount(a) + standstill(a)
	case a.Job.Workers == 0 && a.LeaderStarted():
		return "Master running"
	case a.Job.Workers == 0:
		return "Master not running"
	case running < a.Job.Terms.MinWorkers:
		return fmt.Sprintf("%d of %d workers running", running, a.Job.Terms.MinWorkers)
	case running > world:
		return fmt.Sprintf("%d of %d workers running, and %d spare", world, world, running-world)
	default:
		return fmt.Sprintf("%d of %d workers running", running, world)
	}
}

// hindrances puts the pods that are merely starting last: they are often waiting for the one with a real hindrance.
func hindrances(a *attempt.Attempt) string {
	var held, starting attempt.Members
	for _, m := range a.Members {
		switch {
		case m.State == attempt.Running || m.State == attempt.Dismissed || !m.IsCurrent() || a.KeptForItsLog(m):
		case m.State == attempt.Starting && m.Blockage() == nil:
			starting = append(starting, m)
		default:
			held = append(held, m)
		}
	}
	var text strings.Builder
	all := slices.Concat(withoutReplaced(held, a.Members), starting)
	for _, m := range all[:min(len(all), maxHindrances)] {
		text.WriteString("; " + shortName(m) + ": " + hindrance(m))
	}
	if len(all) > maxHindrances {
		fmt.Fprintf(&text, "; and %d more", len(all)-maxHindrances)
	}
	return text.String()
}

// withoutReplaced drops the lost pods whose slot has a new pod already. They hold nothing up while they stop.
func withoutReplaced(held, all attempt.Members) attempt.Members {
	if len(held) == 0 {
		return nil
	}
	filled := map[string]bool{}
	for _, m := range all {
		if m.IsCurrent() && (m.IsPending() || m.State == attempt.Running) {
			filled[m.Slot] = true
		}
	}
	return held.Where(func(m *attempt.Member) bool { return m.Left == nil || !filled[m.Slot] })
}
