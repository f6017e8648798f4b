package plan_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/flyte-elastic/flyte-elastic/config"
	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/build"
	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/plan"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
)

const base = "elastic-2-to-4-gpu"

// given is a task and its surroundings.
type given struct {
	template            string
	edits               []fixtures.Edit
	defaults, execution map[string]string
	noOperator, mapped  bool
	runtime             config.Runtime
}

func task(template string, edits ...fixtures.Edit) given {
	return given{template: template, edits: edits}
}

func (g given) plan(t *testing.T) (*plan.Plan, error) {
	t.Helper()
	offline := fixtures.Task(t, fixtures.Template(t, g.template, g.edits...))
	for name, value := range g.execution {
		offline.Execution.Annotations[plan.OptionPrefix+name] = value
	}
	if g.mapped {
		offline.Execution.Variables = map[string]string{"FLYTE_K8S_ARRAY_INDEX": "0"}
	}
	draft, err := build.Prepare(t.Context(), offline, config.Config{Defaults: g.defaults, Runtime: g.runtime}, plan.Installed{Operator: !g.noOperator})
	if err != nil {
		return nil, err
	}
	return draft.Plan, nil
}

func (g given) mustPlan(t *testing.T) *plan.Plan {
	t.Helper()
	p, err := g.plan(t)
	require.NoError(t, err)
	return p
}

func elastic(fields string) fixtures.Edit { return fixtures.Custom("elasticConfig: {" + fields + "}") }

func TestInvalidTasks(t *testing.T) {
	fixed := elastic("minReplicas: 2, maxReplicas: 2, maxRestarts: 3")
	for name, c := range map[string]struct {
		given
		problems []string
	}{
		"every problem at once": {
			task(base, fixtures.Custom(`{elasticConfig: {minReplicas: 5, maxReplicas: 4, nprocPerNode: -1, maxRestarts: -2}, workerReplicas: {replicas: 3},
				runPolicy: {backoffLimit: -1, ttlSecondsAfterFinished: -2, activeDeadlineSeconds: -3}}`),
				fixtures.PodSpec(func(pod *corev1.PodSpec) { pod.Containers[0].Image = "" }), fixtures.Options("spares=lots")),
			[]string{
				"custom.elasticConfig.nprocPerNode: Invalid value: -1", "custom.elasticConfig.maxRestarts: Invalid value: -2",
				"custom.elasticConfig.minReplicas: Invalid value: 5: must not be above maxReplicas", "custom.workerReplicas.replicas: Invalid value: 3: must not be below",
				`config[flyte-elastic/spares]: Invalid value: "lots"`, "ttlSecondsAfterFinished: Invalid value: -2",
				"activeDeadlineSeconds: Invalid value: -3", "backoffLimit: Invalid value: -1", "containers[primary].image",
			},
		},
		"negative sizes": {
			task(base, fixtures.Custom("{elasticConfig: {minReplicas: -1, maxReplicas: -2}, workers: -3}")),
			[]string{"custom.workers: Invalid value: -3", "minReplicas: Invalid value: -1", "maxReplicas: Invalid value: -2"},
		},
		"values of the wrong type": {
			task(base, fixtures.Custom("{elasticConfig: {minReplicas: two, maxReplicas: 2.5}, runPolicy: {cleanPodPolicy: ALL}, workerReplicas: 4}")),
			[]string{"maxReplicas: Invalid value: 2.5", `minReplicas: Invalid value: "two"`, "must be one of CLEANPOD_POLICY_NONE", "must be an object"},
		},
		"a field in both spellings": {task(base, elastic("minReplicas: 1, min_replicas: 2")), []string{"cannot stand beside minReplicas"}},
		"counts that disagree":      {task(base, fixtures.Custom("{workers: 2, workerReplicas: {replicas: 3}}")), []string{"contradicts custom.workerReplicas.replicas"}},
		"a bad quantity":            {task(base, fixtures.Custom("workerReplicas: {resources: {limits: [{name: CPU, value: many}]}}")), []string{"resources[CPU]"}},
		"etcd with no endpoint":     {task(base, elastic("maxReplicas: 2, rdzvBackend: etcd")), []string{"set the option flyte-elastic/rendezvous"}},
		"an unknown backend":        {task(base, elastic("maxReplicas: 2, rdzvBackend: zookeeper")), []string{"flyte-elastic/rendezvous"}},
		"too many pods":             {task(base, elastic("maxReplicas: 2147483647")), []string{"the limit is 16384"}},
		"too many with the spares":  {task(base, fixtures.Options("spares=16380")).withRuntime(), []string{"16385 pods"}},
		"an unknown version":        {task(base, func(_ testing.TB, t *core.TaskTemplate) { t.TaskTypeVersion = 2 }), []string{"taskTypeVersion"}},
		"a plain task":              {task("elastic-1-int"), []string{"flytekit makes a plain task of Elastic(nnodes=1)"}},
		"nothing to run":            {task(base, func(_ testing.TB, t *core.TaskTemplate) { t.Target = nil }), []string{"target: Invalid value"}},
		"a sidecar named pytorch": {
			task("elastic-pod-template", fixtures.PodSpec(func(pod *corev1.PodSpec) { pod.Containers[0].Name = "pytorch" })), []string{"containers[pytorch].name"},
		},
		"a misspelt option": {task(base, fixtures.Options("retry_polcy=replica")), []string{"did you mean retry-policy?"}},
		"an unknown option": {task(base, fixtures.Options("colour=blue")), []string{"the options are backend, hang-timeout, keep-state, max-replacements, "}},
		"bad option values": {
			task(base, fixtures.Options("quorum-timeout=20", "rendezvous=store", "rendezvous-conf=read_timeout=soon", "start-gate=maybe", "queue=a b")),
			[]string{"queue]", "quorum-timeout]", "rendezvous]", "read_timeout must be a positive whole number", "start-gate]"},
		},
		"a bad value from the execution":  {given{template: base, execution: map[string]string{"spares": "-1"}}, []string{"execution.annotations[flyte-elastic/spares]"}},
		"spares with no restarts":         {task("elastic-2-defaults", fixtures.Options("spares=1")), []string{"max_restarts is 0; spares are supported"}},
		"spares under application":        {task(base, fixtures.Options("spares=1", "retry-policy=application")), []string{"replica and hot-spare support spares"}},
		"hot-spare with a range":          {task(base, fixtures.Options("retry-policy=hot-spare")), []string{"a range supports replica and application"}},
		"hot-spare with no spare":         {task(base, fixed, fixtures.Options("retry-policy=hot-spare", "spares=0")), []string{"at least one spare"}},
		"replica in worker-0":             {task(base, fixtures.Options("retry-policy=replica", "rendezvous=worker-0")), []string{"supports only application"}},
		"replica for master plus workers": {task("pytorch-2-workers", fixtures.Options("retry-policy=replica")), []string{"not elastic, so only application is supported"}},
		"replica on one node":             {task("elastic-1-str", fixtures.Options("retry-policy=replica")), []string{"single node"}},
		"replica in a map task":           {given{template: base, edits: []fixtures.Edit{fixtures.Options("retry-policy=replica")}, mapped: true}, []string{"map subtask"}},
		"a Pod for many nodes":            {task(base, fixtures.Options("single-node=pod")), []string{"auto and job are supported"}},
		"a queue for a Pod":               {task("elastic-1-str", fixtures.Options("single-node=pod", "queue=research")), []string{"single-node job makes it a job"}},
		"a store image with no store":     {task("elastic-2-defaults", fixtures.Options("rendezvous-image=store:1")), []string{"no store pod"}},
		"min-workers for PyTorch":         {task(base, fixtures.Options("min-workers=1")), []string{"it is for Horovod tasks"}},
		"min-workers for mpirun":          {task("mpi", fixtures.Options("min-workers=1")), []string{"mpirun has a fixed world"}},
		"min-workers of 0":                {task("horovod", fixtures.Options("min-workers=0")), []string{"must be from 1 to the number of workers, 3"}},
		"min-workers above the workers":   {task("horovod", fixtures.Options("min-workers=4")), []string{"must be from 1"}},
		"an MPI job with no workers":      {task("mpi", fixtures.Custom("slots: -1")), []string{"at least one worker", "custom.slots"}},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := c.plan(t)
			var invalid *plan.InvalidError
			require.ErrorAs(t, err, &invalid)
			require.Len(t, invalid.Problems, len(c.problems), err.Error())
			for i, problem := range c.problems {
				require.ErrorContains(t, invalid.Problems[i], problem)
			}
		})
	}
}

func TestSizes(t *testing.T) {
	for body, want := range map[string]plan.Size{
		"elasticConfig: {}":                                  {Min: 1, Max: 1, Workers: 1},
		"elasticConfig: {minReplicas: 3}":                    {Min: 3, Max: 3, Workers: 3},
		"elasticConfig: {maxReplicas: 3}":                    {Min: 3, Max: 3, Workers: 3},
		"{elasticConfig: {}, workerReplicas: {replicas: 5}}": {Min: 5, Max: 5, Workers: 5},
		"elasticConfig: {minReplicas: 2, maxReplicas: 4}":    {Min: 2, Max: 4, Workers: 4},

		"{elasticConfig: {minReplicas: 2, maxReplicas: 4}, workers: 3}":                    {Min: 2, Max: 4, Workers: 3},
		"{elasticConfig: {minReplicas: 2, maxReplicas: 4}, workerReplicas: {replicas: 6}}": {Min: 2, Max: 4, Workers: 4},
		"workerReplicas: {replicas: 3, common: {image: other}}":                            {Min: 3, Max: 3, Workers: 3},
		"workerReplicas: {replicas: 3, common: {replicas: 2}}":                             {Min: 2, Max: 2, Workers: 2},
	} {
		for _, template := range []string{base, "v0-elastic"} {
			t.Run(template+" "+body, func(t *testing.T) { require.Equal(t, want, task(template, fixtures.Custom(body)).mustPlan(t).Size) })
		}
	}
}

func TestOtherSpellingsGiveTheSamePlan(t *testing.T) {
	untidy := fixtures.Custom(`{elastic_config: {rdzv_backend: " C10D", min_replicas: "2", max_replicas: "4", nproc_per_node: 8.0, max_restarts: "3", aNewField: 1},
		worker_replicas: {replicas: "4", image: null}}`)
	require.Equal(t,
		task(base, fixtures.Options("retry-policy=replica", "quorum-timeout=5m", "queue=team")).mustPlan(t),
		task(base, untidy, fixtures.Options("Retry-Policy= REPLICA ", "quorum-timeout=5 M", "queue=Team")).mustPlan(t))
}

func TestShapes(t *testing.T) {
	for name, c := range map[string]struct {
		given
		want plan.Shape
	}{
		"one elastic node":                  {task("elastic-1-str"), plan.ShapePod},
		"one elastic node in a queue":       {task("elastic-1-str", fixtures.Options("queue=research")), plan.ShapePyTorchJob},
		"the same with no operator":         {given{template: "elastic-1-str", edits: []fixtures.Edit{fixtures.Options("queue=research")}, noOperator: true}, plan.ShapePod},
		"one elastic node, as a job":        {task("elastic-1-str", fixtures.Options("single-node=job")), plan.ShapePyTorchJob},
		"zero workers":                      {task("pytorch-0-workers"), plan.ShapePyTorchJob},
		"zero workers, as a Pod":            {task("pytorch-0-workers", fixtures.Options("single-node=pod")), plan.ShapePod},
		"zero workers with no operator":     {given{template: "pytorch-0-workers", noOperator: true}, plan.ShapePod},
		"a range from one with no operator": {given{template: "elastic-1-to-4", noOperator: true}, plan.ShapePyTorchJob},
	} {
		t.Run(name, func(t *testing.T) { require.Equal(t, c.want, c.mustPlan(t).Shape) })
	}
}

func TestPolicyAndLayout(t *testing.T) {
	type decided struct {
		Layout               plan.Layout
		Replace, Store, Gate bool
		Guard                bool
		Workers              int32
	}
	fixed, restarts := elastic("minReplicas: 2, maxReplicas: 2, maxRestarts: 3"), elastic("minReplicas: 2, maxReplicas: 4, maxRestarts: 3")
	for name, c := range map[string]struct {
		given
		want decided
	}{
		"a range with restarts":    {task(base), decided{Layout: plan.LayoutDedicated, Replace: true, Store: true, Guard: true, Workers: 4}},
		"a range without restarts": {task("elastic-1-to-4"), decided{Layout: plan.LayoutFirstWorker, Gate: true, Guard: true, Workers: 4}},
		"a fixed size":             {task(base, fixed), decided{Layout: plan.LayoutFirstWorker, Gate: true, Guard: true, Workers: 2}},
		"replica at a fixed size":  {task(base, fixed, fixtures.Options("retry-policy=replica")), decided{Layout: plan.LayoutDedicated, Replace: true, Store: true, Workers: 2}},
		"application, dedicated":   {task(base, fixtures.Options("retry-policy=application", "rendezvous=dedicated")), decided{Layout: plan.LayoutDedicated, Store: true, Guard: true, Workers: 4}},
		"worker-0 with no gate":    {task(base, fixtures.Options("rendezvous=worker-0", "start-gate=false")), decided{Layout: plan.LayoutFirstWorker, Guard: true, Workers: 4}},
		"a map subtask":            {given{template: base, mapped: true}, decided{Layout: plan.LayoutFirstWorker, Gate: true, Guard: true, Workers: 4}},
		"outside, under flytekit":  {task(base, fixtures.Options("rendezvous=store:1234")), decided{Layout: plan.LayoutOutside, Replace: true, Store: true, Guard: true, Workers: 4}},
		"outside, under torchrun":  {task("torchrun-container", restarts, fixtures.Options("rendezvous=store:1234")), decided{Layout: plan.LayoutOutside, Replace: true, Workers: 4}},
		"the command's own endpoint": {
			task("torchrun-container", elastic("maxReplicas: 4, rdzvBackend: etcd"), fixtures.Command([]string{"sh", "-c"}, []string{"torchrun --rdzv_endpoint=etcd:2379 train.py"})),
			decided{Layout: plan.LayoutOwn, Workers: 4},
		},
		"a command that repeats the operator's endpoint": {
			task("torchrun-container", restarts, fixtures.Command([]string{"torchrun"}, []string{"--rdzv-endpoint", "$(PET_RDZV_ENDPOINT)", "train.py"})),
			decided{Layout: plan.LayoutDedicated, Replace: true, Store: true, Workers: 4},
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := c.mustPlan(t)
			require.Equal(t, c.want, decided{p.Torch.Layout, p.Terms.Replace, p.Terms.Store, p.Torch.StartGate, p.Terms.GuardCheckpoint, p.Size.Workers})
			require.Equal(t, p.Terms.Replace || p.Terms.Store, p.Workers.Restart == kubeflowv1.RestartPolicyOnFailure)
		})
	}
}

func TestWarnings(t *testing.T) {
	for want, g := range map[string]given{
		"custom.elasticConfg is not a known field and is ignored; did you mean elasticConfig?": task(base, fixtures.Custom("{elasticConfg: {}, workers: 2}")),

		"cannot outlive a worker until max_restarts is raised": task("elastic-1-to-4"),
		"with hostNetwork":                                   task(base, fixtures.PodSpec(func(pod *corev1.PodSpec) { pod.HostNetwork = true })),
		`the hostname "trainer"`:                             task(base, fixtures.PodSpec(func(pod *corev1.PodSpec) { pod.Hostname = "trainer" })),
		"does not reach flytekit":                            task(base, fixtures.Options("rendezvous-conf=read_timeout=5")),
		"plugins.elastic.defaults[spares]=1 is skipped":      {template: "pytorch-2-workers", defaults: map[string]string{"spares": "1"}},
		"execution.annotations[flyte-elastic/min-workers]=1": {template: base, execution: map[string]string{"min-workers": "1"}},
		"defaults[rendezvous]=worker-0 is skipped": {
			template: base, edits: []fixtures.Edit{fixtures.Options("retry-policy=replica")}, defaults: map[string]string{"rendezvous": "worker-0"},
		},
	} {
		t.Run(want, func(t *testing.T) {
			warnings := g.mustPlan(t).Warnings
			require.Len(t, warnings, 1)
			require.Contains(t, warnings[0], want)
		})
	}
	require.Empty(t, task(base).mustPlan(t).Warnings)
}

func TestLaterSourcesWin(t *testing.T) {
	const option = plan.OptionPrefix + "max-replacements"
	g := given{template: base}
	for i, addSource := range []func(value string){
		func(value string) { g.defaults = map[string]string{"max-replacements": value} },
		func(value string) { g.edits = append(g.edits, fixtures.Options("max-replacements="+value)) },
		func(value string) {
			g.edits = append(g.edits, func(_ testing.TB, t *core.TaskTemplate) {
				t.GetK8SPod().Metadata.Annotations = map[string]string{option: value}
			})
		},
		func(value string) {
			g.edits = append(g.edits, func(_ testing.TB, t *core.TaskTemplate) {
				t.Metadata.Metadata.Annotations = map[string]string{option: value}
			})
		},
		func(value string) { g.execution = map[string]string{"max-replacements": value} },
	} {
		addSource(fmt.Sprint(i))
		require.EqualValues(t, i, g.mustPlan(t).Terms.MaxReplacements)
	}
}

func TestRendezvousConfMergesKeyByKey(t *testing.T) {
	g := task("torchrun-container", fixtures.Options("rendezvous-conf= READ_TIMEOUT = 30 , last_call_timeout=5"))
	g.defaults = map[string]string{"rendezvous-conf": "read_timeout=1,close_timeout=2"}
	require.Equal(t, map[string]string{"read_timeout": "30", "join_timeout": "1500", "last_call_timeout": "5", "close_timeout": "2"}, g.mustPlan(t).Torch.Conf)
}

func TestHorovodrunFlags(t *testing.T) {
	const (
		sizes    = "-np 4 --min-np 4 --max-np 6"
		defaults = " --slots-per-host 2 --host-discovery-script /etc/mpi/discover_hosts.sh --blacklist-cooldown-range 5 60 --reset-limit 43"
	)
	for line, want := range map[string]string{
		"horovodrun python train.py":                                              "horovodrun " + sizes + defaults + " python train.py",
		"horovodrun --num-proc=6 --min-num-proc 6 --max-np=6 python t.py":         "horovodrun " + sizes + defaults + " python t.py",
		"horovodrun -np=6 --min 6 --max-n 6 --verb -p22 python t.py":              "horovodrun --verb -p22 " + sizes + defaults + " python t.py",
		"horovodrun -H a:1,b:1 --gloo python t.py -np 9 --min-np 1 --reset-limit": "horovodrun --gloo " + sizes + defaults + " python t.py -np 9 --min-np 1 --reset-limit",
		"/opt/bin/horovodrun --blacklist 1 2 --reset=7 --slots 2 --host-d my.sh -- t": "/opt/bin/horovodrun --blacklist 1 2 --reset=7 --slots 2 --host-d my.sh " +
			sizes + " -- t",
		"horovodrun --log 1 t":   "could be any of",
		"horovodrun --faster t":  "has no flag --faster",
		"horovodrun -np":         "lacks a value",
		"horovodrun --mpi train": "needs Gloo",
	} {
		t.Run(line, func(t *testing.T) {
			p, err := task("horovod", fixtures.Options("min-workers=2"), fixtures.Command(nil, strings.Fields(line))).plan(t)
			if !strings.Contains(want, "horovodrun") {
				require.ErrorContains(t, err, want)
				return
			}
			require.NoError(t, err)
			require.Equal(t, want, strings.Join(p.Horovod.Line, " "))
		})
	}
	_, err := task("horovod", fixtures.Options("min-workers=2"), fixtures.Command([]string{"sh", "-c"}, []string{"horovodrun -np 6 train"})).plan(t)
	require.ErrorContains(t, err, "inside a shell script")
}

// Whatever the cluster and the execution set, a task that is valid alone stays valid, and gets a coherent plan.
func TestSharedSettingsNeverFailATask(t *testing.T) {
	values := map[string][]string{
		"single-node": {"auto", "pod", "job"}, "retry-policy": {"auto", "replica", "application", "hot-spare"}, "spares": {"0", "1"},
		"rendezvous": {"auto", "dedicated", "worker-0", "store:1"}, "rendezvous-image": {"store:1"}, "rendezvous-conf": {"a=b"},
		"start-gate": {"true", "false"}, "quorum-timeout": {"0", "1m"}, "max-replacements": {"0"}, "queue": {"", "q"},
		"priority-class": {"p"}, "min-workers": {"0", "1", "9"}, "runtime": {"auto", "warm", "cold", "none"},
		"hang-timeout": {"0", "5m"}, "keep-state": {"auto", "checkpoint", "none"}, "backend": {"auto", "operator", "pods"},
	}
	rapid.Check(t, func(r *rapid.T) {
		settings := func() map[string]string {
			chosen := map[string]string{}
			for _, name := range rapid.SliceOfN(rapid.SampledFrom(plan.OptionNames()), 0, 6).Draw(r, "names") {
				chosen[name] = rapid.SampledFrom(values[name]).Draw(r, name)
			}
			return chosen
		}
		g := given{
			template: rapid.SampledFrom(fixtures.TemplateNames(t)).Draw(r, "template"), defaults: settings(), execution: settings(),
			noOperator: rapid.Bool().Draw(r, "noOperator"), mapped: rapid.Bool().Draw(r, "mapped"),
		}
		if rapid.Bool().Draw(r, "runtime") {
			g = g.withRuntime()
		}
		p, err := g.plan(t)
		require.NoError(r, err)
		require.False(r, p.Terms.Coordinator && (p.Terms.Store || !p.Terms.Replace))
		require.False(r, p.Shape == plan.ShapePod && (p.Terms.Replace || p.Terms.Store || p.Size.Workers > 1))
		require.False(r, p.Terms.Replace && p.Terms.FirstWorkerHosts)
		require.False(r, p.Size.Workers > p.Size.Max && !p.Terms.Replace)
		require.False(r, p.Size.Workers > p.Size.Max && p.Runtime == nil && p.Horovod == nil)
		require.Equal(r, p.Terms.Replace && p.Terms.MaxReplacements > 0, strings.HasPrefix(p.Survives(), "The task outlives"), p.Survives())

		for name, value := range settings() {
			g.edits = append(g.edits, fixtures.Options(name+"="+value))
		}
		if _, err := g.plan(t); err != nil {
			require.True(r, errors.As(err, new(*plan.InvalidError)))
		}
	})
}

func FuzzOptions(f *testing.F) {
	f.Add("rendezvous", "[::1]:29400", "-np=4 --min 2 train")
	f.Add("rendezvous-conf", "read_timeout=5,,x=y", "--blacklist-cooldown-range 1")
	f.Fuzz(func(t *testing.T, name, value, flags string) {
		line := append([]string{"horovodrun"}, strings.Fields(flags)...)
		for _, g := range []given{task(base, fixtures.Options(name+"="+value)), task("horovod", fixtures.Options("min-workers=1", name+"="+value), fixtures.Command(nil, line))} {
			if _, err := g.plan(t); err != nil {
				require.ErrorAs(t, err, new(*plan.InvalidError))
			}
		}
	})
}
