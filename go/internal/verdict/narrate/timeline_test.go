package narrate_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/diagnose"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/narrate"
)

func TestWhatHappensToPodsIsToldOnce(t *testing.T) {
	const evicted, deleted, spare = "Pod " + podOne + " on node node-a was evicted", "A pod of the job was deleted", "A spare takes its place"
	evict := func(j job) { j.pods["worker-1"].Evicted(100) }
	trainingOn := func(slots report.Slots) *report.Report {
		return &report.Report{Training: true, Generations: []report.Generation{{Number: 1, StartedAt: fixtures.At(10).Time, Slots: slots}}}
	}
	for name, c := range map[string]struct {
		change func(job)
		said   *report.Report
		want   []string
	}{
		"a loss":                 {evict, nil, []string{evicted, spare}},
		"a pod left behind":      {evict, &report.Report{Silent: []report.Silence{{Pod: workerOne, Since: fixtures.At(10).Time}}}, []string{evicted}},
		"a loss of a spare":      {evict, trainingOn("0,2"), []string{evicted}},
		"a loss of a rank":       {evict, trainingOn("0-1"), []string{evicted, spare}},
		"more losses than known": {func(j job) { evict(j); delete(j.pods, "worker-0") }, nil, []string{evicted, "2 pods were lost in all"}},
		"a restart":              {func(j job) { j.pods["worker-1"].Exited(137, 100).Running(101) }, nil, []string{"A container was restarted in place (1 so far)"}},
		"a loss that nobody saw": {func(j job) { j.create("worker-1", 100).Running(101) }, nil, []string{deleted, spare, "worker-1 joined as the new spare"}},
	} {
		t.Run(name, func(t *testing.T) { requireToldOnce(t, c.change, c.said, c.want) })
	}
}

func TestAFailedStartIsNotToldAgainWithAnotherPodsRestart(t *testing.T) {
	unjoined := report.Account{Exit: report.Unjoined, Error: report.Error{Kind: string(diagnose.TaskError), Summary: fixtures.Bug}}.Message()
	first, _ := rounds(t, func(j job) {
		j.pods["worker-1"].Exited(1, 50, unjoined).Running(51)
		j.pods["worker-0"].Exited(137, 100).Running(101)
	}, &report.Report{Training: true})
	require.Contains(t, narrate.Timeline(first)[0], "failed before it had joined")
	first.Change.Restarts = 1
	require.Equal(t, "A container was restarted in place (2 so far)", narrate.Timeline(first)[0])
}
