package assess

import (
	"cmp"
	"strings"

	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
)

// PodSummary is what the verdict made of one pod.
type PodSummary struct {
	Name     string `json:"name"`
	Role     string `json:"role"`
	Node     string `json:"node"`
	State    string `json:"state"`
	Restarts int32  `json:"restarts"`
	Cause    string `json:"cause"`
}

var stateNames = [...]string{
	unplaced: "Pending", starting: "Starting", running: "Running", unreachable: "Unreachable", exited: "Exited", lost: "Lost",
}

// Summarize describes each of the job's pods.
func Summarize(o Observation) []PodSummary {
	s := &situation{Observation: o}
	s.gatherMembers()
	summaries := make([]PodSummary, 0, len(s.members))
	for i := range s.members {
		m := &s.members[i]
		summary := PodSummary{
			Name: oneLine(m.pod.Name, maxHeadline), Node: oneLine(m.pod.Spec.NodeName, maxHeadline), State: stateNames[m.state],
			Role: oneLine(strings.ToLower(cmp.Or(m.pod.Labels[kubeflowv1.ReplicaTypeLabel], "worker")), maxHeadline), Cause: oneLine(m.hindrance(), maxHeadline),
		}
		if m.role == store {
			summary.Role = "store"
		}
		if m.status != nil {
			summary.Restarts = m.status.RestartCount
		}
		if m.ended() && m.oomKilled() {
			summary.Cause = "ran out of memory: " + m.memoryLimit()
		}
		summaries = append(summaries, summary)
	}
	return summaries
}
