package rules_test

import (
	"encoding/json"
	"flag"
	"maps"
	"os"
	"slices"
	"testing"

	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/outcome"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
)

// TestMain gives the property tests a seed and a number of runs, which the command line can override.
func TestMain(m *testing.M) {
	if flag.Set("rapid.seed", "1") != nil || flag.Set("rapid.checks", "1000") != nil {
		os.Exit(2)
	}
	os.Exit(m.Run())
}

func everyShape(t *testing.T) map[string]*world {
	return map[string]*world{
		"worker-0": fixedPair(t), "no outputs": fixedPair(t, noOutputs), "dedicated": replacing(t), "torchrun": torchrun(t),
		"pod": newWorld(t, "elastic-1-str", noOutputs), "master": newWorld(t, "pytorch-2-workers"), "mpi": newWorld(t, "mpi"),
		"horovod": newWorld(t, "horovod", fixtures.Options("min-workers=2")),
	}
}

func (w *world) fresh(t *rapid.T) *world {
	copied := *w
	copied.t, copied.object = t, w.object.DeepCopyObject().(client.Object)
	copied.pods, copied.logs = map[string]fixtures.Pod{}, map[string]string{}
	return &copied
}

// disturb makes one change, of any kind and in any order, however unlikely.
func (w *world) disturb(t *rapid.T, now int) {
	name := rapid.SampledFrom(w.names()).Draw(t, "pod")
	pod, exists := w.pods[name]
	if !exists {
		w.create(name, now)
		return
	}
	exception := rapid.SampledFrom([]string{fixtures.Bug, fixtures.PeerGone, fixtures.StoreGone, fixtures.RunIsOver})
	changes := map[string]func(){
		"run":     func() { pod.Running(now) },
		"exit":    func() { pod.Exited(rapid.SampledFrom([]int32{0, 0, 1, 137}).Draw(t, "code"), now) },
		"oom":     func() { pod.Exited(137, now).OOMKilled() },
		"raise":   func() { w.raise(name, now, exception.Draw(t, "exception")) },
		"crash":   func() { w.crash(name, now, exception.Draw(t, "exception")) },
		"evict":   func() { w.evict(name, now) },
		"silence": func() { pod.Silent(now) },
		"block":   func() { pod.Waiting("ErrImagePull") },
		"outputs": func() { w.files.Outputs = true },
		"save":    func() { w.checkpoint = attempt.CheckpointSeen },
		"restart": func() { w.departures = nil },
	}
	if name != "pod" {
		kinds := rapid.SampledFrom([]kubeflowv1.JobConditionType{kubeflowv1.JobCreated, kubeflowv1.JobRestarting, kubeflowv1.JobSucceeded, kubeflowv1.JobFailed})
		maps.Copy(changes, map[string]func(){
			"vanish":    func() { delete(w.pods, name) },
			"recreate":  func() { w.create(name, now) },
			"condition": func() { w.condition(kinds.Draw(t, "condition"), now, "") },
			"suspend":   func() { w.suspend(now) },
			"resume":    func() { w.resume(now) },
		})
	}
	changes[rapid.SampledFrom(slices.Sorted(maps.Keys(changes))).Draw(t, "change")]()
}

// hasProof is the least that a success needs: outputs, or where none are declared, a pod that exited 0 undisturbed.
func (w *world) hasProof() bool {
	if w.files.Outputs || w.declares {
		return w.files.Outputs
	}
	pods := w.observation(0).Pods
	for _, departure := range w.departures {
		pods = append(pods, departure.Pod)
	}
	return slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
		disturbed := pod.DeletionTimestamp != nil || slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.DisruptionTarget })
		return !disturbed && slices.ContainsFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool {
			return slices.ContainsFunc([]*corev1.ContainerStateTerminated{s.State.Terminated, s.LastTerminationState.Terminated},
				func(exit *corev1.ContainerStateTerminated) bool { return exit != nil && exit.ExitCode == 0 })
		})
	})
}

func (w *world) snapshot() string {
	text, err := json.Marshal([]any{w.object, w.pods, w.departures, w.files, w.logs})
	require.NoError(w.t, err)
	return string(text)
}

func TestAnySequenceOfStates(t *testing.T) {
	for name, shape := range everyShape(t) {
		t.Run(name, rapid.MakeCheck(func(t *rapid.T) {
			w, now, furthest := shape.fresh(t), 5, queued
			if rapid.Bool().Draw(t, "training") {
				w.training()
			}
			for range 12 {
				for range rapid.IntRange(1, 3).Draw(t, "changes") {
					now += rapid.SampledFrom([]int{0, 1, 5, 100, 2000}).Draw(t, "seconds")
					w.disturb(t, now)
				}
				before := w.snapshot()
				verdict := w.at(now)
				require.Equal(t, before, w.snapshot(), "the inputs were modified")
				switch verdict.Phase {
				case success:
					require.True(t, w.hasProof(), "a success without proof")
					return
				case retryable, permanent:
					require.NotEmpty(t, verdict.Code)
					require.NotEmpty(t, verdict.Message)
					require.Contains(t, []any{user, system}, verdict.Kind)
					return
				}
				require.Contains(t, []any{waiting, queued, initializing, running}, verdict.Phase)
				require.GreaterOrEqual(t, verdict.Phase, furthest, "the phase fell back")
				furthest = verdict.Phase
				require.Empty(t, w.at(now).Lines, "a second round has news although nothing happened")
			}
		}))
	}
}

func TestEveryCodeHasOneMeaning(t *testing.T) {
	for _, meaning := range outcome.Meanings {
		require.Equal(t, meaning, outcome.MeaningOf(meaning.Code))
	}
	require.Equal(t, outcome.WorkerFailed, outcome.MeaningOf("USER:ValueError").Code)
}
