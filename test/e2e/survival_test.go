//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-elastic/flyte-elastic/test/internal/cluster"
	"github.com/flyte-elastic/flyte-elastic/test/internal/training"
)

// longRun is more steps than a scenario gets through before it releases the run.
const longRun = 600

// resumed returns the first step after a restart that followed the given time.
func (s *scenario) resumed(after time.Time) (first training.Step) {
	s.t.Helper()
	s.await("training to resume", func() (found bool) {
		first, found = training.Resumption(s.Steps(), after)
		return found
	})
	return first
}

// leftNothingBehind checks that the store is gone, and that the job says how the task ended.
func (s *scenario) leftNothingBehind() {
	s.t.Helper()
	require.NoError(s.t, training.Await(s.t.Context(), 15*time.Second, func() bool { return s.get(s.pod("master-0"), &corev1.Pod{}) != nil }))
	if !s.on.operator {
		require.Contains(s.t, s.explain(), "PodTemplate "+s.Job(0)+": Success")
		return
	}
	conditions := s.pytorchJob().Status.Conditions
	require.Equal(s.t, kubeflowv1.JobSucceeded, conditions[len(conditions)-1].Type)
	require.False(s.t, slices.ContainsFunc(conditions, func(c kubeflowv1.JobCondition) bool { return c.Type == kubeflowv1.JobRunning }))
}

func TestLostWorkersAreReplaced(t *testing.T) {
	t.Parallel()
	forEachLauncher(t, func(t *testing.T, launcher training.Launcher) {
		if launcher == training.Torchrun {
			notInSmokeTest(t)
		}
		s := withoutRuntime.start(t, training.Task{Launcher: launcher, Min: 2, Max: 3, MaxRestarts: 5, Steps: longRun})
		s.capture("success-replaced-" + string(launcher))
		s.awaitWorld(3, time.Time{})
		rankZero := s.awaitStep(7).Pod

		at := s.evict(rankZero)
		require.Less(t, s.awaitReason(rankZero+" on node node was evicted").Received.Sub(at), 2*time.Second)
		s.awaitWorld(3, s.resumed(at).At())
		s.awaitReason("joined as a replacement")

		other := s.pod("worker-2")
		if other == rankZero {
			other = s.pod("worker-0")
		}
		at = time.Now()
		require.NoError(t, s.ForceDelete(t.Context(), other))
		s.awaitReason(other + " on node node was deleted")
		s.awaitWorld(3, s.resumed(at).At())

		s.release().succeeds(0)
		s.tookEveryStep(longRun)
		require.Equal(t, 3, s.LastStep().World)
		s.leftNothingBehind()
	})
}

const sparesWarning = "Warning: spares are not started, because without the runtime"

// hasWorkers checks the job, and the pods that the operator has made of it.
func (s *scenario) hasWorkers(count int) {
	s.t.Helper()
	require.EqualValues(s.t, count, *s.pytorchJob().Spec.PyTorchReplicaSpecs[kubeflowv1.PyTorchJobReplicaTypeWorker].Replicas)
	pods, err := s.Pods(s.t.Context())
	require.NoError(s.t, err)
	require.Len(s.t, slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return roleOf(pod.Name) == "master-0" }), count)
}

func TestSparesAreNotStartedWithoutTheRuntime(t *testing.T) {
	notInSmokeTest(t)
	t.Parallel()
	forEachLauncher(t, func(t *testing.T, launcher training.Launcher) {
		s := withoutRuntime.start(t, training.Task{Launcher: launcher, Min: 2, Max: 2, MaxRestarts: 3, Steps: longRun, Options: spares("2")})
		require.Contains(t, training.Describe(s.awaitReason(sparesWarning)), "plugins.elastic.runtime.image")
		victim := s.awaitStep(7).Pod
		s.hasWorkers(2)

		s.resumed(s.evict(victim))
		s.awaitReason("joined as a replacement")
		s.release().succeeds(0)
		s.tookEveryStep(longRun)
		require.False(t, slices.ContainsFunc(s.Steps(), func(step training.Step) bool { return step.World != 2 }))
		s.leftNothingBehind()
	})
}

// No scheduler answers to these pods, so the test places each.
func TestLateRendezvousIsWaitedFor(t *testing.T) {
	notInSmokeTest(t)
	t.Parallel()
	for _, launcher := range training.Launchers {
		for _, late := range []struct {
			layout, pod string
			delay       time.Duration
		}{{"worker-0", "worker-0", 200 * time.Second}, {"dedicated", "master-0", 300 * time.Second}} {
			t.Run(fmt.Sprint(late.layout, " ", launcher), func(t *testing.T) {
				s := withoutRuntime.mostlyWaiting().start(t, training.Task{
					Launcher: launcher, Min: 2, Max: 2, Options: map[string]string{"rendezvous": late.layout},
					Pod: func(pod *corev1.PodSpec) { pod.SchedulerName = "by-hand" },
				})
				s.place("worker-1")
				if late.pod != "worker-0" {
					s.place("worker-0")
				}
				s.hold(time.Now().Add(late.delay))
				require.Empty(t, s.Steps())
				s.place(late.pod)
				s.succeeds(0)
				s.tookEveryStep(4)
			})
		}
	}
}

func (s *scenario) place(role string) {
	s.t.Helper()
	binding := &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: s.awaitPod(s.pod(role)).Name}, Target: corev1.ObjectReference{Name: cluster.Node}}
	require.NoError(s.t, local.Clientset.CoreV1().Pods(s.Name).Bind(s.t.Context(), binding, metav1.CreateOptions{}))
}

func TestLostStoreIsASystemRetry(t *testing.T) {
	notInSmokeTest(t)
	t.Parallel()
	forEachLauncher(t, func(t *testing.T, launcher training.Launcher) {
		s := withoutRuntime.start(t, training.Task{Launcher: launcher, Min: 2, Max: 3, MaxRestarts: 3, Steps: 60})
		s.capture("store-lost-" + string(launcher))
		s.awaitStep(7)
		require.NoError(t, local.Client.Delete(t.Context(), s.awaitPod(s.pod("master-0"))))
		s.fails("RendezvousLost", system, s.pod("master-0"), "was deleted")
		s.release().succeeds(1)
		s.tookEveryStep(60)
	})
}

func TestStoreImageWithoutTorch(t *testing.T) {
	notInSmokeTest(t)
	s := withoutRuntime.start(t, training.Task{Min: 2, Max: 3, MaxRestarts: 3, Options: map[string]string{"rendezvous-image": cluster.BareImage}})
	s.capture("store-bad-image")
	s.fails("RendezvousLost", user, "flyte-elastic/rendezvous-image", cluster.BareImage)
}

func TestQuorumLost(t *testing.T) {
	notInSmokeTest(t)
	t.Parallel()
	forEachLauncher(t, func(t *testing.T, launcher training.Launcher) {
		s := withoutRuntime.startOnMachines(t, 3, training.Task{
			Launcher: launcher, Min: 2, Max: 3, MaxRestarts: 3, Steps: longRun, Options: map[string]string{"quorum-timeout": "40s"},
		})
		s.capture("quorum-lost-" + string(launcher))
		s.awaitStep(2)
		s.setMachines(1)
		at := s.evict(s.pod("worker-0"))
		s.evict(s.pod("worker-1"))
		s.awaitMatch(`1 of 2 workers running; worker-0: 0/\d+ nodes are available: 1 Insufficient example.com/machine`)

		// The timer must not start over with propeller.
		s.hold(at.Add(25 * time.Second))
		s.restartPropeller(cluster.Elastic, "")
		event := s.fails("QuorumLost", system, "1 of 2 workers running")
		require.InDelta(t, 48, event.Received.Sub(at).Seconds(), 10)
	})
}

func TestFlyteCheckpointIsNotDiscarded(t *testing.T) {
	notInSmokeTest(t)
	t.Parallel()
	for name, task := range map[string]training.Task{
		"a range":                     {Min: 2, Max: 3},
		"a spare that is not started": {Min: 2, Max: 2, Options: spares("1")},
	} {
		t.Run(name, func(t *testing.T) {
			task.Launcher, task.Function, task.MaxRestarts, task.Steps = training.Flytekit, "with_flyte_checkpoint", 3, 60
			s := withoutRuntime.start(t, task)
			reached := s.awaitStep(12)
			at := s.evict(reached.Pod)
			s.fails("Preempted", system, "was evicted", "resumes from its Flyte checkpoint")
			require.Greater(t, s.resumed(at).Step, reached.Step/5*5)
			s.release().succeeds(1)
			s.tookEveryStep(60)
		})
	}
}

func TestWorkerThatExitsZeroIsReplaced(t *testing.T) {
	notInSmokeTest(t)
	replacesAWorkerThatExitsZero(t, withoutRuntime)
}

func replacesAWorkerThatExitsZero(t *testing.T, on platform) {
	s := on.start(t, training.Task{Launcher: training.Flytekit, Min: 2, Max: 3, MaxRestarts: 3, Steps: longRun})
	s.awaitWorld(3, time.Time{})
	// As in a node's shutdown, flytekit gets SIGTERM and exits 0, and its pod stays as Succeeded.
	_, err := local.Kubectl(t.Context(), "exec", "--namespace", s.Name, s.pod("worker-1"), "--", "kill", "1")
	require.NoError(t, err)
	s.awaitWorld(3, s.awaitReason("worker-1 joined as a replacement").Received)
	s.release().succeeds(0)
	s.tookEveryStep(longRun)
}

func TestOutsideStore(t *testing.T) {
	notInSmokeTest(t)
	t.Parallel()
	forEachLauncher(t, func(t *testing.T, launcher training.Launcher) {
		s := withoutRuntime.prepare(t, nil)
		const serve = "import signal, torch.distributed as d; s = d.TCPStore('localhost', 29400, is_master=True, wait_for_workers=False); signal.pause()"
		store := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: s.Name},
			Spec: corev1.PodSpec{
				TerminationGracePeriodSeconds: new(int64(0)),
				Containers:                    []corev1.Container{{Name: "store", Image: cluster.TorchImage, Command: []string{"python", "-c", serve}}},
			},
		}
		require.NoError(t, local.Client.Create(t.Context(), store))
		defer func() { require.NoError(t, local.Client.Delete(t.Context(), store)) }()
		s.await("the store's address", func() bool {
			return local.Client.Get(t.Context(), client.ObjectKeyFromObject(store), store) == nil && store.Status.PodIP != ""
		})

		s.submit(training.Task{Launcher: launcher, Min: 2, Max: 3, MaxRestarts: 3, Steps: longRun, Options: map[string]string{"rendezvous": store.Status.PodIP + ":29400"}})
		s.awaitWorld(3, s.resumed(s.evict(s.awaitStep(3).Pod)).At())
		s.release().succeeds(0)
	})
}
