package narrate_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
)

func TestWhatTheCoordinatorReportsIsToldOnce(t *testing.T) {
	const resumed = "Training resumed with a world size of 2 after a pause of 0.4 s, because "
	regrouping := func(cause report.Cause, resized string) report.Report {
		return report.Report{Generations: []report.Generation{{Ranks: 2, StartedAt: fixtures.At(50).Time, Cause: cause, Pause: 400 * time.Millisecond, Resized: resized}}}
	}
	for name, c := range map[string]struct {
		said report.Report
		want []string
	}{
		"the first generation": {regrouping(report.Cause{}, ""), nil},
		"an error": {regrouping(report.Cause{Reason: report.Raised, Pod: workerOne, Error: fixtures.Bug}, ""), []string{
			resumed + podOne + " failed, which spent one of max_restarts: " + fixtures.Bug,
		}},
		"an earlier release's change of size": {regrouping(report.Cause{Reason: report.Joined, Saved: true}, "Lightning"), []string{
			resumed + "a worker joined. The ranks saved first",
			"The world size has changed to 2, but Lightning depends on it, and may fail or train for another number of steps. Give the task a fixed size, with spares",
		}},
		"a kept size with its reason": {report.Report{Kept: report.KeptSize{Workers: 3, Framework: "Lightning", Why: "it has manual optimization"}}, []string{
			"The task keeps the size that it began with, because it has manual optimization. After a loss it waits until it has 3 workers again",
		}},
		"a kept size and an inexact resume": {report.Report{Kept: report.KeptSize{Workers: 3, Framework: "Lightning"}, Inexact: "its loader is an iterable"}, []string{
			"The task keeps the size that it began with, because Lightning cannot follow a change. After a loss it waits until it has 3 workers again",
			"The task may redo steps after a restart, or not resume exactly: its loader is an iterable",
		}},
	} {
		t.Run(name, func(t *testing.T) { requireToldOnce(t, nothing, &c.said, c.want) })
	}
}

func TestReadyWorkersAreCountedAgainstTheQuorumAndThenTheFullSize(t *testing.T) {
	for want, said := range map[string]report.Report{
		"1 of 2 workers ready to train":        {Standby: 1},
		"2 of 4 workers ready to train":        {Standby: 2},
		"2 of 3 workers ready to train":        {Standby: 2, Kept: report.KeptSize{Workers: 3}},
		"3 of 4 workers training":              {Training: true, Workers: 3, Standby: 1},
		"4 of 4 workers training, and 1 spare": {Training: true, Workers: 4, Standby: 1},
	} {
		t.Run(want, func(t *testing.T) {
			a, _ := rounds(t, nothing, &said, fixtures.Custom("elasticConfig: {minReplicas: 2, maxReplicas: 4}"), fixtures.Options("spares=0"))
			require.Equal(t, want, progress(a))
		})
	}
}
