package narrate_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/narrate"
)

func TestEachPodHasOneRow(t *testing.T) {
	a, _ := rounds(t, func(j job) {
		j.pods["worker-0"].Exited(137, 100).Running(101)
		j.pods["worker-1"].Silent(100)
		j.create("worker-2", 100)
	}, nil)
	var rows [][]string
	for _, pod := range narrate.Pods(a) {
		rows = append(rows, pod.Cells())
	}
	require.Equal(t, [][]string{
		{"execution-n0-0-master-0", "coordinator", "node-a", "Running", "0", "-"},
		{"execution-n0-0-worker-0", "worker", "node-a", "Running", "1", "-"},
		{"execution-n0-0-worker-1", "worker", "node-a", "Unreachable", "0", "stopped responding with its node"},
		{"execution-n0-0-worker-2", "worker", "-", "Pending", "0", "waiting for a node"},
	}, rows)
}
