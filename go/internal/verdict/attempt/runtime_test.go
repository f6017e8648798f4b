package attempt_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
)

func TestGenerationsAreNewByTheirTimesAndNotTheirNumbers(t *testing.T) {
	j := coordinated(t)
	for _, second := range []int{10, 20} {
		started := []report.Generation{{Number: 1, StartedAt: fixtures.At(second).Time}}
		j.says(report.Report{Generations: started})
		require.Equal(t, started, j.at(second+1).Change.Generations)
		require.Empty(t, j.at(second+2).Change.Generations)
	}
}

func TestNoWorkerIsReplacedWhileTheTaskTrainsWithoutTheRuntime(t *testing.T) {
	j := coordinated(t)
	j.says(report.Report{Detached: "it has no shim"})
	require.Equal(t, attempt.NoRecovery, j.at(10).Job.Recovery)
	j.says(report.Report{})
	require.Equal(t, attempt.NoRecovery, j.at(11).Job.Recovery, "a new coordinator knows nothing yet")
	j.says(report.Report{Standby: 1})
	require.Equal(t, attempt.Replacement, j.at(12).Job.Recovery)
}

func TestAnOutageSilencesOnlyThePodsThatRanInItsSlots(t *testing.T) {
	j := coordinated(t)
	j.create("worker-1", 20).Running(21)
	j.says(report.Report{AlsoSilent: report.Outage{Slots: "0-1", Since: fixtures.At(10).Time}})
	a, got := j.at(70), map[string]time.Duration{}
	for _, m := range a.Members {
		got[m.Slot] = a.SilentFor(m)
	}
	require.Equal(t, map[string]time.Duration{"master-0": 0, "worker-0": time.Minute, "worker-1": 0, "worker-2": 0}, got)
}
