//go:build e2e

package e2e

import (
	"testing"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flytepropeller/pkg/apis/flyteworkflow/v1alpha1"
	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-elastic/flyte-elastic/test/internal/cluster"
	"github.com/flyte-elastic/flyte-elastic/test/internal/training"
)

func TestElasticMultiNode(t *testing.T) {
	t.Parallel()
	forEachLauncher(t, func(t *testing.T, launcher training.Launcher) {
		s := withoutRuntime.start(t, training.Task{Launcher: launcher, Min: 2, Max: 2})
		s.capture("success-" + string(launcher))
		s.succeeds(0)
		s.tookEveryStep(4)
		require.Equal(t, 2, s.LastStep().World)

		events := s.Events()
		var links []string
		for _, link := range events[len(events)-1].GetLogs() {
			links = append(links, link.GetName())
		}
		require.Equal(t, []string{"Kubernetes Logs (worker-0)", "Kubernetes Logs (worker-1)", "Story of the run"}, links)
	})
}

func TestMasterPlusWorkers(t *testing.T) {
	notInSmokeTest(t)
	t.Parallel()
	forEachLauncher(t, func(t *testing.T, launcher training.Launcher) {
		s := withOperator.start(t, training.Task{Launcher: launcher, Workers: 2})
		s.succeeds(0)
		s.tookEveryStep(4)
		require.Equal(t, 3, s.LastStep().World)
	})
}

func TestAbort(t *testing.T) {
	notInSmokeTest(t)
	t.Parallel()
	t.Run("job", func(t *testing.T) { abortsAJob(t, withoutRuntime) })
	t.Run("pod", func(t *testing.T) { abortsAPod(t, withoutRuntime) })
}

func abortsAJob(t *testing.T, on platform) {
	aborts(t, on, 2, map[bool]client.Object{true: &kubeflowv1.PyTorchJob{}, false: &corev1.PodTemplate{}}[on.operator])
}

func abortsAPod(t *testing.T, on platform) { aborts(t, on, 1, &corev1.Pod{}) }

func aborts(t *testing.T, on platform, nodes int, job client.Object) {
	s := on.start(t, training.Task{Launcher: training.Torchrun, Min: nodes, Max: nodes, Steps: 1000})
	s.awaitStep(1)
	require.NoError(t, s.get(s.Job(0), job))
	require.NoError(t, local.Client.DeleteAllOf(t.Context(), &v1alpha1.FlyteWorkflow{}, client.InNamespace(s.Name)))
	s.awaitEvent("the abort", func(e cluster.Event) bool { return e.GetPhase() == core.TaskExecution_ABORTED })
	require.Contains(t, s.page(), "Aborted")
	s.freed("")
	isGone := func() bool { return apierrors.IsNotFound(s.get(s.Job(0), job)) }
	if nodes == 1 { // the kubelet removes a pod only after it has ended
		require.NoError(t, training.Await(t.Context(), time.Minute, isGone))
	}
	require.True(t, isGone())
}

func TestBadTaskCreatesNothing(t *testing.T) {
	s := withOperator.start(t, training.Task{Min: 3, Max: 2, Retries: 2, Options: map[string]string{"sparse": "1"}})
	message := s.fails("InvalidSpec", core.ExecutionError_USER).GetError().GetMessage()
	require.Contains(t, message, "custom.elasticConfig.minReplicas")
	require.Contains(t, message, "did you mean spares?")
	require.Equal(t, 1, s.ends().Attempts)
	require.True(t, apierrors.IsNotFound(s.get(s.Job(0), &kubeflowv1.PyTorchJob{})))
}

func TestLiveSidecarDoesNotKeepTheTaskRunning(t *testing.T) {
	notInSmokeTest(t)
	s := withoutRuntime.start(t, training.Task{Launcher: training.Flytekit, Min: 2, Max: 2, Pod: func(pod *corev1.PodSpec) {
		pod.Containers = append([]corev1.Container{{Name: "log-shipper", Image: cluster.BareImage}}, pod.Containers...)
	}})
	s.capture("success-sidecar")
	s.succeeds(0)
	s.logs(s.pod("worker-1")) // the pod is stopped, and its log can still be read
	require.Equal(t, corev1.PodFailed, s.awaitPod(s.pod("worker-1")).Status.Phase)
}
