//go:build e2e

package e2e

import (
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

var runtimeScenarios = []struct {
	name string
	run  func(*testing.T)
}{
	{"spares", usesSpares},
	{"a frozen pod", replacesAFrozenPod},
	{"shrinking and growing", shrinksAndGrows},
	{"five evictions with every default", outlivesFiveEvictions},
	{"a lost coordinator", outlivesItsCoordinator},
	{"a coordinator outside its Service", stepsDownOutsideItsService},
	{"ctx.checkpoint", restoresTheLatestFlyteCheckpoint},
	{"losing rank 0", losesRankZeroAtTheWorstTimes},
	{"a bug", reportsABugAfterItsRestarts},
	{"a task that cannot start twice", retriesATaskThatCannotStartTwice},
	{"unusual tasks", leavesEveryTaskTraining},
	{"a wrong image", namesAWrongImage},
	{"verdicts", keepsTheVerdicts},
	{"notice of an eviction", savesOnAnEviction},
	{"notice of a join", savesOnAJoin},
	{"notice to every pod", savesWhenEveryPodGoes},
	{"notice with too little time", outlivesASaveThatIsCutShort},
	{"notice in the examples", savesInTheExamples},
	{"hangs", namesHangs},
	{"a dead node", replacesAWorkerOnADeadNode},
	{"a broken machine", outlivesABrokenMachine},
	{"a failed download", outlivesAFailedDownload},
	{"an error before any pod joins", failsOfAnErrorWithWhichNoPodJoins},
	{"Kueue", sharesAQuota},
}

func TestRuntime(t *testing.T) {
	for _, name := range []string{ownPods, byOperator} {
		t.Run(name, func(t *testing.T) {
			withBackend(t, name)
			for i, each := range runtimeScenarios {
				t.Run(each.name, func(t *testing.T) {
					if i > 0 {
						notInSmokeTest(t)
					}
					restartPropeller(t, cluster.Elastic, cluster.WithRuntime)
					each.run(t)
				})
			}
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
