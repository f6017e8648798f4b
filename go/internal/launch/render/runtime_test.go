package render_test

import (
	"fmt"
	"testing"

	k8sconfig "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/flytek8s/config"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/ownpods"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
)

func runtimePods(t *testing.T, edits ...fixtures.Edit) (workers, coordinator corev1.PodTemplateSpec) {
	t.Helper()
	template := fixtures.Template(t, "elastic-2-to-4-gpu", append(edits, fixtures.Options("backend=pods"))...)
	job, err := ownpods.Read(fixtures.ObjectUnder(t, fixtures.WithRuntime, template).(*corev1.PodTemplate))
	require.NoError(t, err)
	return job.Object.Template, job.Coordinator
}

func TestAutoscalersLeaveTheCoordinatorAlone(t *testing.T) {
	const karpenter, autoscaler = "karpenter.sh/do-not-disrupt", "cluster-autoscaler.kubernetes.io/safe-to-evict"
	withCluster(t, func(c *k8sconfig.K8sPluginConfig) { c.DefaultAnnotations = nil })
	workers, coordinator := runtimePods(t, podMeta(nil, nil))
	require.Equal(t, map[string]string{karpenter: "true", autoscaler: "false"}, coordinator.Annotations)
	require.NotContains(t, workers.Annotations, karpenter)

	own := map[string]string{karpenter: "false", autoscaler: "true"}
	_, coordinator = runtimePods(t, podMeta(nil, own))
	require.Equal(t, own, coordinator.Annotations)
}

func TestTheCoordinatorIsSizedByItsJob(t *testing.T) {
	for workers, want := range map[int]string{
		2:    "100m to 200m, 64Mi to 128Mi",
		410:  "175m to 1, 89Mi to 228Mi",
		4096: "868m to 1, 320Mi to 1152Mi",
		8192: "1 to 1, 576Mi to 2176Mi",
	} {
		_, coordinator := runtimePods(t, fixtures.Custom(fmt.Sprintf("elasticConfig: {minReplicas: 2, maxReplicas: %d}", workers)))
		got := coordinator.Spec.Containers[0].Resources
		require.Equal(t, want, fmt.Sprintf("%s to %s, %s to %s", got.Requests.Cpu(), got.Limits.Cpu(), got.Requests.Memory(), got.Limits.Memory()))
	}
}
