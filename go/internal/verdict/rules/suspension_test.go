package rules_test

import (
	"testing"

	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
)

func TestPodsThatAreRefusedAfterAResumeEndTheTask(t *testing.T) {
	w := fixedPair(t).training()
	w.suspend(10)
	w.at(11)
	clear(w.pods)
	w.resume(100)
	for _, second := range []int{110, 2000, 30 * 86400} {
		w.refuse(second-1, `pods "x" is forbidden: violates PodSecurity "restricted:latest"`)
		if w.at(second).Phase.IsTerminal() {
			return
		}
	}
	t.Errorf("never ends: %s", w.at(30*86400+1).Message)
}

func TestSuspension(t *testing.T) {
	t.Run("before the start has no deadline", func(t *testing.T) {
		w := fixedPair(t)
		w.suspend(0)
		w.is(3600, queued, "Suspended")
		w.resume(3600)
		w.is(3601, queued)
	})
	t.Run("while running is no fault", func(t *testing.T) {
		w := fixedPair(t).training()
		w.suspend(10)
		w.raise("worker-0", 11, fixtures.PeerGone)
		w.is(12, running, "Suspended")
		w.resume(7200)
		w.create("worker-0", 7200).Running(7201)
		w.create("worker-1", 7200).Running(7201)
		require.Zero(t, w.is(7202, running, "2 of 2").Attempt.Memory.Losses)
		w.files.Outputs = true
		w.finish(7300, "worker-0", "worker-1")
		w.is(7301, success)
	})
	for _, ending := range []kubeflowv1.JobConditionType{kubeflowv1.JobFailed, kubeflowv1.JobSucceeded} {
		t.Run("resumed before the old pods have gone, and so marked "+string(ending), func(t *testing.T) {
			w := fixedPair(t, noOutputs).training()
			w.suspend(10)
			w.resume(12)
			w.finish(13, "worker-0", "worker-1")
			w.condition(ending, 13, "")
			require.False(t, w.is(14, running, "Resuming").Reopen)
			clear(w.pods)
			require.True(t, w.is(15, running, "Resuming").Reopen)
		})
	}
}
