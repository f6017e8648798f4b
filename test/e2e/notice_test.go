//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/flyte-elastic/flyte-elastic/test/internal/cluster"
	"github.com/flyte-elastic/flyte-elastic/test/internal/training"
	"github.com/flyte-elastic/flyte-elastic/test/workflows"
)

const savingSteps = 400

func savingTask(kind string, minWorkers, maxWorkers int) training.Task {
	return training.Saving(kind, minWorkers, maxWorkers, savingSteps)
}

func (s *scenario) stepNumbers() (numbers []int) {
	for _, step := range s.Steps() {
		numbers = append(numbers, step.Step)
	}
	return numbers
}

func (s *scenario) redidNoStep() {
	s.t.Helper()
	var want []int
	for step := range savingSteps {
		want = append(want, step+1)
	}
	require.Equal(s.t, want, s.stepNumbers())
}

func (s *scenario) lastEvent() string { return training.Describe(s.Events()[len(s.Events())-1]) }

func savesOnAnEviction(t *testing.T, on platform) {
	task := savingTask("loop", 2, 2)
	undisturbed := on.start(t, task).release()
	undisturbed.succeeds(0)

	task.Options = spares("1")
	s := undisturbed.another(nil).submit(task)
	s.awaitReason("and 1 spare")
	require.EqualValues(t, 120, *s.awaitPod(s.awaitStep(7).Pod).Spec.TerminationGracePeriodSeconds)
	s.outlivesRankZero(s.evict, "was told to stop. The ranks saved first")
	s.awaitStep(55)
	s.outlivesRankZero(s.evict, "was told to stop. The ranks saved first")
	s.release().succeeds(0)
	s.redidNoStep()
	require.Equal(t, undisturbed.Weights()[0].Mark, s.Weights()[0].Mark)
	require.Regexp(t, `In all: .* training, .* paused, .* starting. 2 restarts, 2 with a save first: worker-\d was told to stop \(saved\); `, s.lastEvent())
	require.Regexp(t, `(?m)^2 .* worker-\d was told to stop +yes`, s.explain())
	page := s.explain("-o", "html")
	require.Equal(t, 3, strings.Count(page, "<b>worker-"))
	require.NoError(t, os.WriteFile(filepath.Join(t.ArtifactDir(), "story.html"), []byte(page), 0o600))
}

func savesOnAJoin(t *testing.T, on platform) {
	s := on.startOnMachines(t, 2, savingTask("loop", 2, 3))
	require.Equal(t, 2, s.awaitStep(3).World)
	s.setMachines(3)
	s.awaitReason("joined. The ranks saved first")
	s.await("a step in a world of 3", func() bool { return s.LastStep().World == 3 })
	s.release().succeeds(0)
	s.redidNoStep()
	require.Contains(t, s.lastEvent(), "1 restart, 1 with a save first")
}

func savesWhenEveryPodGoes(t *testing.T, on platform) {
	s := on.start(t, savingTask("loop", 2, 2))
	s.awaitStep(7)
	for _, role := range []string{"master-0", "worker-0", "worker-1"} {
		s.evict(s.pod(role))
	}
	s.awaitStep(20)
	s.release().succeeds(0)
	s.redidNoStep()
	require.NotContains(t, s.lastEvent(), "0 with a save first")
}

func savesWhenItsOnlyPodGoes(t *testing.T, on platform) {
	s := on.start(t, savingTask("loop", 1, 1))
	s.awaitStep(7)
	s.evict(s.Job(0))
	s.fails("Preempted", system, "was evicted")
	s.release().succeeds(1)
	s.redidNoStep()
}

func outlivesASaveThatIsCutShort(t *testing.T, on platform) {
	t.Parallel()
	for name, c := range map[string]struct {
		kind    string
		victims []string
	}{
		"by the grace period":  {"trainer", []string{"worker-0"}},
		"by a second eviction": {"lightning", []string{"worker-1", "worker-0"}},
	} {
		t.Run(name, func(t *testing.T) {
			task := savingTask(c.kind, 2, 2)
			task.Fault, task.Pod, task.Options = "slow-save", nil, map[string]string{"keep-state": "checkpoint"}
			s := on.start(t, task)
			s.awaitStep(53)
			for _, victim := range c.victims {
				s.evict(s.pod(victim))
				s.await("the save", func() bool { return len(s.LastSave().Saving) > 0 })
			}
			taken := len(s.Steps())
			s.release().succeeds(0)
			require.Equal(t, 51, s.stepNumbers()[taken])
			require.Contains(t, s.lastEvent(), "0 with a save first")
		})
	}
}

func savesInTheExamples(t *testing.T, on platform) {
	t.Parallel()
	for module, place := range map[string]string{"lightning_task": cluster.RawBucket + "/models/", "trainer_task": "/data/runs/"} {
		t.Run(module, func(t *testing.T) {
			e := example{on.prepare(t, nil)}
			task := flytekitExample(training.PyflyteExecute(module, "fit"))
			task.Max, task.MaxRestarts = 2, 0
			task.Pod = func(pod *corev1.PodSpec) { // stock's peak, and less than a second copy of the imports
				pod.Containers[0].Resources.Limits[corev1.ResourceMemory] = resource.MustParse("1000Mi")
			}
			inputs := map[string]any{"steps": 2000, "checkpoint": place + e.Name}
			require.NoError(t, e.Submit(t.Context(), task, workflows.Execution{Inputs: inputs}))
			e.await("a checkpoint", e.hasFrameworkCheckpoint)
			e.evict(e.pod("worker-0"))
			e.succeeds(0)
			require.False(t, e.hasStartedOver(), "it has resumed from its checkpoint")
			require.True(t, slices.ContainsFunc(e.Events(), func(event cluster.Event) bool {
				return strings.Contains(training.Describe(event), "The ranks saved first")
			}))
		})
	}
}
