//go:build e2e

package e2e

import (
	"testing"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyte-elastic/flyte-elastic/test/internal/cluster"
	"github.com/flyte-elastic/flyte-elastic/test/internal/training"
)

const (
	user   = core.ExecutionError_USER
	system = core.ExecutionError_SYSTEM
)

// raisedCode is the code of an exception that the task's own code raised.
var raisedCode = map[training.Launcher]string{training.Flytekit: "USER:RuntimeError", training.Torchrun: "WorkerFailed"}

func TestEvictionIsNeverSuccessAndCostsNoUserRetry(t *testing.T) {
	notInSmokeTest(t)
	t.Parallel()
	for name, task := range map[string]training.Task{
		"onfailure-no-outputs": {Launcher: training.Flytekit, Min: 2, Max: 2, OnFailure: true, Function: "without_output"},
		"onfailure":            {Launcher: training.Flytekit, Min: 2, Max: 2, OnFailure: true},
		"flytekit":             {Launcher: training.Flytekit, Min: 2, Max: 2},
		"torchrun":             {Launcher: training.Torchrun, Min: 2, Max: 2},
		"pod":                  {Launcher: training.Flytekit, Min: 1, Max: 1, Function: "without_output"},
	} {
		t.Run(name, func(t *testing.T) {
			task.Steps = 60
			s := withoutRuntime.start(t, task)
			s.capture("evicted-" + name)
			s.awaitStep(7)
			victim := s.pod("worker-1")
			if task.Max == 1 {
				victim = s.Job(0)
			}
			at := s.evict(victim)
			event := s.fails("Preempted", system, victim, "on node node", "was evicted")
			require.Less(t, event.Received.Sub(at), 2*time.Second)
			s.release().succeeds(1)
			s.tookEveryStep(60)
		})
	}
}

func TestEvictedLastSaveIsRedone(t *testing.T) {
	notInSmokeTest(t)
	t.Parallel()
	for name, task := range map[string]training.Task{
		"no-outputs": {Launcher: training.Flytekit, Min: 2, Max: 3, Function: "without_output"},
		"torchrun":   {Launcher: training.Torchrun, Min: 2, Max: 3},
		"flytekit":   {Launcher: training.Flytekit, Min: 1, Max: 2},
	} {
		t.Run(name, func(t *testing.T) {
			task.MaxRestarts, task.Steps, task.Fault = 3, longRun, "slow-save"
			s := withoutRuntime.start(t, task)
			s.awaitWorld(task.Max, time.Time{})
			s.release().await("only rank 0 to be left", func() bool {
				save := s.LastSave()
				return len(save.Saving) == 1 && len(save.Returned) == task.Max-1
			})
			// An agent looks at its ranks every 5 s, and nothing shows when it has entered the exit barrier.
			s.hold(time.Now().Add(7 * time.Second))

			rankZero := s.LastSave().Saving[0].Pod
			at := s.evict(rankZero)
			event := s.fails("Preempted", system, rankZero, "rank 0")
			require.Less(t, event.Received.Sub(at), 30*time.Second)
			s.succeeds(1)
			require.NotEmpty(t, s.LastSave().Saved)
		})
	}
}

func TestDeadlockIsTheUsers(t *testing.T) {
	notInSmokeTest(t)
	t.Parallel()
	hanging := func(launcher training.Launcher, fault string) training.Task {
		return training.Task{Launcher: launcher, Min: 1, Max: 2, MaxRestarts: 1, Steps: longRun, Fault: fault}
	}

	t.Run("from the start", func(t *testing.T) {
		t.Parallel()
		forEachLauncher(t, func(t *testing.T, launcher training.Launcher) {
			s := withoutRuntime.start(t, hanging(launcher, "hang@rank-1"))
			s.capture("deadlock-" + string(launcher))
			s.failsWithTimeout(launcher, s.awaitPod(s.awaitWorld(2, time.Time{}).Pod))
		})
	})

	t.Run("after an eviction that was outlived", func(t *testing.T) {
		t.Parallel()
		forEachLauncher(t, func(t *testing.T, launcher training.Launcher) {
			s := withoutRuntime.start(t, hanging(launcher, "late-hang@rank-1"))
			s.capture("deadlock-after-eviction-" + string(launcher))
			s.awaitWorld(2, time.Time{})
			regrown := s.awaitWorld(2, s.resumed(s.evict(s.pod("worker-1"))).At())
			rankZero := s.awaitPod(s.awaitStep(regrown.Step + 40).Pod)
			s.release().failsWithTimeout(launcher, rankZero)
		})
	})
}

// failsWithTimeout checks that the task ends with the timeout of a pod's collective, and that the pod stays.
func (s *scenario) failsWithTimeout(launcher training.Launcher, waiter *corev1.Pod) {
	s.t.Helper()
	// The message has the traceback even where restarts in place have overwritten the log, as they do under torchrun.
	require.Contains(s.t, s.fails(raisedCode[launcher], user, "imed out").GetError().GetMessage(), `train.py", line`)
	require.Equal(s.t, 1, s.ends().Attempts)
	kept := &corev1.Pod{}
	require.NoError(s.t, s.get(waiter.Name, kept))
	require.Equal(s.t, waiter.UID, kept.UID, "the pod with the traceback was replaced")
	require.Nil(s.t, kept.DeletionTimestamp)
}

func TestECCErrorIsTheNodes(t *testing.T) {
	notInSmokeTest(t)
	t.Parallel()
	forEachLauncher(t, func(t *testing.T, launcher training.Launcher) {
		s := withoutRuntime.start(t, training.Task{Launcher: launcher, Min: 2, Max: 2, Fault: "ecc@worker-1"})
		s.capture("ecc-" + string(launcher))
		s.fails("NodeFault", system, "on node node", "ECC")
	})
}

func TestSurplusWorkerIsNotStarted(t *testing.T) {
	notInSmokeTest(t)
	s := withoutRuntime.start(t, training.Task{Launcher: training.Flytekit, Min: 2, Max: 2, Workers: 3, Steps: 20})
	s.awaitReason(sparesWarning)
	s.awaitStep(1)
	s.hasWorkers(2)
	s.succeeds(0)
	s.tookEveryStep(20)
}

func TestOutOfMemory(t *testing.T) {
	notInSmokeTest(t)
	runsOutOfMemory(t, withoutRuntime)
}

func runsOutOfMemory(t *testing.T, on platform) {
	t.Parallel()
	forEachLauncher(t, func(t *testing.T, launcher training.Launcher) {
		s := on.start(t, training.Task{Launcher: launcher, Min: 2, Max: 2, Fault: "memory@worker-1"})
		if on.config != cluster.WithRuntime {
			s.capture("oom-" + string(launcher))
		}
		s.fails("OOMKilled", user, s.pod("worker-1"), "1500Mi")
	})
}

func TestBugIsReportedWithItsTraceback(t *testing.T) {
	t.Parallel()
	for name, task := range map[string]training.Task{
		"flytekit":            {Launcher: training.Flytekit, Min: 2, Max: 2},
		"torchrun":            {Launcher: training.Torchrun, Min: 2, Max: 2},
		"flytekit-replica":    {Launcher: training.Flytekit, Min: 2, Max: 3, MaxRestarts: 1},
		"torchrun-replica":    {Launcher: training.Torchrun, Min: 2, Max: 3, MaxRestarts: 1},
		"master-plus-workers": {Launcher: training.Flytekit, Workers: 2},
	} {
		t.Run(name, func(t *testing.T) {
			if name != "flytekit" {
				notInSmokeTest(t)
			}
			task.Fault = "bug@worker-1"
			s := withoutRuntime.start(t, task)
			s.capture("bug-" + name)
			event := s.fails(raisedCode[task.Launcher], user, s.pod("worker-1"), "on node node", "ValueError: the batch has no labels")
			require.Contains(t, event.GetError().GetMessage(), `scenario.py", line`)
			require.Equal(t, 1, s.ends().Attempts)
			require.NotEmpty(t, s.logs(s.pod("worker-1")))
		})
	}
}

func TestMissingImage(t *testing.T) {
	notInSmokeTest(t)
	// A registry on the sandbox's own loopback, where nothing listens.
	const image = "localhost/missing:1"
	s := withoutRuntime.start(t, training.Task{Min: 2, Max: 2, Pod: func(pod *corev1.PodSpec) { pod.Containers[0].Image = image }})
	s.capture("missing-image")
	s.fails("ImagePullFailed", user, s.pod("worker-"), image)
}

func TestUnschedulablePods(t *testing.T) {
	notInSmokeTest(t)
	s := withoutRuntime.with("plugins: {k8s: {pod-pending-timeout: 15s}}").start(t, training.Task{Min: 2, Max: 2, Pod: func(pod *corev1.PodSpec) {
		pod.Containers[0].Resources.Requests[corev1.ResourceCPU] = resource.MustParse("10000")
	}})
	s.capture("unschedulable")
	require.Equal(t, core.TaskExecution_QUEUED, s.awaitMatch(`worker-1: 0/\d+ nodes are available: 1 Insufficient cpu`).GetPhase())
	s.fails("PodPendingTimeout", user, "Insufficient cpu")
}

func TestQuotaIsWaitedFor(t *testing.T) {
	notInSmokeTest(t)
	s := withoutRuntime.prepare(t, nil)
	quota := &corev1.ResourceQuota{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.Name, Name: "team"},
		Spec:       corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("0")}},
	}
	require.NoError(t, local.Client.Create(t.Context(), quota))
	s.await("the quota to be counted", func() bool { return s.get("team", quota) == nil && len(quota.Status.Hard) > 0 })
	s.submit(training.Task{Launcher: training.Torchrun, Min: 2, Max: 2})
	require.Equal(t, core.TaskExecution_WAITING_FOR_RESOURCES, s.awaitReason("exceeded quota: team").GetPhase())
	require.NoError(t, local.Client.Delete(t.Context(), quota))
	s.succeeds(0)
}

func TestAdmissionRuleIsQuoted(t *testing.T) {
	notInSmokeTest(t)
	s := withoutRuntime.prepare(t, restricted).submit(training.Task{Min: 2, Max: 2})
	s.capture("refused")
	s.fails("PodRefused", user, `violates PodSecurity "restricted`)
}

func TestDeadline(t *testing.T) {
	notInSmokeTest(t)
	s := withoutRuntime.start(t, training.Task{Command: []string{"sleep", "600"}, Custom: map[string]any{
		"workerReplicas": map[string]any{"replicas": 1}, "runPolicy": map[string]any{"activeDeadlineSeconds": 15},
	}})
	s.capture("deadline")
	s.fails("DeadlineExceeded", user, "15s")
}

func TestOperatorThatIsDown(t *testing.T) {
	notInSmokeTest(t)
	restartOperator(t)
	local.KillOperator()
	impatient := withoutRuntime.with("plugins: {kf-operator: {timeout: 5s}}")

	t.Run("its webhook refuses a PyTorchJob", func(t *testing.T) {
		impatient.start(t, training.Task{Min: 2, Max: 2}).fails("OperatorUnresponsive", system, "webhook")
	})
	t.Run("an MPIJob gets no status", func(t *testing.T) {
		impatient.start(t, training.Task{Type: "mpi", Workers: 1}).fails("OperatorUnresponsive", system, "has not acted")
	})
}
