package cli_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
)

func runningJob(t *testing.T, template string) (client.Object, []fixtures.Pod) {
	job := fixtures.Object(t, fixtures.Template(t, template))
	fixtures.SetCondition(job, kubeflowv1.JobRunning, corev1.ConditionTrue, 2, "")
	var pods []fixtures.Pod
	for _, name := range fixtures.PodNames(job) {
		pod := fixtures.NewPod(job, name, 1).Running(2)
		pod.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}
		pods = append(pods, pod)
	}
	return job, pods
}

func dump(job client.Object, pods []fixtures.Pod) string {
	items := []any{job}
	for _, pod := range pods {
		items = append(items, pod.Pod)
	}
	return text(json.MarshalIndent(map[string]any{"apiVersion": "v1", "kind": "List", "items": items}, "", " "))
}

type explanation struct {
	Phase, Code, Kind, Message string
	DependsOnResultFiles       bool
	Pods                       []struct{ Name string }
}

func explained(t *testing.T, got result) (e explanation) {
	require.Zero(t, got.code, got.stderr)
	require.NoError(t, json.Unmarshal([]byte(got.stdout), &e))
	return e
}

func TestExplainADump(t *testing.T) {
	job, pods := runningJob(t, "elastic-2-to-4-gpu")
	pods[2].Exited(137, 60).OOMKilled()
	pods[4].Evicted(61)
	clean := dump(job, pods)
	want := run(t, clean, "explain", "-f", "-")
	fixtures.Golden(t, "explain.txt", []byte(want.stdout))
	for name, form := range savedForms(clean) {
		t.Run(name, func(t *testing.T) { require.Equal(t, want, run(t, form, "explain", "-f", "-")) })
	}
	e := explained(t, run(t, clean, "explain", "-o", "json", "-f", "-"))
	require.Equal(t, []string{"PhaseRetryableFailure", "OOMKilled", "USER"}, []string{e.Phase, e.Code, e.Kind})
	require.Len(t, e.Pods, 5)
}

func TestExplainDoesNotGuessAtResultFiles(t *testing.T) {
	for template, want := range map[string]explanation{
		"elastic-2-defaults": {Phase: "PhaseRunning", DependsOnResultFiles: true},
		"torchrun-container": {Phase: "PhaseSuccess"},
	} {
		job, pods := runningJob(t, template)
		for _, pod := range pods {
			pod.Exited(0, 60)
		}
		e := explained(t, run(t, dump(job, pods), "explain", "-o", "json", "-f", "-"))
		require.Equal(t, want, explanation{Phase: e.Phase, DependsOnResultFiles: e.DependsOnResultFiles})
	}
}

func TestABadDump(t *testing.T) {
	for cause, content := range map[string]string{
		"it has no job":                   "{kind: List, items: [{kind: Pod}]}",
		"without a kind":                  "NAME   READY   STATUS",
		"spec.pytorchReplicaSpecs":        "{kind: PyTorchJob, spec: {pytorchReplicaSpecs: 3}}",
		"annotation status.flyte-elastic": "{kind: PyTorchJob, metadata: {annotations: {status.flyte-elastic/terms: x}}}",
	} {
		got := run(t, content, "explain", "-f", "-")
		require.Equal(t, 1, got.code, got.stdout)
		require.Contains(t, got.stderr, "standard input: ")
		require.Contains(t, got.stderr, cause)
	}
}

func TestExplainFollowsKubectlsConventions(t *testing.T) {
	job, pods := runningJob(t, "elastic-2-defaults")
	answer := func(body any) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(body)
		}
	}
	api := http.NewServeMux()
	api.Handle("/apis/kubeflow.org/v1/namespaces/flyte/pytorchjobs/"+job.GetName(), answer(job))
	api.Handle("/api/v1/namespaces/flyte/pods", answer(map[string]any{"apiVersion": "v1", "kind": "PodList", "items": pods}))
	server := httptest.NewServer(api)
	defer server.Close()
	t.Setenv("KUBECONFIG", saved(t, fmt.Sprintf(`{current-context: other, clusters: [{name: c, cluster: {server: %q}}], contexts: [
		{name: other, context: {cluster: c, namespace: other}}, {name: training, context: {cluster: c, namespace: flyte}}]}`, server.URL)))

	for _, args := range [][]string{{"-n", "flyte", job.GetName()}, {"--context", "training", "pytorchjob/" + job.GetName()}} {
		require.Equal(t, "2 of 2 workers running", explained(t, run(t, "", append([]string{"explain", "-o", "json"}, args...)...)).Message)
	}
	got := run(t, "", "explain", job.GetName())
	require.Equal(t, 1, got.code)
	require.Contains(t, got.stderr, "namespace other has no PyTorchJob, MPIJob, PodTemplate or Pod named")
}

func TestExplainDialsOnlyAServerThatWasChosen(t *testing.T) {
	var dialled atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		dialled.Store(true)
		http.NotFound(w, r)
	}))
	defer server.Close()
	t.Setenv("KUBERNETES_MASTER", server.URL) // replaces client-go's fallback address in a new process
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	t.Setenv("KUBECONFIG", saved(t, "")+".absent")

	got := runApart(t, "explain", "job")
	require.Equal(t, 1, got.code)
	require.Contains(t, got.stderr, "no kubeconfig selects a cluster")
	require.False(t, dialled.Load())

	kubeconfig := fmt.Sprintf(`{current-context: c, clusters: [{name: c, cluster: {server: %q}}], contexts: [{name: c, context: {cluster: c}}]}`, server.URL)
	for flag, value := range map[string]string{"--server": server.URL, "--kubeconfig": saved(t, kubeconfig)} {
		require.Zero(t, runApart(t, "explain", flag, value).code, flag)
		require.True(t, dialled.Swap(false), flag)
	}
}

func TestAFileInPlaceOfAName(t *testing.T) {
	apiServer{}.start(t)
	file := saved(t, "")
	require.Contains(t, run(t, "", "explain", file).stderr, file+" is a file; to read it as a dump, put -f before it")
	require.NotContains(t, run(t, "", "explain", t.TempDir()).stderr, "is a file")
}
