//go:build e2e

package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-elastic/flyte-elastic/test/internal/cluster"
	"github.com/flyte-elastic/flyte-elastic/test/internal/training"
)

var restricted = map[string]string{"pod-security.kubernetes.io/enforce": "restricted"}

func TestGangScheduling(t *testing.T) {
	notInSmokeTest(t)
	restartOperator(t, "--gang-scheduler-name=volcano")
	forEachLauncher(t, func(t *testing.T, launcher training.Launcher) {
		s := withoutRuntime.start(t, training.Task{
			Launcher: launcher, Min: 2, Max: 4, MaxRestarts: 3, Machine: cluster.Machine,
			Options: map[string]string{"queue": "research", "priority-class": "training"},
		})
		require.Equal(t, core.TaskExecution_QUEUED, s.awaitReason("Waiting for the gang scheduler").GetPhase())

		group := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "PodGroup"}}
		require.NoError(t, s.get(s.Job(0), group))
		require.Equal(t, map[string]any{
			"minMember": int64(3), "queue": "research", "priorityClassName": "training",
			"minResources": map[string]any{"cpu": "300m", "memory": "1Gi", "example.com/machine": "2"},
		}, group.Object["spec"])
	})
}

func (s *scenario) suspend(suspend bool) {
	s.t.Helper()
	patch := fmt.Appendf(nil, `{"spec":{"runPolicy":{"suspend":%t}}}`, suspend)
	require.NoError(s.t, local.Client.Patch(s.t.Context(), s.pytorchJob(), client.RawPatch(types.MergePatchType, patch)))
}

func TestSuspendingCostsNoRetry(t *testing.T) {
	notInSmokeTest(t)
	t.Parallel()
	for name, task := range map[string]training.Task{
		"dedicated": {Launcher: training.Flytekit, Min: 2, Max: 3, MaxRestarts: 3, Steps: 60},
		"worker-0":  {Launcher: training.Torchrun, Min: 2, Max: 2, Steps: 60},
	} {
		t.Run(name, func(t *testing.T) {
			s := withoutRuntime.start(t, task)
			s.awaitStep(7)
			s.suspend(true)
			require.Equal(t, core.TaskExecution_RUNNING, s.awaitReason("Suspended").GetPhase())
			if task.Launcher == training.Flytekit {
				s.freed("") // the other job is resumed while its pods are still going, which makes the operator fail it
			}
			at := time.Now()
			s.suspend(false)
			s.resumed(at)
			s.release().succeeds(0)
			s.tookEveryStep(60)
		})
	}
}

func harden(pod *corev1.PodSpec) {
	pod.SecurityContext = &corev1.PodSecurityContext{
		RunAsNonRoot: new(true), RunAsUser: new(int64(1000)), SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
	pod.Containers[0].SecurityContext = &corev1.SecurityContext{
		AllowPrivilegeEscalation: new(false), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
	}
}

func TestRestrictedNamespace(t *testing.T) {
	notInSmokeTest(t)
	restartOperator(t, "--pytorch-init-container-template-file="+local.Checkout("config", "operator-init-container.yaml"))
	t.Run("with the runtime", func(t *testing.T) { trainsInARestrictedNamespace(t, withOperator) })
	for _, layout := range []string{"worker-0", "dedicated"} {
		t.Run(layout, func(t *testing.T) {
			t.Parallel()
			forEachLauncher(t, func(t *testing.T, launcher training.Launcher) {
				s := withoutRuntime.prepare(t, restricted).submit(training.Task{Launcher: launcher, Min: 2, Max: 2, Pod: harden, Options: map[string]string{"rendezvous": layout}})
				s.succeeds(0)
				s.tookEveryStep(4)
			})
		})
	}
}
