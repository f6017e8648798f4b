//go:build e2e

package e2e

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/test/internal/cluster"
)

// What may create a job's pods.
const (
	byOperator = "operator"
	ownPods    = "pods"
)

// backend is the one under test.
var backend = byOperator

type runtimeScenario struct {
	name string
	run  func(*testing.T)
}

// aboutPods are the scenarios in which it matters who creates, restarts, replaces and ends the pods.
var aboutPods = []runtimeScenario{
	{"spares", usesSpares},
	{"a frozen pod", replacesAFrozenPod},
	{"shrinking and growing", shrinksAndGrows},
	{"five evictions with every default", outlivesFiveEvictions},
	{"a lost coordinator", outlivesItsCoordinator},
	{"a coordinator outside its Service", stepsDownOutsideItsService},
	{"losing rank 0", losesRankZeroAtTheWorstTimes},
	{"a bug", reportsABugAfterItsRestarts},
	{"unusual tasks", leavesEveryTaskTraining},
	{"a wrong image", namesAWrongImage},
	{"verdicts", keepsTheVerdicts},
	{"notice to every pod", savesWhenEveryPodGoes},
	{"a dead node", replacesAWorkerOnADeadNode},
	{"a broken machine", outlivesABrokenMachine},
	{"a failed download", outlivesAFailedDownload},
	{"an error before any pod joins", failsOfAnErrorWithWhichNoPodJoins},
	{"Kueue", sharesAQuota},
}

// aboutRanks are those that happen inside the pods, so one back end stands for both.
var aboutRanks = []runtimeScenario{
	{"ctx.checkpoint", restoresTheLatestFlyteCheckpoint},
	{"a task that cannot start twice", retriesATaskThatCannotStartTwice},
	{"notice of an eviction", savesOnAnEviction},
	{"notice of a join", savesOnAJoin},
	{"notice with too little time", outlivesASaveThatIsCutShort},
	{"notice in the examples", savesInTheExamples},
	{"hangs", namesHangs},
}

func TestRuntime(t *testing.T) {
	t.Run(ownPods, func(t *testing.T) { runOn(t, ownPods, slices.Concat(aboutPods, aboutRanks)) })
	t.Run(byOperator, func(t *testing.T) { runOn(t, byOperator, aboutPods) })
}

// runOn has the first scenario in the smoke test.
func runOn(t *testing.T, name string, scenarios []runtimeScenario) {
	withBackend(t, name)
	for i, each := range scenarios {
		t.Run(each.name, func(t *testing.T) {
			if i > 0 {
				notInSmokeTest(t)
			}
			restartPropeller(t, cluster.Elastic, cluster.WithRuntime)
			each.run(t)
		})
	}
}

// withBackend sets no option: it leaves the choice to the kinds that the cluster has.
func withBackend(t *testing.T, name string) {
	t.Helper()
	backend = name
	t.Cleanup(func() { backend = byOperator })
	if name == ownPods {
		require.NoError(t, local.RemoveOperator(t.Context()))
	}
	withOperator(t)
}
