package render_test

import (
	"testing"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	k8sconfig "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/flytek8s/config"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/flyte-elastic/flyte-elastic/config"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
)

func parsed[T any](t *testing.T, text string) (value T) {
	t.Helper()
	require.NoError(t, yaml.UnmarshalStrict([]byte(text), &value))
	return value
}

// podFields sets fields of the task's pod, in YAML.
func podFields(t *testing.T, text string) fixtures.Edit {
	return fixtures.PodSpec(func(pod *corev1.PodSpec) { require.NoError(t, yaml.UnmarshalStrict([]byte(text), pod)) })
}

func podMeta(labels, annotations map[string]string) fixtures.Edit {
	return func(_ testing.TB, t *core.TaskTemplate) {
		t.GetK8SPod().Metadata = &core.K8SObjectMetadata{Labels: labels, Annotations: annotations}
	}
}

func storeOf(t *testing.T, edits ...fixtures.Edit) corev1.PodTemplateSpec {
	t.Helper()
	_, store, _ := pytorchJob(t, fixtures.Template(t, "elastic-2-to-4-gpu", edits...), config.Config{})
	return store
}

func TestWhichLabelsAndAnnotationsReachTheStore(t *testing.T) {
	kept := parsed[map[string]string](t, `{team: a, sidecar.istio.io/inject: "true", dapr.io/enabled: "false",
  kueue.x-k8s.io/podset-required-topology: rack, container.apparmor.security.beta.kubernetes.io/pytorch: unconfined}`)
	dropped := parsed[map[string]string](t, `{networking.gke.io/interfaces: a, devices.gke.io/container.tcpxo-daemon: a, gpu-fraction: "0.5",
  azure.workload.identity/use: "true", instrumentation.opentelemetry.io/inject-python: "true", gke-gcsfuse/volumes: "true",
  kueue.x-k8s.io/podset-slice-required-topology: rack, kueue.x-k8s.io/pod-group-name: a,
  container.apparmor.security.beta.kubernetes.io/log-shipper: unconfined}`)
	for key, value := range kept {
		one := map[string]string{key: value}
		store := storeOf(t, podMeta(one, one))
		require.Equal(t, []string{value, value}, []string{store.Labels[key], store.Annotations[key]})
		require.Equal(t, key == "sidecar.istio.io/inject", store.Spec.AutomountServiceAccountToken == nil, key)
	}
	for key, value := range dropped {
		one := map[string]string{key: value}
		store := storeOf(t, podMeta(one, one))
		require.Empty(t, store.Labels[key]+store.Annotations[key], key)
	}
}

func TestAutoscalersLeaveTheStoreAlone(t *testing.T) {
	const karpenter, autoscaler = "karpenter.sh/do-not-disrupt", "cluster-autoscaler.kubernetes.io/safe-to-evict"
	withCluster(t, func(c *k8sconfig.K8sPluginConfig) { c.DefaultAnnotations = nil })
	require.Equal(t, map[string]string{karpenter: "true", autoscaler: "false"}, storeOf(t, podMeta(nil, nil)).Annotations)
	own := map[string]string{karpenter: "false", autoscaler: "true"}
	require.Equal(t, own, storeOf(t, podMeta(nil, own)).Annotations)
}

func TestTheStoreTakesNoNodeFromWorkersThatKeepApart(t *testing.T) {
	apart := podFields(t, `affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution:
  [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: fit}}}]}}`)
	require.Equal(t, map[string]string{"team": "a"}, storeOf(t, apart, podMeta(map[string]string{"app": "fit", "team": "a"}, nil)).Labels)
}

func TestTheStoreResolvesNamesAndIsSandboxedAsTheWorkersAre(t *testing.T) {
	const inherited = `{dnsPolicy: None, dnsConfig: {searches: [a]}, hostAliases: [{ip: 192.0.2.1}], runtimeClassName: gvisor, hostUsers: false}`
	want, got := parsed[corev1.PodSpec](t, inherited), storeOf(t, podFields(t, inherited)).Spec
	require.Equal(t, want, corev1.PodSpec{
		DNSPolicy: got.DNSPolicy, DNSConfig: got.DNSConfig, HostAliases: got.HostAliases, RuntimeClassName: got.RuntimeClassName, HostUsers: got.HostUsers,
	})
	require.Nil(t, storeOf(t, podFields(t, "runtimeClassName: nvidia")).Spec.RuntimeClassName)
}

func TestWhereTheStoreMayRun(t *testing.T) {
	required := func(terms string) string {
		return "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [" + terms + "]}}}"
	}
	const (
		arm, gpus = "{key: kubernetes.io/arch, operator: In, values: [arm64]}", "{key: gpus, operator: Exists}"
		notSpot   = "{key: cloud.google.com/gke-spot, operator: DoesNotExist}"
		onTheHost = `
containers: [{name: primary, image: a, command: [/e/bin/torchrun], volumeMounts: [{name: e, mountPath: /e}]}]
volumes: [{name: e, emptyDir: null, hostPath: {path: /e}}]`
	)
	for name, c := range map[string]struct{ worker, want string }{
		"a pool":              {"nodeSelector: {pool: gpu, topology.kubernetes.io/zone: a}", "nodeSelector: {topology.kubernetes.io/zone: a}"},
		"spot":                {"nodeSelector: {karpenter.sh/capacity-type: spot}", "{}"},
		"on demand":           {"nodeSelector: {karpenter.sh/capacity-type: on-demand}", "nodeSelector: {karpenter.sh/capacity-type: on-demand}"},
		"an affinity":         {required("{matchExpressions: [" + arm + "," + gpus + "," + notSpot + "]}"), required("{matchExpressions: [" + arm + "," + notSpot + "]}")},
		"alternatives":        {required("{matchExpressions: [" + arm + "]}, {matchExpressions: [" + gpus + "]}"), "{}"},
		"Python on the nodes": {"nodeSelector: {pool: gpu}" + onTheHost, "nodeSelector: {pool: gpu}"},
	} {
		t.Run(name, func(t *testing.T) {
			noAccelerator := func(_ testing.TB, t *core.TaskTemplate) { t.ExtendedResources = nil }
			want, got := parsed[corev1.PodSpec](t, c.want), storeOf(t, noAccelerator, podFields(t, c.worker)).Spec
			require.Equal(t, want.Affinity, got.Affinity)
			require.Len(t, got.NodeSelector, len(want.NodeSelector))
			require.Subset(t, got.NodeSelector, want.NodeSelector)
		})
	}
	t.Run("Python on the nodes, and a pool for stores", func(t *testing.T) {
		template := fixtures.Template(t, "elastic-2-to-4-gpu", podFields(t, "nodeSelector: {pool: gpu}"+onTheHost))
		_, store, worker := pytorchJob(t, template, config.Config{RendezvousPod: config.RendezvousPod{NodeSelector: map[string]string{"role": "system"}}})
		require.Equal(t, worker.Spec.NodeSelector, store.Spec.NodeSelector)
	})
	t.Run("the cluster's default affinity", func(t *testing.T) {
		affinity := parsed[corev1.PodSpec](t, required("{matchExpressions: [{key: flyte, operator: Exists}]}")).Affinity
		withCluster(t, func(c *k8sconfig.K8sPluginConfig) { c.DefaultAffinity = affinity })
		require.Equal(t, affinity, storeOf(t).Spec.Affinity)

		_, store, _ := pytorchJob(t, fixtures.Template(t, "elastic-2-to-4-gpu"), config.Config{RendezvousPod: config.RendezvousPod{NodeSelector: map[string]string{"a": "b"}}})
		require.Nil(t, store.Spec.Affinity)
	})
}

func TestTheGateHasTheTasksVariablesAndMounts(t *testing.T) {
	_, _, worker := pytorchJob(t, fixtures.Template(t, "elastic-2-to-4-gpu", fixtures.Options("rendezvous=worker-0"), podFields(t, `
containers: [{name: primary, image: a, command: [uv, run, torchrun], envFrom: [{configMapRef: {name: uv}}], volumeMounts: [{name: e, mountPath: /e}]}]
volumes: [{name: e, emptyDir: {}}]`)), config.Config{})
	gate, task := worker.Spec.InitContainers[0], worker.Spec.Containers[0]
	require.Equal(t, []string{"uv", "run", "python3"}, gate.Command)
	require.Equal(t, []any{task.Env, task.EnvFrom, task.VolumeMounts}, []any{gate.Env, gate.EnvFrom, gate.VolumeMounts})
}
