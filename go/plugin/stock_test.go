package plugin

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-elastic/flyte-elastic/config"
	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/build"
	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/plan"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
	"github.com/flyte-elastic/flyte-elastic/test/workflows"
)

// intended lists every way in which our job may differ from the stock plugin's, by the path of the field.
var intended = map[string]string{
	`^\.metadata\.(labels\.team|annotations\.example\.com/cost-center)$`: "a pod template's labels and annotations reach the job",
	`^\.metadata\.annotations\.status\.flyte-elastic/terms$`:             "the job carries the terms by which it is judged",
	`^\.spec\.(elasticPolicy\.nProcPerNode|nprocPerNode)$`:               "the field in elasticPolicy is deprecated",
	`^\.spec\.elasticPolicy\.rdzvConf\.`:                                 "torchrun waits longer for its peers",
	`^\.spec\.runPolicy\.schedulingPolicy\.min(Available|Resources)`:     "a gang is the quorum, not every replica",
	`^\.spec\.runPolicy\.cleanPodPolicy$`:                                "it applies after the verdict, so that nothing kills an upload",
	`^\.spec\.slotsPerWorker$`:                                           "stock drops slots",
	`\.containers\.(pytorch|mpi)\.env\._F_(DES|WN)\.`:                    "each worker writes and signs its own error file",
	`\.containers\.log-shipper\.env\._F_WN\.`:                            "stock puts it on the first container, which is a sidecar",
	`\.containers\.pytorch\.env\.TORCH_DISABLE_SHARE_RDZV_TCP_STORE\.`:   "a joining agent must not stall the others",
	`\.containers\.pytorch\.terminationMessagePolicy$`:                   "a crash keeps its last lines when its log cannot be read",
	`\.initContainers\.start-gate\.`:                                     "workers wait for worker-0",
}

// fields flattens an object. Items of a list that have names go by those.
func fields(t *testing.T, object any) map[string]string {
	text, err := json.Marshal(object)
	require.NoError(t, err)
	var tree any
	require.NoError(t, json.Unmarshal(text, &tree))
	flat := map[string]string{}
	var walk func(string, any)
	walk = func(path string, node any) {
		switch node := node.(type) {
		case map[string]any:
			for key, child := range node {
				walk(path+"."+key, child)
			}
		case []any:
			for i, child := range node {
				if item, _ := child.(map[string]any); item["name"] != nil {
					walk(fmt.Sprint(path, ".", item["name"]), child)
				} else {
					walk(fmt.Sprint(path, ".", i), child)
				}
			}
		default:
			flat[path] = fmt.Sprint(node)
		}
	}
	walk("", tree)
	delete(flat, ".metadata.uid")
	return flat
}

func differences(t *testing.T, theirs, ours any) map[string]string {
	a, b, found := fields(t, theirs), fields(t, ours), map[string]string{}
	for _, path := range slices.Concat(slices.Collect(maps.Keys(a)), slices.Collect(maps.Keys(b))) {
		if a[path] != b[path] {
			found[path] = fmt.Sprintf("%q became %q", a[path], b[path])
		}
	}
	return found
}

func created(t *testing.T, plugin, name string, edits ...fixtures.Edit) client.Object {
	return launchWith(t, plugin, fixtures.Template(t, name, edits...)).object(firstAttempt)
}

func TestJobsAreStocksButForTheIntendedDifferences(t *testing.T) {
	unused := maps.Clone(intended)
	for _, name := range fixtures.TemplateNames(t) {
		template, options := fixtures.Template(t, name), []string{"single-node=job"}
		if template.GetCustom().GetFields()["elasticConfig"] != nil {
			options = append(options, "rendezvous=worker-0")
		}
		for path, change := range differences(t, created(t, "stock-"+template.GetType(), name), created(t, "", name, fixtures.Options(options...))) {
			known := false
			for pattern := range intended {
				if regexp.MustCompile(pattern).MatchString(path) {
					known = true
					delete(unused, pattern)
				}
			}
			if !known {
				t.Errorf("%s: %s: %s", name, path, change)
			}
		}
	}
	require.Empty(t, unused, "these differences no longer occur")
}

func TestAPodGetsWhatAPlainTasksPodGets(t *testing.T) {
	for _, name := range []string{elastic, "elastic-secrets", "elastic-pod-template", "elastic-container"} {
		t.Run(name, func(t *testing.T) {
			template := fixtures.Template(t, name)
			template.Type, template.Custom = "container", nil
			plain := launchWith(t, "stock-container", template).object(firstAttempt).(*corev1.Pod)
			ours := created(t, "", name, fixtures.Custom("elasticConfig: {maxReplicas: 1}"))
			for path, change := range differences(t, plain, ours) {
				require.Regexp(t, `\.env\.(PET_|TORCH_|PYTHONUNBUFFERED|_F_DES|_F_WN)|status.flyte-elastic/terms|primary_container_name|terminationMessagePolicy|^\.kind$`, path, change)
			}
		})
	}
}

func TestRenderShowsWhatIsCreated(t *testing.T) {
	for _, name := range fixtures.TemplateNames(t) {
		t.Run(name, func(t *testing.T) {
			task := fixtures.Task(t, fixtures.Template(t, name))
			draft, err := build.Prepare(t.Context(), task, config.Config{}, plan.Installed{Operator: true})
			require.NoError(t, err)
			const ofTheExecution = `^\.(apiVersion|kind|metadata\.(creationTimestamp|resourceVersion|ownerReferences))|` +
				`labels\.(execution-id|workflow-name|node-id|task-name|project|domain|shard-key|interruptible)$|\.env\.FLYTE_INTERNAL_|\.args\.\d+$`
			for path, change := range differences(t, draft.Object(task.Execution), created(t, "", name)) {
				require.Regexp(t, ofTheExecution, path, change)
			}
		})
	}
}

// An execution with this name gives its task's first attempt 50 characters, and Flyte's plugins make 54 of them.
const longExecution = "a2345678901234567890-trainBigModelOnManynodes"

func TestAJobIsFoundUnderEitherOfItsNames(t *testing.T) {
	const stockName = "a2345678901234567890-train-big-model-on-manynodes-n0-0"
	for name, c := range map[string]struct {
		workers         int
		launchedByStock bool
		want            string
	}{
		"ten workers fit stock's name":    {10, false, "^" + stockName + "$"},
		"eleven do not":                   {11, false, "^f[0-9a-f]{24}$"},
		"eleven are in flight under that": {11, true, "^" + stockName + "$"},
	} {
		t.Run(name, func(t *testing.T) {
			template := fixtures.Template(t, elastic, fixtures.Custom(fmt.Sprintf("elasticConfig: {maxReplicas: %d}", c.workers)))
			p := newPropeller(newFakeCluster(t).installOperator()).submit(workflows.Execution{Task: template})
			p.workflow.Name = longExecution
			if c.launchedByStock {
				job := fixtures.Object(t, template)
				job.SetName(stockName)
				p.put(job)
			}
			jobs := p.firstEvent().list(plan.ShapePyTorchJob)
			require.Len(t, jobs, 1)
			require.Regexp(t, c.want, jobs[0].GetName())

			p.start(jobs[0])
			require.NoError(t, p.restart())
			p.at(5)
			require.Equal(t, core.TaskExecution_RUNNING, p.settle().last().GetPhase(), strings.Join(p.timeline(), "\n"))

			require.NoError(t, p.restart())
			p.round()
			require.NoError(t, p.plugin.Abort(t.Context(), p.task))
			require.Empty(t, p.list(plan.ShapePyTorchJob))
		})
	}
}
