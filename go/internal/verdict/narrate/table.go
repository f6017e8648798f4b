package narrate

import (
	"cmp"
	"fmt"
	"strings"

	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"

	"github.com/flyte-elastic/flyte-elastic/go/internal/plaintext"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/outcome"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
)

// Pod is one row of explain's table.
type Pod struct {
	Name     string `json:"name"`
	Role     string `json:"role"`
	Node     string `json:"node"`
	State    string `json:"state"`
	Restarts int32  `json:"restarts"`
	Cause    string `json:"cause"`
}

// PodColumns head the cells of a Pod.
var PodColumns = []string{"Pod", "Role", "Node", "State", "Restarts", "Cause"}

// Cells returns the row as text.
func (p Pod) Cells() []string {
	return []string{p.Name, p.Role, cmp.Or(p.Node, "-"), p.State, fmt.Sprint(p.Restarts), cmp.Or(p.Cause, "-")}
}

var stateNames = [...]string{
	attempt.Unscheduled: "Pending", attempt.Starting: "Starting", attempt.Running: "Running", attempt.Silent: "Unreachable",
	attempt.Restarting: "Starting", attempt.Exited: "Exited", attempt.Lost: "Lost", attempt.Rejected: "Rejected", attempt.OverLimit: "OverLimit", attempt.Stopped: "Stopped",
	attempt.Dismissed: "Stopped",
}

// Pods describes each of the job's pods.
func Pods(a *attempt.Attempt) []Pod {
	rows := make([]Pod, 0, len(a.Members))
	for _, m := range a.Members.Where((*attempt.Member).IsCurrent) {
		rows = append(rows, Pod{
			Name: plaintext.Line(m.Pod.Name), Role: plaintext.Line(role(m)), Node: plaintext.Line(m.Pod.Spec.NodeName),
			State: stateNames[m.State], Restarts: m.Run, Cause: plaintext.Line(cause(a, m)),
		})
	}
	return rows
}

func role(m *attempt.Member) string {
	return strings.ToLower(cmp.Or(masterNames[m.Role], m.Pod.Labels[kubeflowv1.ReplicaTypeLabel], "worker"))
}

// cause takes that of the pod at fault from the recorded verdict, since stopping the pod has covered it up.
func cause(a *attempt.Attempt, m *attempt.Member) string {
	if recorded := a.Job.Recorded; recorded != nil && recorded.Worker == m.Pod.Name && m.State != attempt.Lost {
		headline, _, _ := strings.Cut(recorded.Message, "\n")
		return strings.TrimPrefix(headline, subject(m)+" ")
	}
	switch {
	case m.State == attempt.Stopped, m.State == attempt.Dismissed:
		return "stopped once the task had ended"
	case m.State == attempt.Exited && m.OutOfMemory():
		return "ran out of memory: " + memoryLimit(m)
	default:
		return hindrance(m)
	}
}

// Advice says what to do about a failure. A task that outlives its workers is not told to ask for that.
func Advice(a *attempt.Attempt, code outcome.Code) string {
	if code == outcome.Preempted && a.Job.Recovery == attempt.Replacement {
		return "Save checkpoints, from which the next attempt resumes."
	}
	return outcome.MeaningOf(code).Advice
}
