package attempt_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/diagnose"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
)

func TestAFaultInEveryPodIsTheTasksUnlessTheyMayShareIt(t *testing.T) {
	const fabric = "RuntimeError: CUDA error: system not yet initialized"
	for name, c := range map[string]struct {
		exception, otherNode string
		inEveryPod           bool
		want                 diagnose.Kind
	}{
		"of one GPU, on several nodes": {fixtures.BadMemory, "node-b", true, diagnose.TaskError},
		"of one GPU, on one node":      {fixtures.BadMemory, "node-a", true, diagnose.MachineFault},
		"of the fabric":                {fabric, "node-b", true, diagnose.MachineFault},
		"in only one pod":              {fixtures.BadMemory, "node-b", false, diagnose.MachineFault},
	} {
		t.Run(name, func(t *testing.T) {
			j := coordinated(t)
			j.pods["worker-1"].On(c.otherNode)
			pod := report.Pod{Name: j.pods["worker-0"].Exited(1, 10, fixtures.Traceback(c.exception)).Name}
			j.says(report.Report{Ending: &report.Ending{Failed: true, Pod: pod, InEveryPod: c.inEveryPod}})
			require.Equal(t, c.want, j.at(11).Facts.First(attempt.IsError).Cause.Kind)
		})
	}
}
