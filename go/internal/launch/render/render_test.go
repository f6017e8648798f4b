package render_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	k8sconfig "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/flytek8s/config"
	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/yaml"

	"github.com/flyte-elastic/flyte-elastic/config"
	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/build"
	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/plan"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
)

var replaced = fixtures.Custom("elasticConfig: {minReplicas: 2, maxReplicas: 4, maxRestarts: 3}")

func TestGoldenObjects(t *testing.T) {
	cases := map[string]*core.TaskTemplate{
		"zero-workers-pod": fixtures.Template(t, "pytorch-0-workers", fixtures.Options("single-node=pod")),
		"outside-store":    fixtures.Template(t, "torchrun-container", fixtures.Custom("elasticConfig: {maxReplicas: 2, rdzvBackend: etcd-v2}"), fixtures.Options("rendezvous=etcd:2379")),
		"horovod-elastic":  fixtures.Template(t, "horovod", fixtures.Options("min-workers=2", "spares=1", "queue=research")),
	}
	for _, name := range fixtures.TemplateNames(t) {
		cases[name] = fixtures.Template(t, name)
	}
	cases["runtime-job"] = fixtures.Template(t, "elastic-2-defaults", fixtures.Options("spares=1", "hang-timeout=10m"))
	cases["runtime-pod"] = fixtures.Template(t, "elastic-1-str", fixtures.Options("runtime=cold", "hang-timeout=90s"))
	for name, template := range cases {
		t.Run(name, func(t *testing.T) {
			var cfg config.Config
			if strings.HasPrefix(name, "runtime-") {
				cfg = fixtures.WithRuntime
			}
			text, err := yaml.Marshal(fixtures.ObjectUnder(t, cfg, template))
			require.NoError(t, err)
			fixtures.Golden(t, name+".yaml", text)
		})
	}
}

func pytorchJob(t *testing.T, template *core.TaskTemplate, cfg config.Config) (job *kubeflowv1.PyTorchJob, master, worker corev1.PodTemplateSpec) {
	t.Helper()
	task := fixtures.Task(t, template)
	draft, err := build.Prepare(t.Context(), task, cfg, plan.Installed{Operator: true})
	require.NoError(t, err)
	job = draft.Object(task.Execution).(*kubeflowv1.PyTorchJob)
	require.Equal(t, job, draft.Object(task.Execution), "rendering must leave the plan as it is")
	if spec := job.Spec.PyTorchReplicaSpecs["Master"]; spec != nil {
		master = spec.Template
	}
	return job, master, job.Spec.PyTorchReplicaSpecs["Worker"].Template
}

func withCluster(t *testing.T, change func(*k8sconfig.K8sPluginConfig)) {
	t.Helper()
	original := k8sconfig.GetK8sPluginConfig()
	changed := *original
	change(&changed)
	require.NoError(t, k8sconfig.SetK8sPluginConfig(&changed))
	t.Cleanup(func() { require.NoError(t, k8sconfig.SetK8sPluginConfig(original)) })
}

func TestStoreHasNothingOfTheTasks(t *testing.T) {
	for _, name := range []string{"elastic-2-to-4-gpu", "elastic-secrets", "elastic-pod-template"} {
		t.Run(name, func(t *testing.T) {
			_, store, worker := pytorchJob(t, fixtures.Template(t, name, replaced), config.Config{})
			text, err := yaml.Marshal(store)
			require.NoError(t, err)
			for _, word := range []string{"secret", "volume", "log-shipper", "FLYTE_", "requiredDuringScheduling", `nvidia.com/gpu: "8"`} {
				require.NotContains(t, string(text), word)
			}
			require.Subset(t, store.Spec.Tolerations, worker.Spec.Tolerations)
			require.Equal(t, worker.Labels["team"], store.Labels["team"])
		})
	}
}

func TestStorePrefersStableNodesAndTakesItsSettings(t *testing.T) {
	withCluster(t, func(c *k8sconfig.K8sPluginConfig) { c.InterruptibleNodeSelector = map[string]string{"pool": "spot"} })
	_, store, worker := pytorchJob(t, fixtures.Template(t, "elastic-2-to-4-gpu"), config.Config{RendezvousPod: config.RendezvousPod{
		NodeSelector: map[string]string{"role": "system"},
		Tolerations:  []corev1.Toleration{{Key: "system"}},
		Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{"memory": resource.MustParse("4Gi")}, Limits: corev1.ResourceList{"cpu": resource.MustParse("50m")},
		},
	}})
	require.Equal(t, "spot", worker.Spec.NodeSelector["pool"])
	require.Equal(t, map[string]string{"role": "system"}, store.Spec.NodeSelector)
	require.Contains(t, store.Spec.Tolerations, corev1.Toleration{Key: "system"})
	require.Equal(t, []corev1.NodeSelectorRequirement{{Key: "pool", Operator: "NotIn", Values: []string{"spot"}}},
		store.Spec.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution[0].Preference.MatchExpressions)
	both := corev1.ResourceList{"cpu": resource.MustParse("50m"), "memory": resource.MustParse("4Gi")}
	require.Equal(t, corev1.ResourceRequirements{Requests: both, Limits: both}, store.Spec.Containers[0].Resources)
}

func TestStoreStartsPythonAsTheTaskDoes(t *testing.T) {
	for _, c := range []struct{ command, args, wantCommand, wantArgs string }{
		{"", "pyflyte-fast-execute -- pyflyte-execute", "", "python3"},
		{"", "/venv/bin/pyflyte-execute", "", "/venv/bin/python3"},
		{"conda run -n ml", "torchrun train.py", "conda run -n ml python3", ""},
		{"python", "-m torch.distributed.run train.py", "python", ""},
		{"", "train.py", "python3", ""},
		{"", "conda run -n deepspeed accelerate launch train.py", "", "conda run -n deepspeed python3"},
		{"uv run --python python3.12", "-m torch.distributed.run train.py", "uv run --python python3.12 python3", ""},
		{"/venv/bin/python3.11", "-m torch.distributed.run train.py", "/venv/bin/python3.11", ""},
	} {
		t.Run(c.command+" "+c.args, func(t *testing.T) {
			_, store, _ := pytorchJob(t, fixtures.Template(t, "torchrun-container", replaced, fixtures.Command(strings.Fields(c.command), strings.Fields(c.args))), config.Config{})
			container := store.Spec.Containers[0]
			require.Equal(t, c.wantCommand, strings.Join(container.Command, " "))
			require.Equal(t, c.wantArgs, strings.Join(container.Args[:slices.Index(container.Args, "-c")], " "))
		})
	}
}

func TestLabelsReachTheJobAndItsPods(t *testing.T) {
	job, store, worker := pytorchJob(t, fixtures.Template(t, "elastic-pod-template", replaced, func(_ testing.TB, template *core.TaskTemplate) {
		template.GetK8SPod().Metadata.Labels["kueue.x-k8s.io/queue-name"] = "research"
		template.Metadata.Metadata = &core.K8SObjectMetadata{Labels: map[string]string{"team": "speech"}}
	}), config.Config{})
	for _, labels := range []map[string]string{job.Labels, store.Labels, worker.Labels} {
		require.Equal(t, map[string]string{"kueue.x-k8s.io/queue-name": "research", "team": "speech"}, labels)
	}
	require.Equal(t, "42", job.Annotations["example.com/cost-center"])
}

func TestHorovodLauncherHoldsNoGPU(t *testing.T) {
	gpus := fixtures.Custom(`{workerReplicas: {replicas: 3, resources: {limits: [{name: GPU, value: "2"}]}}, launcherReplicas: {resources: {limits: [{name: GPU, value: "2"}]}}}`)
	job := fixtures.Object(t, fixtures.Template(t, "horovod", gpus, fixtures.Options("min-workers=2"))).(*kubeflowv1.MPIJob)
	limits := func(role kubeflowv1.ReplicaType) corev1.ResourceList {
		return job.Spec.MPIReplicaSpecs[role].Template.Spec.Containers[0].Resources.Limits
	}
	require.NotContains(t, limits("Launcher"), corev1.ResourceName("nvidia.com/gpu"))
	require.Contains(t, limits("Worker"), corev1.ResourceName("nvidia.com/gpu"))
	gang := *job.Spec.RunPolicy.SchedulingPolicy.MinResources
	require.Zero(t, new(gang["nvidia.com/gpu"]).CmpInt64(4))
}

func TestHorovodsTimeoutsYieldToTheTasksVariables(t *testing.T) {
	own := func(_ testing.TB, t *core.TaskTemplate) {
		t.GetContainer().Env = []*core.KeyValuePair{{Key: "HOROVOD_START_TIMEOUT", Value: "45"}}
	}
	job := fixtures.Object(t, fixtures.Template(t, "horovod", own, fixtures.Options("min-workers=2", "quorum-timeout=1h"))).(*kubeflowv1.MPIJob)
	var got []string
	for _, variable := range job.Spec.MPIReplicaSpecs["Launcher"].Template.Spec.Containers[0].Env {
		if strings.HasPrefix(variable.Name, "HOROVOD_") {
			got = append(got, variable.Name+"="+variable.Value)
		}
	}
	require.ElementsMatch(t, []string{"HOROVOD_START_TIMEOUT=45", "HOROVOD_ELASTIC_TIMEOUT=3900"}, got)
}

func TestMPIJobPutsThePrimaryContainerFirst(t *testing.T) {
	job := fixtures.Object(t, fixtures.Template(t, "elastic-pod-template", fixtures.Custom("numWorkers: 2"), func(_ testing.TB, t *core.TaskTemplate) { t.Type = "mpi" })).(*kubeflowv1.MPIJob)
	require.Equal(t, "mpi", job.Spec.MainContainer)
	for _, spec := range job.Spec.MPIReplicaSpecs {
		require.Equal(t, "mpi", spec.Template.Spec.Containers[0].Name)
		require.Equal(t, "log-shipper", spec.Template.Spec.Containers[1].Name)
	}
}

func TestTheRuntimeKeepsATemplatesGracePeriod(t *testing.T) {
	template := fixtures.Template(t, "elastic-2-to-4-gpu", podFields(t, "terminationGracePeriodSeconds: 0"))
	_, coordinator, worker := pytorchJob(t, template, fixtures.WithRuntime)
	require.Equal(t, new(int64(0)), worker.Spec.TerminationGracePeriodSeconds)
	require.Equal(t, new(int64(0)), coordinator.Spec.TerminationGracePeriodSeconds)
}

// An earlier release's runtime would refuse a flag.
func TestKeepStateReachesTheSupervisorAsAVariable(t *testing.T) {
	for name, c := range map[string]struct{ template, backend string }{
		"a PyTorchJob": {"elastic-2-defaults", "operator"},
		"own pods":     {"elastic-2-defaults", "pods"},
		"a Pod":        {"elastic-1-str", "auto"},
	} {
		t.Run(name, func(t *testing.T) {
			rendered := func(value string) string {
				template := fixtures.Template(t, c.template, fixtures.Options("backend="+c.backend, "keep-state="+value))
				text, err := yaml.Marshal(fixtures.ObjectUnder(t, fixtures.WithRuntime, template))
				require.NoError(t, err)
				return string(text)
			}
			require.NotContains(t, rendered("auto"), "KEEP_STATE")
			require.Contains(t, rendered("auto"), "_flytesnapshots")
			for _, value := range []string{"checkpoint", "none"} {
				require.Regexp(t, `FLYTE_ELASTIC_KEEP_STATE\n +value: `+value, rendered(value))
				require.NotRegexp(t, "--keep-state|_flytesnapshots", rendered(value))
			}
		})
	}
}
