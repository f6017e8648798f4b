package render_test

import (
	"testing"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
)

func TestTheElasticLauncherIsSmallUnlessSized(t *testing.T) {
	pods := func(body string, options ...string) (launcher, worker corev1.PodSpec) {
		const resources = `resources: {limits: {cpu: 32, memory: 256Gi, nvidia.com/gpu: 8, rdma/ib: 1}}`
		job := fixtures.Object(t, fixtures.Template(t, "elastic-2-to-4-gpu", fixtures.Custom(body), fixtures.Options(options...),
			podFields(t, `{nodeSelector: {pool: gpu}, runtimeClassName: nvidia, resourceClaims: [{name: gpus}],
  initContainers: [{name: fetch, image: a, `+resources+`}], containers: [{name: primary, image: a, args: [horovodrun, fit], `+resources+`}]}`),
			func(_ testing.TB, t *core.TaskTemplate) {
				t.Type, t.ExtendedResources = "mpi", &core.ExtendedResources{GpuAccelerator: &core.GPUAccelerator{Device: "nvidia-a100"}}
			})).(*kubeflowv1.MPIJob)
		return job.Spec.MPIReplicaSpecs["Launcher"].Template.Spec, job.Spec.MPIReplicaSpecs["Worker"].Template.Spec
	}

	launcher, worker := pods("numWorkers: 3", "min-workers=2")
	small := parsed[corev1.ResourceRequirements](t, "{requests: {cpu: 1, memory: 2Gi}, limits: {cpu: 2, memory: 256Gi}}")
	require.Equal(t, small, launcher.Containers[0].Resources)
	require.Equal(t, small, launcher.InitContainers[0].Resources)
	require.Nil(t, launcher.Affinity.NodeAffinity)
	require.Empty(t, launcher.NodeSelector)
	require.Empty(t, launcher.ResourceClaims)
	require.Nil(t, launcher.RuntimeClassName)
	require.Subset(t, launcher.Tolerations, worker.Tolerations)
	require.Equal(t, "32", worker.Containers[0].Resources.Requests.Cpu().String())
	require.NotNil(t, worker.Affinity.NodeAffinity)

	sized, _ := pods(`{numWorkers: 3, launcherReplicas: {resources: {requests: [{name: CPU, value: "16"}]}}}`, "min-workers=2")
	require.Equal(t, "16", sized.Containers[0].Resources.Requests.Cpu().String())

	static, _ := pods("numWorkers: 3")
	require.Equal(t, "32", static.Containers[0].Resources.Requests.Cpu().String())
}
