package cli_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"

	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/terms"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
)

// launched returns a running job, and then its pods. The job's name starts with its execution's.
func launched(t *testing.T, template, namespace, name string, second int) []client.Object {
	execution, _, _ := strings.Cut(name, "-")
	job := fixtures.Object(t, fixtures.Template(t, template))
	job.SetNamespace(namespace)
	job.SetName(name)
	job.SetUID(types.UID(namespace + name))
	job.SetCreationTimestamp(fixtures.At(second))
	job.SetLabels(map[string]string{"execution-id": execution})
	if _, single := job.(*corev1.Pod); single {
		return []client.Object{asListed(fixtures.NewPod(job, "pod", second).Running(60), execution)}
	}
	fixtures.SetCondition(job, kubeflowv1.JobRunning, corev1.ConditionTrue, 60, "")
	objects := []client.Object{job}
	for _, pod := range fixtures.PodNames(job) {
		objects = append(objects, asListed(fixtures.NewPod(job, pod, second).Running(60), execution))
	}
	return objects
}

func asListed(pod fixtures.Pod, execution string) *corev1.Pod {
	pod.TypeMeta, pod.Labels["execution-id"] = metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, execution
	return pod.Pod
}

// twoNamespaces has a job of each kind in execution abc, beside a pod of a plain task and other executions.
func twoNamespaces(t *testing.T) []client.Object {
	plain := launched(t, "elastic-1-str", "dev", "abc-plain-0", 0)
	plain[0].SetAnnotations(nil)
	return slices.Concat(
		plain,
		launched(t, "elastic-2-defaults", "prod", "xyz-n0-0", 0),
		launched(t, "elastic-2-defaults", "dev", "abc-n0-0", 30),
		launched(t, "mpi", "dev", "abc-n1-0", 10),
		launched(t, "elastic-1-str", "dev", "abc-n2-0", 20),
		launched(t, "elastic-2-defaults", "dev", "def-n0-0", 40),
	)
}

func dumpOf(objects []client.Object) string {
	return text(json.Marshal(map[string]any{"kind": "List", "items": objects}))
}

// apiServer gives pages of one object, and fails the requests for some resources with a status code.
type apiServer struct {
	objects []client.Object
	failing map[string]int
}

func (s apiServer) start(t *testing.T) {
	api := http.NewServeMux()
	for _, group := range []string{"/api/v1", "/apis/kubeflow.org/v1"} {
		for _, route := range []string{"/{resource}", "/namespaces/{namespace}/{resource}", "/namespaces/{namespace}/{resource}/{name}"} {
			api.Handle(group+route, s)
		}
	}
	server := httptest.NewServer(api)
	t.Cleanup(server.Close)
	t.Setenv("KUBECONFIG", saved(t, fmt.Sprintf(
		`{current-context: c, clusters: [{name: c, cluster: {server: %q}}], contexts: [{name: c, context: {cluster: c, namespace: dev}}]}`, server.URL)))
}

func (s apiServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	found := slices.DeleteFunc(slices.Clone(s.objects), func(object client.Object) bool { return !asksFor(r, object) })
	w.Header().Set("Content-Type", "application/json")
	switch code := s.failing[r.PathValue("resource")]; {
	case code != 0:
		http.Error(w, http.StatusText(code), code)
	case r.PathValue("name") == "":
		_ = json.NewEncoder(w).Encode(page(r, found))
	case len(found) == 0:
		http.NotFound(w, r)
	default:
		_ = json.NewEncoder(w).Encode(found[0])
	}
}

func asksFor(r *http.Request, object client.Object) bool {
	selector, err := labels.Parse(r.FormValue("labelSelector"))
	return err == nil && selector.Matches(labels.Set(object.GetLabels())) &&
		r.PathValue("resource") == strings.ToLower(object.GetObjectKind().GroupVersionKind().Kind)+"s" &&
		slices.Contains([]string{"", object.GetNamespace()}, r.PathValue("namespace")) &&
		slices.Contains([]string{"", object.GetName()}, r.PathValue("name"))
}

func page(r *http.Request, found []client.Object) map[string]any {
	start, _ := strconv.Atoi(r.FormValue("continue"))
	if !r.Form.Has("limit") || len(found[start:]) <= 1 {
		return map[string]any{"items": found[start:]}
	}
	return map[string]any{"items": found[start : start+1], "metadata": metav1.ListMeta{Continue: strconv.Itoa(start + 1)}}
}

// listed returns each job as NAMESPACE/EXECUTION/NAME.
func listed(t *testing.T, got result) (jobs []string) {
	var listing struct {
		Items []struct{ Namespace, Name, Execution, Phase string }
	}
	require.NoError(t, json.Unmarshal([]byte(got.stdout), &listing), got.stderr)
	require.NotNil(t, listing.Items)
	for _, job := range listing.Items {
		require.Equal(t, "PhaseRunning", job.Phase)
		jobs = append(jobs, path.Join(job.Namespace, job.Execution, job.Name))
	}
	return jobs
}

var jobsOfABC = []string{"dev/abc/abc-n1-0", "dev/abc/abc-n2-0", "dev/abc/abc-n0-0"}

func TestAClusterAndItsDumpGiveTheSameJobs(t *testing.T) {
	objects := twoNamespaces(t)
	apiServer{objects: objects}.start(t)
	for args, want := range map[string][]string{
		"abc":    jobsOfABC,
		"def":    {"dev/def/def-n0-0"},
		"-A xyz": {"prod/xyz/xyz-n0-0"},
		"-n dev": append(slices.Clone(jobsOfABC), "dev/def/def-n0-0"),
		"-A":     append(slices.Clone(jobsOfABC), "dev/def/def-n0-0", "prod/xyz/xyz-n0-0"),
	} {
		for _, from := range []string{"", " -f -"} {
			t.Run(args+from, func(t *testing.T) {
				got := run(t, dumpOf(objects), strings.Fields("explain -o json "+args+from)...)
				require.Equal(t, result{stdout: got.stdout}, got)
				require.Equal(t, want, listed(t, got))
			})
		}
	}
}

func TestAnExecutionIsEachOfItsJobsInTurn(t *testing.T) {
	objects := twoNamespaces(t)
	apiServer{objects: objects}.start(t)
	for _, command := range []string{"explain ", "explain -f - "} {
		explain := func(name string) string { return run(t, dumpOf(objects), strings.Fields(command+name)...).stdout }
		require.Contains(t, explain("abc"), "MPIJob abc-n1-0: Running")
		require.Equal(t, explain("abc-n1-0")+"\n---\n\n"+explain("abc-n2-0")+"\n---\n\n"+explain("abc-n0-0"), explain("abc"))
		require.Equal(t, "Namespace: prod\n"+explain("-n prod xyz-n0-0"), explain("-A xyz"))
	}
}

func TestAJobWinsOverAnExecutionOfItsName(t *testing.T) {
	objects := append(twoNamespaces(t), launched(t, "elastic-1-str", "dev", "abc", 0)...)
	apiServer{objects: objects}.start(t)
	for _, command := range []string{"explain -o json abc", "explain -o json -f - abc"} {
		require.Len(t, explained(t, run(t, dumpOf(objects), strings.Fields(command)...)).Pods, 1)
	}
}

func TestTheTableOfJobs(t *testing.T) {
	failed := launched(t, "elastic-1-str", "prod", "xyz-n0-0", 0)
	pod := fixtures.NewPod(failed[0], "pod", 0).Running(1).Exited(137, 90).OOMKilled()
	content := dumpOf(append(launched(t, "elastic-2-defaults", "dev", "abc-n0-0", 30), pod.Pod))
	require.Equal(t, result{stdout: `NAMESPACE   NAME       KIND         EXECUTION   PHASE              AGE   REASON
dev         abc-n0-0   PyTorchJob   abc         Running            60s   2 of 2 workers running
prod        xyz-n0-0   Pod          xyz         RetryableFailure   90s   OOMKilled
`}, run(t, content, "explain", "-f", "-"))

	apiServer{objects: twoNamespaces(t)}.start(t)
	require.Regexp(t, `^NAME +KIND .*\n(\w+-n\d-0 .*\n){4}$`, run(t, "", "explain").stdout)
}

func TestFindingNoJobs(t *testing.T) {
	objects := twoNamespaces(t)
	apiServer{objects: objects}.start(t)
	require.Equal(t, result{stderr: "No jobs found in namespace idle.\n"}, run(t, "", "explain", "-n", "idle"))
	require.Empty(t, listed(t, run(t, "", "explain", "-n", "idle", "-o", "json")))
	for args, cause := range map[string]string{
		"xyz":               "named xyz, and no job of an execution with that name",
		"pytorchjob/abc":    "has no PyTorchJob, MPIJob, PodTemplate or Pod named abc",
		"abc,a!=b":          "has no PyTorchJob, MPIJob, PodTemplate or Pod named",
		"-A abc-n0-0":       "use -n instead of -A",
		"abc-n0-0-worker-0": "one pod of PyTorchJob abc-n0-0",
		"-f - -n dev other": "it has no job other, and no job of an execution",
		"-f - -n dev xyz":   "nothing matches in namespace dev; without -n there are matches in: prod",
		"-f - -n idle":      "nothing matches in namespace idle; without -n there are matches in: dev, prod",
	} {
		got := run(t, dumpOf(objects), strings.Fields("explain "+args)...)
		require.Equal(t, result{code: 1, stderr: got.stderr}, got)
		require.Contains(t, got.stderr, cause)
	}
}

func TestAKindThatCannotBeListed(t *testing.T) {
	explain := func(code int, execution string) result {
		apiServer{twoNamespaces(t), map[string]int{"mpijobs": code}}.start(t)
		return run(t, "", "explain", "-o", "json", execution)
	}
	notInstalled, denied := explain(http.StatusNotFound, "abc"), explain(http.StatusForbidden, "abc")
	require.Equal(t, jobsOfABC[1:], listed(t, notInstalled))
	require.Empty(t, notInstalled.stderr)
	require.Equal(t, jobsOfABC[1:], listed(t, denied))
	require.Regexp(t, "^Warning: some jobs may be missing: .*mpijobs", denied.stderr)

	for _, got := range []result{explain(http.StatusForbidden, "other"), explain(http.StatusInternalServerError, "abc")} {
		require.Equal(t, 1, got.code)
		require.Regexp(t, "^Error: .*mpijobs", got.stderr)
	}
}

func TestAJobThatCannotBeReadHidesNoOther(t *testing.T) {
	damaged := launched(t, "elastic-2-defaults", "dev", "abc-n3-0", 0)
	damaged[0].SetAnnotations(map[string]string{terms.Annotation: "x"})
	got := run(t, dumpOf(append(twoNamespaces(t), damaged...)), "explain", "-o", "json", "-f", "-", "abc")
	require.Equal(t, 1, got.code)
	require.Equal(t, jobsOfABC, listed(t, got))
	require.Contains(t, got.stderr, "job abc-n3-0: annotation")
}

func TestANameInTwoNamespacesOfADump(t *testing.T) {
	content := dumpOf(append(twoNamespaces(t), launched(t, "elastic-1-str", "prod", "abc-n0-0", 0)...))
	require.Contains(t, run(t, content, "explain", "-f", "-", "abc-n0-0").stderr, "in these namespaces: dev, prod; choose with -n")
	require.Contains(t, run(t, content, "explain", "-f", "-", "-n", "prod", "abc-n0-0").stdout, "Pod abc-n0-0: Running")
}
