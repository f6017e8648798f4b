package cli_test

import (
	"encoding/json"
	"io"
	"runtime"
	"strings"
	"testing"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/admin"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"sigs.k8s.io/yaml"

	"github.com/flyte-elastic/flyte-elastic/go/cli"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
)

var gpuTask = fixtures.Path("testdata", "templates", "elastic-2-to-4-gpu.json")

func text[T string | []byte](value T, err error) string {
	if err != nil {
		panic(err)
	}
	return string(value)
}

// savedForms returns a JSON document as other tools and editors would save it.
func savedForms(clean string) map[string]string {
	asYAML := text(yaml.JSONToYAML([]byte(clean)))
	return map[string]string{
		"JSON with a BOM and CRLF": "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"JSON with comments":       "// mine\n" + strings.Replace(clean, "{", "{ /* [ */", 1),
		"UTF-16":                   text(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)),
		"YAML":                     asYAML,
		"YAML with all of those":   "\ufeff# mine\r\n---\r\n" + strings.ReplaceAll(asYAML, "\n", "\r\n") + "---\r\n",
	}
}

func TestEveryFormOfATaskRendersAlike(t *testing.T) {
	template := fixtures.Template(t, "elastic-2-to-4-gpu")
	spec, task := &admin.TaskSpec{Template: template}, &admin.Task{Id: template.GetId(), Closure: &admin.TaskClosure{CompiledTask: &core.CompiledTask{Template: template}}}
	forms := savedForms(string(fixtures.Read(t, "testdata", "templates", "elastic-2-to-4-gpu.json")))
	for name, message := range map[string]proto.Message{"template": template, "TaskSpec": spec, "task": task} {
		forms[name+" in binary"] = text(proto.Marshal(message))
		forms[name+" in camelCase"] = text(protojson.Marshal(message))
		forms[name+" in snake_case"] = text(protojson.MarshalOptions{UseProtoNames: true, UseEnumNumbers: true}.Marshal(message))
	}
	forms["a list of one task"] = "[" + forms["task in camelCase"] + "]"

	want := run(t, "", "render", gpuTask)
	require.Contains(t, want.stdout, "kind: PyTorchJob")
	require.NotContains(t, want.stderr, "Warning")
	for name, content := range forms {
		t.Run(name, func(t *testing.T) { require.Equal(t, want, run(t, content, "render", "-")) })
	}
}

func TestABadFileIsNamedWithItsCause(t *testing.T) {
	bomb := "a0: &a0 " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a0,", 100) + "]"
	for cause, content := range map[string]string{
		"it is empty":              " \n# nothing\n",
		"not valid JSON":           `{"type": "pytorch", "custom": {`,
		"not valid YAML":           "type: pytorch\n\tcustom: 1",
		"a key is repeated":        `{"type": "pytorch", "type": "mpi"}`,
		"not text":                 "\x00\x01\xff",
		"not a task template":      "name: shopping list",
		"holds 2 tasks":            "type: pytorch\n---\ntype: mpi",
		"taskTypeVersion":          "{type: pytorch, taskTypeVersion: one}",
		"limit of 8 MiB":           strings.Repeat(" ", 8<<20+1),
		"larger than the limit":    bomb,
		"more than 100 levels":     strings.Repeat("[", 50_000),
		"custom.elasticConfig.min": "{type: pytorch, taskTypeVersion: 1, container: {image: a}, custom: {elasticConfig: {minReplicas: 3, maxReplicas: 2}}}",
		"python-task":              string(fixtures.Read(t, "testdata", "templates", "elastic-1-int.json")),
	} {
		t.Run(cause, func(t *testing.T) {
			file := saved(t, content)
			got := run(t, "", "render", file)
			require.Equal(t, 1, got.code, got.stderr)
			require.Empty(t, got.stdout)
			require.Contains(t, got.stderr, file+": ")
			require.Contains(t, got.stderr, cause)
		})
	}
}

func rendered(t *testing.T, got result) (job kubeflowv1.PyTorchJob) {
	require.Zero(t, got.code, got.stderr)
	require.NoError(t, json.Unmarshal([]byte(got.stdout), &job))
	return job
}

func TestSetCountsAsTheTasksOwnOption(t *testing.T) {
	withRuntime := saved(t, "plugins: {elastic: {runtime: {image: flyte-elastic}}}")
	job := rendered(t, runApart(t, "render", "-o", "JSON", "--config", withRuntime, "--set", " Spares = 2 ", "--set", "backend= Operator", gpuTask))
	require.EqualValues(t, 6, *job.Spec.PyTorchReplicaSpecs["Worker"].Replicas)

	got := run(t, "", "render", "-o", "json", "--set", "spares=2", gpuTask)
	require.EqualValues(t, 4, *rendered(t, got).Spec.PyTorchReplicaSpecs["Worker"].Replicas)
	require.Contains(t, got.stderr, "Warning: spares are not started")

	got = run(t, "", "render", "--set", "retry-policy=hot-spare", gpuTask)
	require.Equal(t, 1, got.code)
	require.Contains(t, got.stderr, "InvalidSpec")
}

func TestWarningsGoToStandardError(t *testing.T) {
	got := run(t, "", "render", "-o", "json", fixtures.Path("testdata", "templates", "elastic-1-to-4.json"))
	rendered(t, got)
	require.Regexp(t, "^Warning: .*max_restarts", got.stderr)
}

func TestTheExamplesRender(t *testing.T) {
	for _, name := range []string{"torchrun_task.yaml", "horovod_run_task.yaml"} {
		got := run(t, "", "render", "--config", fixtures.Path("config", "example.yaml"), fixtures.Path("examples", name))
		require.Zero(t, got.code, got.stderr)
		require.NotContains(t, got.stderr, "Warning")
	}
}

func TestConfig(t *testing.T) {
	clean := `{"plugins": {
		"k8s": {"default-labels": {"cluster": "west"}},
		"elastic": {"runtime": {"image": "flyte-elastic"}, "defaults": {"spares": 1, "min-workers": 2}, "rendezvous-pod": {"node-selector": [{"example.com/Pool": "Stable"}], "resources": {"limits": {"memory": "3Gi"}}}}
	}}`
	render := func(config string) result {
		return runApart(t, "render", "-o", "json", "--config", saved(t, config), gpuTask)
	}
	want := render(clean)
	job := rendered(t, want)
	store := job.Spec.PyTorchReplicaSpecs["Master"].Template.Spec
	require.EqualValues(t, 5, *job.Spec.PyTorchReplicaSpecs["Worker"].Replicas)
	require.Equal(t, "west", job.Labels["cluster"])
	require.Equal(t, map[string]string{"example.com/Pool": "Stable"}, store.NodeSelector)
	require.Equal(t, "3Gi", store.Containers[0].Resources.Limits.Memory().String())
	require.Contains(t, want.stderr, "min-workers]=2 is skipped")
	for name, form := range savedForms(clean) {
		t.Run(name, func(t *testing.T) { require.Equal(t, want, render(form)) })
	}

	for section, cause := range map[string]string{
		"{defalts: {spares: 1}}":                         "plugins.elastic.defalts: unknown key",
		"{defaults: {sparse: 1}}":                        "did you mean spares?",
		"{defaults: {spares: many}}":                     "plugins.elastic.defaults[spares]",
		"{defaults: {spares: [1]}}":                      "spares: want a single value",
		"{defaults: 3}":                                  "plugins.elastic.defaults: want a map",
		"{rendezvous-pod: {affinity: {a: b}}}":           "plugins.elastic.rendezvous-pod.affinity: unknown key",
		"{rendezvous-pod: {resources: {limit: {a: 1}}}}": `unknown field "limit"`,
	} {
		t.Run(section, func(t *testing.T) {
			got := render("plugins: {elastic: " + section + "}")
			require.Equal(t, 2, got.code, got.stderr)
			require.Contains(t, got.stderr, cause)
		})
	}
}

func TestTheShippedConfigurationLoads(t *testing.T) {
	var values struct {
		Configmap struct{ K8s json.RawMessage }
	}
	require.NoError(t, yaml.Unmarshal(fixtures.Read(t, "config", "flyte-core-values.yaml"), &values))
	for _, file := range []string{fixtures.Path("config", "example.yaml"), saved(t, string(values.Configmap.K8s))} {
		got := runApart(t, "render", "--config", file, gpuTask)
		require.Zero(t, got.code, got.stderr)
		require.NotContains(t, got.stderr, "Warning")
	}
}

func TestRenderSaysWhatTheTaskSurvives(t *testing.T) {
	for name, want := range map[string]string{
		"elastic-2-defaults": "^The task does not outlive a lost worker[^\n]*\n$",
		"elastic-2-to-4-gpu": "^The task outlives a lost worker[^\n]*\n$",
	} {
		require.Regexp(t, want, run(t, "", "render", fixtures.Path("testdata", "templates", name+".json")).stderr)
	}
}

// heapWatcher measures the live heap when output starts, and then closes as a pipe would.
type heapWatcher struct{ live uint64 }

func (h *heapWatcher) Write([]byte) (int, error) {
	h.live = liveHeap()
	return 0, io.ErrClosedPipe
}

func liveHeap() uint64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}

func TestTheLargestListIsStreamed(t *testing.T) {
	const task = "{type: pytorch, container: {image: a, command: [torchrun, fit.py]}, custom: {elasticConfig: {minReplicas: 16000}}}"
	withRuntime := saved(t, "plugins: {elastic: {runtime: {image: flyte-elastic}}}")
	for _, format := range []string{"yaml", "json"} {
		var out heapWatcher
		var stderr strings.Builder
		before := liveHeap()
		code := cli.Run(t.Context(), []string{"render", "-o", format, "--config", withRuntime, "--set", "backend=pods", "-"}, strings.NewReader(task), &out, &stderr)
		require.Equal(t, 1, code)
		require.Contains(t, stderr.String(), io.ErrClosedPipe.Error())
		require.Less(t, out.live, before+10<<20, format)
	}
}

func TestControlCharactersStayText(t *testing.T) {
	const controls = `[\x00-\x09\x0b-\x1f\x7f-\x9f]`
	for _, format := range []string{"yaml", "json"} {
		got := run(t, `{"type": "pytorch", "container": {"image": "a", "args": ["\u001b[2J\u007f\u0085\u009b\uffff"]}}`, "render", "-o", format, "-")
		require.Zero(t, got.code, got.stderr)
		require.NotRegexp(t, controls, got.stdout)
		var job kubeflowv1.PyTorchJob
		require.NoError(t, yaml.Unmarshal([]byte(got.stdout), &job))
		require.Equal(t, []string{"\x1b[2J\x7f\u0085\u009b\uffff"}, job.Spec.PyTorchReplicaSpecs["Master"].Template.Spec.Containers[0].Args)
	}
	for want, got := range map[string]result{
		`[flyte-elastic/\u001b[2jsp\nares]`: run(t, "", "render", "--set", "\x1b[2Jsp\nares=1", gpuTask),
		`plugins.elastic.\u001b[2j`:         runApart(t, "render", "--config", saved(t, `plugins: {elastic: {"\e[2J": 1}}`), gpuTask),
		`Pod \u009b`:                        run(t, `{"kind": "Pod", "metadata": {"name": "\u009b"}, "spec": 1}`, "explain", "-f", "-"),
		"container.args[1]: line 3 has the control character U+001B": run(t, "type: pytorch\ncontainer:\n  args: [a, b\x1b]", "render", "-"),
		"container.image: line 1 has the control character U+0007":   run(t, "{\"container\": {\"image\": \"a\a\"}}", "render", "-"),
	} {
		require.NotZero(t, got.code)
		require.Contains(t, got.stderr, want)
		require.NotRegexp(t, controls, got.stderr)
	}
}

func TestASlipInTheConfigurationNamesWhatWasMeant(t *testing.T) {
	const meant = ": unknown section; did you mean plugins.elastic?"
	for config, want := range map[string]string{
		"plugins: {elastc: {}}":                                                    "plugins.elastc" + meant,
		"plugins: {flyte_elastic: {}}":                                             "plugins.flyte_elastic" + meant,
		"plugin: {elastic: {}}":                                                    "plugin.elastic" + meant,
		"{plugins: {k8s: {}}, elastic: {}}":                                        "elastic" + meant,
		"plugins: {elastic: on}":                                                   "plugins.elastic: want a map",
		"plugins: {elastic: {runtime: image}}":                                     "the image goes in plugins.elastic.runtime.image",
		"plugins: {elastic: {runtime: {image: [a]}}}":                              "plugins.elastic.runtime.image: want text, got a list",
		"plugins: {elastic: {rendezvous-pod: small}}":                              "plugins.elastic.rendezvous-pod: want a map, got text",
		"plugins: {elastic: {rendezvous-pod: {tolerations: [{key: 1}]}}}":          "tolerations.key: want text, got a number",
		"plugins: {elastic: {rendezvous-pod: {resources: {limits: {cpu: lots}}}}}": "resources: each resource must be a quantity",
	} {
		t.Run(config, func(t *testing.T) {
			got := runApart(t, "render", "--config", saved(t, config), gpuTask)
			require.Equal(t, 2, got.code, got.stderr)
			require.Contains(t, got.stderr, want)
		})
	}
}

func TestADumpOfTheWrongTypeSaysWhatIsWanted(t *testing.T) {
	for dump, want := range map[string]string{
		"{kind: Pod, metadata: {name: a}, spec: {containers: b}}": "Pod a: spec.containers: want a list, got text",
		"{kind: Pod, status: {startTime: noon}}":                  `want a time such as 2026-03-01T10:00:00Z, got "noon"`,
	} {
		require.Contains(t, run(t, dump, "explain", "-f", "-").stderr, want)
	}
}
