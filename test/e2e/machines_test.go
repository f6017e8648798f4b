//go:build e2e

package e2e

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/flyte-elastic/flyte-elastic/test/internal/training"
)

// outlivesABrokenMachine has only one node, so the replacement stays pending while the spare trains.
func outlivesABrokenMachine(t *testing.T, on platform) {
	t.Parallel()
	for fault, launcher := range map[string]training.Launcher{"ecc": training.Torchrun, "ecc-abort": training.Flytekit} {
		t.Run(fault, func(t *testing.T) {
			s := on.start(t, training.Task{Launcher: launcher, Min: 2, Max: 2, Steps: longRun, Fault: "asked-" + fault + "@rank-0", Options: spares("1")})
			s.awaitReason("and 1 spare")
			broken := s.awaitStep(2).Pod
			node := s.awaitPod(broken).Spec.NodeName
			require.NoError(t, os.WriteFile(s.File("asked"), nil, 0o644))
			require.Contains(t, training.Describe(s.awaitReason(broken+" on node "+node+" met a fault of its machine")), "uncorrectable ECC error")
			s.awaitReason("because " + broken + " met a fault of its machine")
			s.awaitPodThat("waits for another node", func(pod corev1.Pod) bool { return unschedulable(pod) && rulesOut(pod.Spec, node) })
			s.release().succeeds(0)
			s.tookEveryStep(longRun)
		})
	}
}

// outlivesAFailedDownload has no spare, so the worker that failed has to come back.
func outlivesAFailedDownload(t *testing.T, on platform) {
	const refuseOnce = `case $E2E_POD in *-worker-1) mkdir $E2E_RUN/refused && export FLYTE_AWS_ENDPOINT=http://127.0.0.1:9;; esac; exec "$@"`
	command := slices.Concat([]string{"sh", "-c", refuseOnce, "sh"}, unpacking(t), training.PyflyteExecute("scenario_tasks", "with_output"))
	s := on.start(t, training.Task{Launcher: training.Flytekit, Min: 2, Max: 2, Command: command})
	told := training.Describe(s.awaitReason("failed before it had joined the others: the task's code could not be downloaded"))
	require.False(t, strings.ContainsAny(told, "│─"), told)
	s.succeeds(0)
}

func failsOfAnErrorWithWhichNoPodJoins(t *testing.T, on platform) {
	s := on.start(t, training.Task{Launcher: training.Flytekit, Min: 2, Max: 2, Options: spares("1"), Command: training.PyflyteExecute("no_such_module", "fit")})
	s.fails(raisedCode[training.Flytekit], user, "No module named 'no_such_module'")
	require.Equal(t, 1, s.ends().Attempts)
}
