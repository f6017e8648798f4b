//go:build e2e

package e2e

import (
	"slices"
	"testing"
)

type runtimeScenario struct {
	name string
	run  func(*testing.T, platform)
}

// onBoth are the scenarios in which it matters who creates, restarts, replaces and ends the pods.
var onBoth = []runtimeScenario{
	{"spares", usesSpares},
	{"a frozen pod", replacesAFrozenPod},
	{"shrinking and growing", shrinksAndGrows},
	{"five evictions with every default", outlivesFiveEvictions},
	{"a lost coordinator", outlivesItsCoordinator},
	{"a coordinator outside its Service", stepsDownOutsideItsService},
	{"losing rank 0 in its last save", losesRankZeroInItsLastSave},
	{"a bug", reportsABugAfterItsRestarts},
	{"out of memory", runsOutOfMemory},
	{"an abort", abortsAJob},
	{"exit 0 on SIGTERM", replacesAWorkerThatExitsZero},
	{"python -I", meetsAnIsolatedPython},
	{"python -I where the command does not show it", meetsAHiddenIsolatedPython},
	{"a wrong image", namesAWrongImage},
	{"notice to every pod", savesWhenEveryPodGoes},
	{"snapshots and a kill", outlivesAKillWithNoCheckpointCode},
	{"snapshots and notices to all pods", resumesAfterNoticesToAllPods},
	{"a dead node", replacesAWorkerOnADeadNode},
	{"a broken machine", outlivesABrokenMachine},
	{"a failed download", outlivesAFailedDownload},
	{"an error before any pod joins", failsOfAnErrorWithWhichNoPodJoins},
	{"Kueue", sharesAQuota},
}

// onOne happen inside the pods, or to a single Pod, so one back end stands for both.
var onOne = []runtimeScenario{
	{"ctx.checkpoint", restoresTheLatestFlyteCheckpoint},
	{"fast registration", outlivesAnEvictionUnderFastRegistration},
	{"its own sitecustomize and PYTHONPATH", keepsItsOwnSitecustomize},
	{"a task that cannot start twice", retriesATaskThatCannotStartTwice},
	{"losing rank 0 in the first rendezvous", losesRankZeroAsItStarts},
	{"notice of an eviction", savesOnAnEviction},
	{"notice of a join", savesOnAJoin},
	{"notice with too little time", outlivesASaveThatIsCutShort},
	{"notice in the examples", savesInTheExamples},
	{"a change of size", trainsOnWithFewerWorkers},
	{"what two losses cost", tellsWhatFaultsCost},
	{"hangs", namesHangs},
	{"a single node", runsASingleNode},
	{"an abort of a single node", abortsAPod},
	{"notice to a single node", savesWhenItsOnlyPodGoes},
	{"snapshots of a single node", resumesASinglePodTwoAttemptsLater},
}

var onlyOwnPods = []runtimeScenario{
	{"a restricted namespace", trainsInARestrictedNamespace},
	{"a node that rejects pods", avoidsANodeThatRejectsThem},
	{"propeller is down", trainsWhilePropellerIsDown},
	{"a quota", waitsForAQuota},
	{"an admission rule", failsOfAnAdmissionRule},
}

func TestOwnPods(t *testing.T) {
	removeOperator(t)
	runAll(t, ownPods, slices.Concat(onBoth, onOne, onlyOwnPods))
}

func TestWithTheOperator(t *testing.T) {
	t.Parallel()
	runAll(t, withOperator, onBoth)
}

// runAll has the first scenario in the smoke test.
func runAll(t *testing.T, on platform, scenarios []runtimeScenario) {
	for i, each := range scenarios {
		t.Run(each.name, func(t *testing.T) {
			if i > 0 {
				notInSmokeTest(t)
			}
			each.run(t, on)
		})
	}
}
