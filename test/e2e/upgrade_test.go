//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"flag"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-elastic/flyte-elastic/test/internal/cluster"
	"github.com/flyte-elastic/flyte-elastic/test/internal/training"
	"github.com/flyte-elastic/flyte-elastic/test/workflows"
)

// startTraining returns once the task's code runs.
func startTraining(t *testing.T, task training.Task) *scenario {
	t.Helper()
	task.Steps = longRun
	s := start(t, task)
	s.await("the task to run", func() bool {
		_, err := os.Stat(s.File(s.pod("worker-1")))
		return err == nil || s.LastStep().Step > 0
	})
	return s
}

func (s *scenario) lastPlugin() string {
	events := s.Events()
	return events[len(events)-1].GetMetadata().GetPluginIdentifier()
}

func TestTakingOverFromStock(t *testing.T) {
	notInSmokeTest(t)
	withOperator(t)
	for name, task := range map[string]training.Task{
		"elastic":             {Launcher: training.Flytekit, Min: 2, Max: 2},
		"1:1":                 {Launcher: training.Flytekit, Min: 1, Max: 1},
		"master plus workers": {Launcher: training.Flytekit, Workers: 1},
		"mpi":                 staticMPI(""),
		"mpi with a bug":      staticMPI("bug@worker-1"),
	} {
		t.Run(name, func(t *testing.T) {
			require.NoError(t, local.StartPropeller(t.Context(), cluster.Stock, ""))
			s := startTraining(t, task)
			require.NotContains(t, s.lastPlugin(), "elastic")
			require.NoError(t, local.StartPropeller(t.Context(), cluster.Elastic, ""))
			s.capture("stock-" + name)
			if s.release(); task.Fault == "" {
				s.succeeds(0)
			} else {
				s.fails("USER:RuntimeError", user, "ValueError: the batch has no labels")
			}
			require.Contains(t, s.lastPlugin(), "elastic")
		})
	}
}

var released = flag.String("released", "", "a folder with the flytepropeller of an earlier release, to upgrade from")

func TestUpgradingFromARelease(t *testing.T) {
	if *released == "" {
		t.Skip("needs -released")
	}
	withOperator(t)
	for name, task := range map[string]training.Task{
		"flytekit": {Launcher: training.Flytekit, Min: 2, Max: 3, MaxRestarts: 3},
		"torchrun": {Launcher: training.Torchrun, Min: 2, Max: 3, MaxRestarts: 3},
		"pod":      {Launcher: training.Flytekit, Min: 1, Max: 1},
	} {
		t.Run(name, func(t *testing.T) {
			require.NoError(t, local.StartRelease(t.Context(), *released))
			s, evictions := startTraining(t, task), 0
			outlive := func(worker string) {
				s.awaitWorld(3, time.Time{})
				s.awaitWorld(3, s.resumed(s.evict(s.pod(worker))).At())
				evictions++
			}
			if task.Launcher == training.Torchrun {
				outlive("worker-0")
			}
			s.upgradedAt = time.Now()
			require.NoError(t, local.StartPropeller(t.Context(), cluster.Elastic, ""))
			if task.Max > 1 {
				outlive("worker-1")
			}
			s.release().succeeds(0)
			s.tookEveryStep(longRun)
			joins := slices.DeleteFunc(s.Events(), func(e cluster.Event) bool { return !strings.Contains(training.Describe(e), "joined as") })
			require.Len(t, joins, evictions)
		})
	}
	// The release starts spares without the runtime. An unused one ends with an error.
	t.Run("a spare", func(t *testing.T) {
		require.NoError(t, local.StartRelease(t.Context(), *released))
		s := startTraining(t, training.Task{Launcher: training.Flytekit, Min: 2, Max: 2, MaxRestarts: 3, Options: spares("1")})
		s.awaitReason("and 1 spare")
		s.awaitStep(1)
		s.upgradedAt = time.Now()
		require.NoError(t, local.StartPropeller(t.Context(), cluster.Elastic, ""))
		s.hasWorkers(3)
		s.release().succeeds(0)
		s.tookEveryStep(longRun)
	})
}

// This is the procedure in docs/install.md. Without it, the stock plugins would not see these tasks' errors or ends.
func TestRollingBackToStock(t *testing.T) {
	notInSmokeTest(t)
	for name, task := range map[string]training.Task{
		"a Pod":                {Launcher: training.Flytekit, Min: 1, Max: 1},
		"the dedicated layout": {Launcher: training.Flytekit, Min: 2, Max: 3, MaxRestarts: 1},
		"a task that raises":   {Launcher: training.Flytekit, Min: 2, Max: 2, Function: "without_output", Fault: "late-bug@"},
		"mpi that raises":      staticMPI("bug@worker-1"),
	} {
		t.Run(name, func(t *testing.T) {
			withOperator(t)
			restartPropeller(t, cluster.Elastic, "plugins: {k8s: {inject-finalizer: true}}")
			ended := start(t, training.Task{Min: 1, Max: 1, Command: []string{"true"}})
			ended.succeeds(0)
			s := startTraining(t, task)

			local.Kill(cluster.Propeller)
			output, err := exec.CommandContext(t.Context(), local.Checkout("config", "hand-back.sh"), "--cache-dir="+t.TempDir()).CombinedOutput()
			require.NoError(t, err, "%s", output)
			s.freed(s.Job(0))
			require.NoError(t, ended.get(ended.Job(0), &corev1.Pod{}), "a task that has ended keeps its log")
			require.NoError(t, local.StartPropeller(t.Context(), cluster.Stock, ""))

			s.awaitReason("ResourceDeletedExternally (SYSTEM)")
			result := s.release().ends()
			require.Equal(t, task.Fault == "", result.Succeeded, result.Message)
			if task.Fault != "" {
				require.Contains(t, result.Message, "the batch has no labels")
			}
		})
	}
}

func TestTheImageRunsPropellerAsAPod(t *testing.T) {
	notInSmokeTest(t)
	withOperator(t)
	restartPropeller(t, cluster.Elastic, "")
	remove, err := local.MovePropellerIntoPod(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, remove(context.Background())) })

	s := start(t, training.Task{Launcher: training.Flytekit, Min: 2, Max: 3, MaxRestarts: 1})
	s.succeeds(0)
	s.tookEveryStep(4)
	for _, program := range []string{"flytepropeller-manager", "kubectl-flyte", "flyte-elastic"} {
		usage, err := local.Kubectl(t.Context(), "exec", "--namespace=flyte", "flytepropeller", "--", program, "--help")
		require.NoError(t, err)
		require.Contains(t, usage, "Usage:")
	}
}

func TestPluginOverrideTriesItOnOneExecution(t *testing.T) {
	notInSmokeTest(t)
	withOperator(t)
	restartPropeller(t, cluster.Stock, "")
	s := prepare(t, nil)
	require.NoError(t, s.Submit(t.Context(), training.Task{Min: 1, Max: 1, Command: []string{"true"}}, workflows.Execution{Plugin: "elastic"}))
	s.succeeds(0)
	require.Equal(t, "elastic", s.lastPlugin())
}

// Propeller is killed each time that it has sent an event, which is just before it saves what it did.
func TestKillingPropellerCreatesNoSecondObject(t *testing.T) {
	notInSmokeTest(t)
	withOperator(t)
	for name, task := range map[string]training.Task{
		"pod": {Launcher: training.Torchrun, Min: 1, Max: 1},
		"job": {Launcher: training.Torchrun, Min: 2, Max: 2, Options: map[string]string{"rendezvous": "dedicated"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := prepare(t, nil)
			created := s.watchCreations()
			killed, seen := make(chan struct{}, 100), map[string]bool{}
			local.Admin.OnEvent(func(event cluster.Event) {
				if key := training.Describe(event); !seen[key] {
					seen[key] = true
					local.Kill(cluster.Propeller)
					killed <- struct{}{}
				}
			})
			defer local.Admin.OnEvent(nil)
			s.submit(task)
			kills := 0
			s.await("the workflow's end", func() bool {
				select {
				case <-killed:
					kills++
					require.NoError(t, local.RestartPropeller())
				default:
				}
				return s.Result(t.Context()).Ended
			})
			s.succeeds(0)
			require.GreaterOrEqual(t, kills, 4)
			want := []string{s.Job(0)}
			if task.Max > 1 {
				want = append(want, s.pod("master-0"), s.pod("worker-0"), s.pod("worker-1"))
			}
			require.ElementsMatch(t, want, slices.Collect(maps.Values(created())))
		})
	}
}

func TestMapTask(t *testing.T) {
	notInSmokeTest(t)
	withOperator(t)
	for name, nodes := range map[string]int{"pods": 1, "jobs": 2} {
		t.Run(name, func(t *testing.T) {
			s := prepare(t, nil)
			task := training.Task{
				Min: nodes, Max: nodes, MaxRestarts: 1,
				Command: []string{"sh", "-c", `E2E_RUN=$E2E_RUN/{{.inputs.part}}; mkdir -p $E2E_RUN; exec torchrun -m scenario`},
				Edit: func(template *core.TaskTemplate) {
					template.Interface.Inputs = &core.VariableMap{Variables: map[string]*core.Variable{"part": {Type: &core.LiteralType{
						Type: &core.LiteralType_CollectionType{CollectionType: &core.LiteralType{Type: &core.LiteralType_Simple{Simple: core.SimpleType_STRING}}},
					}}}}
				},
			}
			require.NoError(t, s.Submit(t.Context(), task, workflows.Execution{Map: true, Inputs: map[string]any{"part": []any{"a", "b"}}}))
			s.succeeds(0)
			require.FileExists(t, s.File("a/progress"))
			require.FileExists(t, s.File("b/progress"))
		})
	}
}

func TestStartUpNamesWhatIsWrong(t *testing.T) {
	notInSmokeTest(t)
	restartPropeller(t, cluster.Elastic, "")
	for config, want := range map[string]string{
		"plugins: {elastic: {defalts: {spares: 1}}}":     "plugins.elastic.defalts: unknown key",
		"plugins: {elastic: {defaults: {spares: many}}}": "plugins.elastic.defaults[spares]",
	} {
		require.ErrorContains(t, local.StartPropeller(t.Context(), cluster.Elastic, config), want)
	}

	rbac := local.Checkout("config", "rbac.yaml")
	rights, err := os.ReadFile(rbac)
	require.NoError(t, err)
	fewer := filepath.Join(t.TempDir(), "rbac.yaml")
	require.NoError(t, os.WriteFile(fewer, []byte(strings.Replace(string(rights), "pytorchjobs/status, ", "", 1)), 0o644))
	_, err = local.Kubectl(t.Context(), "apply", "-f", fewer)
	require.NoError(t, err)
	t.Cleanup(func() {
		_, err := local.Kubectl(context.Background(), "apply", "-f", rbac)
		require.NoError(t, err)
	})
	require.ErrorContains(t, local.StartPropeller(t.Context(), cluster.Elastic, ""), "may not update pytorchjobs/status")
}

func TestExplainAndMetrics(t *testing.T) {
	notInSmokeTest(t)
	setMachines(t, 1)
	s := start(t, training.Task{Min: 2, Max: 2, Command: []string{"sleep", "600"}, NeedsMachine: true, Options: map[string]string{"start-gate": "false"}})
	explain := func(args ...string) (verdict struct {
		Phase, Code, Message string
		Pods                 []struct{ State string }
	},
	) {
		text, err := exec.CommandContext(t.Context(), "flyte-elastic", append([]string{"explain", "-o", "json"}, args...)...).Output()
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(text, &verdict))
		return verdict
	}
	s.awaitReason("1 of 2 workers running; worker-1: 0/1 nodes")
	live := explain("-n", s.Name, s.Job(0))
	require.Equal(t, "PhaseInitializing", live.Phase)
	require.Contains(t, live.Message, "Insufficient example.com/machine")
	require.Len(t, live.Pods, 2)

	dump, err := local.Kubectl(t.Context(), "get", "pytorchjob,pods", "-n", s.Name, "-o", "yaml")
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(s.File("dump.yaml"), []byte(dump), 0o644))
	require.Equal(t, live, explain("-f", s.File("dump.yaml")))

	s.evict(s.pod("worker-0"))
	s.fails("Preempted", system)
	require.Equal(t, "Preempted", explain("-n", s.Name, s.Job(0)).Code)
	metrics, err := local.PropellerPage(t.Context(), "metrics")
	require.NoError(t, err)
	for _, series := range []string{`tasks_total{shape="PyTorchJob"}`, `verdicts_total{code="Preempted"}`, `worker_losses_total{cause="evicted"}`} {
		require.Contains(t, metrics, "\nflyte:propeller:all:node:elastic:"+series)
	}
}

// watchCreations returns a function that names every job and pod that the namespace has had, by UID.
func (s *scenario) watchCreations() func() map[string]string {
	history := s.record(&corev1.PodList{}, &kubeflowv1.PyTorchJobList{})
	return func() map[string]string {
		created := map[string]string{}
		for _, change := range history() {
			if object, ok := change.Object.(client.Object); ok {
				created[string(object.GetUID())] = object.GetName()
			}
		}
		return created
	}
}
