package rules_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/outcome"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/rules"
)

func TestAWorkerThatCannotReachTheStoreIsReplaced(t *testing.T) {
	w := replacing(t).training()
	w.raise("worker-3", 70, fixtures.StoreGone)
	require.Empty(t, w.is(71, running, "3 of 4").Remove)
	require.Len(t, w.is(160, running).Remove, 1)
}

// reject creates a pod that the kubelet of node-b does not admit.
func (w *world) reject(name string, second int, reason string) {
	pod := w.create(name, second)
	pod.Spec.NodeName, pod.Status.Phase, pod.Status.Reason = "node-b", corev1.PodFailed, reason
	pod.Status.Message = "Pod was rejected: Allocate failed due to no healthy devices present"
}

func TestANodeThatRejectsEveryPod(t *testing.T) {
	t.Run("is avoided, while the quorum trains on", func(t *testing.T) {
		w := replacing(t).trainingWithOnePending()
		w.checkpoint = attempt.CheckpointSeen
		var lines, reasons []string
		for i := range 100 {
			w.depart("worker-3", 10+i)
			w.reject("worker-3", 10+i, "UnexpectedAdmissionError")
			verdict := w.is(10+i, running)
			require.Equal(t, i >= 2, len(verdict.Avoid) == 1)
			lines, reasons = append(lines, verdict.Lines...), append(reasons, verdict.Message)
		}
		require.Len(t, lines, 1)
		require.Contains(t, lines[0], "on node node-b was rejected")
		require.Equal(t, []string{"3 of 4 workers running; node node-b rejects the job's pods"}, slices.Compact(reasons))
		require.Zero(t, w.memory.Losses)
	})
	t.Run("ends a job that replaces no worker", func(t *testing.T) {
		for reason, code := range map[string]outcome.Code{"UnexpectedAdmissionError": outcome.NodeFault, "OutOfcpu": outcome.Preempted} {
			w := fixedPair(t).acknowledge()
			w.create("worker-0", 1).Running(2)
			w.reject("worker-1", 1, reason)
			w.pods["worker-1"].Status.Message = map[outcome.Code]string{outcome.NodeFault: w.pods["worker-1"].Status.Message}[code]
			w.fails(3, retryable, code, system, "node-b")
		}
	})
	t.Run("is bounded by quorum-timeout", func(t *testing.T) {
		w := oneOrTwo(t, "elastic-container").acknowledge()
		for second := 1; second < 1200; second += 5 {
			w.reject("worker-0", second, "UnexpectedAdmissionError")
			w.is(second, initializing)
		}
		w.fails(1201, retryable, outcome.QuorumLost, system, "node-b rejects")
	})
}

func TestAllSilentPodsAreReplaced(t *testing.T) {
	w := coordinated(t, flytekitTask).ranksRun()
	w.replace("worker-2", 20)
	w.report.AlsoSilent = report.Outage{Slots: "1-2", Since: fixtures.At(10).Time}
	require.Equal(t, []rules.Removal{{Pod: w.pods["worker-1"].Pod, Frozen: true}}, w.is(71, running).Remove)
	w.report.Alone = true
	require.Empty(t, w.is(72, running).Remove, "it may be the coordinator that is cut off")
}

func TestACoordinatorThatHearsNobodyHasOneWorkerReplaced(t *testing.T) {
	w := coordinated(t, flytekitTask).ranksRun()
	for _, name := range []string{"worker-0", "worker-1"} {
		pod := report.Pod{Name: w.pods[name].Name, UID: string(w.pods[name].UID)}
		w.report.Silent = append(w.report.Silent, report.Silence{Pod: pod, Since: fixtures.At(10).Time})
	}
	w.report.Alone = true
	require.Equal(t, []rules.Removal{{Pod: w.pods["worker-1"].Pod, Frozen: true}}, w.is(71, running).Remove)
	w.report.Alone = false
	require.Len(t, w.is(72, running).Remove, 2)
}

func TestTheOperatorGetsToReplaceASilentCoordinator(t *testing.T) {
	w := coordinated(t, flytekitTask).ranksRun()
	silent := w.pods["master-0"].Silent(10)
	require.Equal(t, []rules.Removal{{Pod: silent.Pod, Frozen: true}}, w.is(11, running).Remove)
}

func TestAKilledContainerIsNotLeftToTheKubeletsBackOff(t *testing.T) {
	w := coordinated(t, flytekitTask).ranksRun()
	killed := w.pods["worker-1"].Exited(137, 10)
	require.Empty(t, w.is(20, running).Remove)
	require.Equal(t, []rules.Removal{{Pod: killed.Pod}}, w.is(26, running).Remove)
	w.depart("worker-1", 27)
	w.create("worker-1", 28).Running(29)
	memory := w.is(30, running).Attempt.Memory
	require.EqualValues(t, 1, memory.Losses+memory.Restarts, "towards max-replacements")
}

func TestAFrozenPodIsReplacedAndNotWaitedFor(t *testing.T) {
	w := coordinated(t, torchrunTask, noOutputs).ranksRun()
	w.report.Silent = []report.Silence{{Pod: w.id("worker-1"), Since: fixtures.At(10).Time}}
	require.Empty(t, w.is(30, running).Remove)
	require.Equal(t, w.pods["worker-1"].Pod, w.is(71, running).Remove[0].Pod)
	w.runEnds(72, "worker-0", "").exits("worker-0", 73, 0, report.Returned)
	w.exits("worker-2", 73, 0, report.Returned)
	w.is(74, success)
}

func TestSilenceIsTheNodesFaultUnlessMostWorkersAreSilent(t *testing.T) {
	w := coordinated(t, torchrunTask, noOutputs).ranksRun()
	for i, faults := range []int{1, 0} {
		w.report.Silent = append(w.report.Silent, report.Silence{Pod: w.id(w.names()[i+1]), Since: fixtures.At(10).Time})
		require.Len(t, w.is(30, running).Attempt.NodeFaults(), faults)
	}
}
