//go:build e2e

package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-elastic/flyte-elastic/test/internal/cluster"
	"github.com/flyte-elastic/flyte-elastic/test/internal/training"
)

func spares(count string) map[string]string { return map[string]string{"spares": count} }

// outlivesRankZero returns the first step after a fault of the pod that holds rank 0.
func (s *scenario) outlivesRankZero(fault func(pod string) time.Time, cause string) training.Step {
	s.t.Helper()
	victim := s.LastStep().Pod
	at := fault(victim)
	step := s.resumed(at)
	s.t.Logf("the next step came after %.2f s", step.At().Sub(at).Seconds())
	s.awaitEvent("the regrouping", func(e cluster.Event) bool {
		return e.Received.After(at) && strings.Contains(training.Describe(e), "s, because "+victim+" "+cause)
	})
	return step
}

func (s *scenario) kill(pod string) time.Time {
	s.t.Helper()
	at := time.Now()
	require.NoError(s.t, local.KillContainer(s.t.Context(), s.awaitPod(pod)))
	return at
}

func usesSpares(t *testing.T, on platform) {
	t.Parallel()
	forEachLauncher(t, func(t *testing.T, launcher training.Launcher) {
		if launcher == training.Torchrun {
			notInSmokeTest(t)
		}
		on.leaveTorchrunToOwnPods(t, launcher)
		s := on.start(t, training.Task{Launcher: launcher, Min: 2, Max: 2, Steps: longRun, Options: spares("2")})
		s.awaitReason("2 of 2 workers training, and 2 spare")
		s.awaitStep(7)
		s.outlivesRankZero(s.evict, "was told to stop")
		s.outlivesRankZero(s.kill, "was lost")
		since := time.Now()
		s.awaitEvent("the new spares", func(e cluster.Event) bool {
			return e.Received.After(since) && strings.Contains(training.Describe(e), "and 2 spare")
		})
		require.Len(t, s.Starts(), 6, "each fault restarts the ranks once, and a new spare does not")

		s.release().succeeds(0)
		s.tookEveryStep(longRun)
		t.Logf("the success came %.1f s after the last step", s.Events()[len(s.Events())-1].Received.Sub(s.LastStep().At()).Seconds())
		s.leftNothingBehind()
		pods, err := s.Pods(t.Context())
		require.NoError(t, err)
		pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return pod.Name != s.pod(roleOf(pod.Name)) }) // a lost one may be kept for its log
		require.Len(t, pods, 4)
		for _, pod := range pods {
			require.Equal(t, corev1.PodSucceeded, pod.Status.Phase, pod.Name)
		}
	})
}

func replacesAFrozenPod(t *testing.T, on platform) {
	s := on.start(t, training.Task{Launcher: training.Flytekit, Min: 2, Max: 2, Steps: longRun, Options: spares("1")})
	s.awaitReason("and 1 spare")
	frozen := s.awaitPod(s.awaitStep(7).Pod)
	s.outlivesRankZero(func(string) time.Time {
		require.NoError(t, local.FreezeContainer(t.Context(), frozen))
		return time.Now()
	}, "stopped answering")
	s.awaitReason(frozen.Name + " on node node was deleted")
	require.NoError(t, local.ThawContainer(t.Context(), frozen))
	s.release().succeeds(0)
	s.tookEveryStep(longRun)
	require.Len(t, s.Starts(), 4)
}

func shrinksAndGrows(t *testing.T, on platform) {
	s := on.startOnMachines(t, 3, training.Task{Launcher: training.Flytekit, Min: 2, Max: 3, Steps: longRun})
	require.Equal(t, 3, s.awaitStep(7).World)
	s.setMachines(2)
	require.Equal(t, 2, s.outlivesRankZero(s.evict, "was told to stop").World)
	s.awaitReason("Insufficient example.com/machine")
	s.setMachines(3)
	s.awaitReason("Training resumed with a world size of 3")
	s.release().succeeds(0)
	s.tookEveryStep(longRun)
}

func outlivesFiveEvictions(t *testing.T, on platform) {
	s := on.start(t, training.Task{Launcher: training.Flytekit, Min: 2, Max: 2, Steps: longRun})
	s.awaitStep(2)
	for range 5 {
		s.outlivesRankZero(s.evict, "was told to stop")
	}
	s.release().succeeds(0)
	s.tookEveryStep(longRun)
}

func outlivesItsCoordinator(t *testing.T, on platform) {
	// No scheduler answers to these pods, so the test says when the coordinator comes back.
	s := on.start(t, training.Task{
		Launcher: training.Flytekit, Min: 2, Max: 2, Steps: longRun, Options: spares("1"), Pod: func(pod *corev1.PodSpec) { pod.SchedulerName = "by-hand" },
	})
	for _, role := range []string{"master-0", "worker-0", "worker-1", "worker-2"} {
		s.place(role)
	}
	s.awaitReason("and 1 spare")
	deleteCoordinator := func() {
		require.NoError(t, local.Client.Delete(t.Context(), s.awaitPod(s.pod("master-0"))))
		s.awaitUnplaced("master-0")
	}
	deleteCoordinator()
	s.awaitStep(s.LastStep().Step + 24) // longer than a worker waits for an answer
	s.place("master-0")
	s.await("the successor to know the run", func() bool { return strings.Contains(s.logsSoFar(s.pod("master-0")), `"workers":2,"standby":1`) })
	require.Len(t, s.Starts(), 2, "no step is missed")

	evicted := s.LastStep().Pod
	s.outlivesRankZero(s.evict, "was told to stop")
	s.awaitUnplaced(roleOf(evicted))
	s.place(roleOf(evicted))
	s.await("the new spare", func() bool { return strings.Contains(lastLine(s.logsSoFar(s.pod("master-0"))), `"standby":1`) })

	deleteCoordinator()
	evicted = s.LastStep().Pod
	at := s.evict(evicted)
	s.awaitUnplaced(roleOf(evicted))
	s.place("master-0")
	s.resumed(at)
	s.release().succeeds(0)
	s.tookEveryStep(longRun)
}

func (s *scenario) awaitUnplaced(role string) {
	s.t.Helper()
	s.await("the replacement of "+role, func() bool {
		pod := &corev1.Pod{}
		return s.get(s.pod(role), pod) == nil && pod.Spec.NodeName == ""
	})
}

// logsSoFar is empty until the container has started.
func (s *scenario) logsSoFar(pod string) string {
	text, _ := local.Clientset.CoreV1().Pods(s.Name).GetLogs(pod, &corev1.PodLogOptions{Container: "pytorch"}).DoRaw(s.t.Context())
	return strings.TrimSpace(string(text))
}

func lastLine(text string) string { return text[strings.LastIndex(text, "\n")+1:] }

func restoresTheLatestFlyteCheckpoint(t *testing.T, on platform) {
	t.Parallel()
	for _, function := range []string{"with_flyte_checkpoint", "forked_with_flyte_checkpoint"} {
		t.Run(function, func(t *testing.T) {
			s := on.start(t, training.Task{Launcher: training.Flytekit, Function: function, Min: 2, Max: 2, Steps: 60, Options: spares("1")})
			s.awaitReason("and 1 spare")
			reached := s.awaitStep(12)
			require.Greater(t, s.outlivesRankZero(s.evict, "was told to stop").Step, reached.Step/5*5)
			s.release().succeeds(0)
			s.tookEveryStep(60)
		})
	}
}

func losesRankZeroInItsLastSave(t *testing.T, on platform) {
	t.Parallel()
	forEachLauncher(t, func(t *testing.T, launcher training.Launcher) {
		on.leaveTorchrunToOwnPods(t, launcher)
		s := on.start(t, training.Task{Launcher: launcher, Function: "without_output", Min: 2, Max: 3, Fault: "slow-save"})
		s.await("the last save", func() bool { return len(s.LastSave().Returned) == 2 && len(s.LastSave().Saving) == 1 })
		s.evict(s.LastSave().Saving[0].Pod)
		s.succeeds(0)
		// The replacement may join during the last step, and then the task runs and saves once more.
		saved, starts := s.LastSave().Saved, s.Starts()
		require.NotEmpty(t, saved)
		require.True(t, saved[len(saved)-1].At().After(starts[len(starts)-1].At()), "the ranks that succeeded did not save")
	})
}

// losesRankZeroAsItStarts loses it again in the recovery from that.
func losesRankZeroAsItStarts(t *testing.T, on platform) {
	s := on.start(t, training.Task{Launcher: training.Flytekit, Min: 2, Max: 2, Steps: 20, Fault: "slow-start", Options: spares("1")})
	rankZeroOf := func(generation int) string {
		var starts []training.Step
		s.await("rank 0 to start", func() bool {
			starts = slices.DeleteFunc(s.Starts(), func(start training.Step) bool { return start.Rank != 0 })
			return len(starts) > generation
		})
		return starts[generation].Pod
	}
	s.evict(rankZeroOf(0))
	s.evict(rankZeroOf(1))
	rankZeroOf(2)
	require.Empty(t, s.Steps())
	s.release().succeeds(0)
	s.tookEveryStep(20)
}

func reportsABugAfterItsRestarts(t *testing.T, on platform) {
	t.Parallel()
	forEachLauncher(t, func(t *testing.T, launcher training.Launcher) {
		s := on.start(t, training.Task{Launcher: launcher, Min: 2, Max: 2, MaxRestarts: 2, Steps: longRun, Fault: "late-bug@rank-1", Options: spares("1")})
		s.awaitReason("and 1 spare")
		s.awaitStep(2)
		s.outlivesRankZero(s.evict, "was told to stop") // which spends nothing, and explains nothing
		began := time.Now()
		event := s.release().fails(raisedCode[launcher], user, "ValueError: the batch has no labels")
		t.Logf("the failure came %.1f s after the first of three errors", event.Received.Sub(began).Seconds())
		require.Contains(t, event.GetError().GetMessage(), "in strike")
		require.Len(t, s.Starts(), 2*(2+2))
		require.Equal(t, 1, s.ends().Attempts)
	})
}

func retriesATaskThatCannotStartTwice(t *testing.T, on platform) {
	s := on.start(t, training.Task{Launcher: training.Flytekit, Min: 1, Max: 2, Steps: 40, Fault: "leftover"})
	s.evict(s.awaitStep(2).Pod)
	require.Contains(t, s.fails("Preempted", system, "was evicted", "fresh ones").GetError().GetMessage(), "FileExistsError")
	s.release().succeeds(1)
}

func meetsAnIsolatedPython(t *testing.T, on platform) {
	command := strings.Fields("python -I -m torch.distributed.run /code/examples/train.py --steps=20 --checkpoint=/tmp/model")
	s := on.start(t, training.Task{Min: 2, Max: 2, Command: command})
	if !on.operator {
		s.fails("OperatorMissing", system, "Install", "the task runs without the runtime")
		return
	}
	s.awaitReason("Warning: the task runs without the runtime")
	s.succeeds(0)
}

func meetsAHiddenIsolatedPython(t *testing.T, on platform) {
	command := []string{"sh", "-c", "python $(echo -I) -m torch.distributed.run /code/tasks/scenario.py"}
	s := on.start(t, training.Task{Min: 2, Max: 2, Steps: 20, Command: command})
	s.awaitReason("The task trains without the runtime")
	s.evict(s.awaitStep(7).Pod)
	s.fails("Preempted", system, "was evicted")
	s.release().succeeds(1)
	s.tookEveryStep(20)
}

func keepsItsOwnSitecustomize(t *testing.T, on platform) {
	s := on.start(t, training.Task{Launcher: training.Flytekit, Min: 2, Max: 2, Steps: longRun, Pod: func(pod *corev1.PodSpec) {
		pod.Containers[0].Env = append(pod.Containers[0].Env, corev1.EnvVar{Name: "PYTHONPATH", Value: "/code/tasks/customized:/code/examples:/code/tasks"})
	}})
	s.awaitReason("2 of 2 workers training")
	s.release().succeeds(0)
	require.Equal(t, "customized", s.Starts()[0].Mark)
}

func runsASingleNode(t *testing.T, on platform) {
	t.Parallel()
	forEachLauncher(t, func(t *testing.T, launcher training.Launcher) {
		s := on.start(t, training.Task{Launcher: launcher, Min: 1, Max: 1})
		s.succeeds(0)
		require.Contains(t, s.awaitPod(s.Job(0)).Status.ContainerStatuses[0].State.Terminated.Message, `"exit":"returned"`)
	})
}

func trainsInARestrictedNamespace(t *testing.T, on platform) {
	s := on.prepare(t, restricted).submit(training.Task{Launcher: training.Flytekit, Min: 2, Max: 2, Steps: longRun, Pod: func(pod *corev1.PodSpec) {
		harden(pod)
		pod.Containers[0].SecurityContext.RunAsUser = new(int64(4242))
	}})
	s.awaitReason("2 of 2 workers training")
	s.release().succeeds(0)
}

func namesAWrongImage(t *testing.T, on platform) {
	t.Parallel()
	for code, image := range map[string]string{"ImagePullFailed": "localhost/missing:1", "ContainerStartFailed": cluster.BareImage} {
		t.Run(code, func(t *testing.T) {
			on.withRuntimeImage(image).start(t, training.Task{Min: 2, Max: 2}).fails(code, system, "plugins.elastic.runtime.image", image)
		})
	}
}

// stepsDownOutsideItsService takes the coordinator out of DNS, as the control plane does when its kubelet hangs.
func stepsDownOutsideItsService(t *testing.T, on platform) {
	s := on.mostlyWaiting().start(t, training.Task{Launcher: training.Torchrun, Min: 2, Max: 2, Steps: longRun})
	s.awaitStep(120) // it first asks DNS after 45 s
	coordinator := s.awaitPod(s.pod("master-0"))
	service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: coordinator.Namespace, Name: coordinator.Name}}
	selectOnly := func(label string) {
		patch := client.RawPatch(types.MergePatchType, []byte(`{"spec":{"selector":{"absent":`+label+`}}}`))
		require.NoError(t, local.Client.Patch(t.Context(), service, patch))
	}
	restarts := func() int32 { return s.awaitPod(coordinator.Name).Status.ContainerStatuses[0].RestartCount }
	require.Zero(t, restarts())
	selectOnly(`"true"`)
	s.await("the coordinator to end", func() bool { return restarts() == 1 })
	selectOnly("null")
	s.release().succeeds(0)
	require.Len(t, s.Starts(), 2, "the ranks train on")
}
