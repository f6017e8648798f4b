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
	"reflect"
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

// train returns once the task's code runs.
func (s *scenario) train(task training.Task) *scenario {
	s.t.Helper()
	task.Steps = longRun
	s.submit(task).await("the task to run", func() bool {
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
	t.Parallel()
	for name, task := range map[string]training.Task{
		"elastic":             {Launcher: training.Flytekit, Min: 2, Max: 2},
		"1:1":                 {Launcher: training.Flytekit, Min: 1, Max: 1},
		"master plus workers": {Launcher: training.Flytekit, Workers: 1},
		"mpi":                 staticMPI(""),
		"mpi with a bug":      staticMPI("bug@worker-1"),
	} {
		t.Run(name, func(t *testing.T) {
			s := withOperator.underStock().prepare(t, nil).train(task)
			require.NotContains(t, s.lastPlugin(), "elastic")
			s.restartPropeller(cluster.Elastic, cluster.WithRuntime)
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

var (
	firstRelease = flag.String("first-release", "", "a folder with the flytepropeller of the release that had no runtime")
	lastRelease  = flag.String("last-release", "", "a folder with the programs of the last release")
)

func (on platform) ofRelease(t *testing.T, folder string) platform {
	t.Helper()
	if on.release = folder; folder == "" {
		t.Skip("make e2e builds the release")
	}
	return on
}

func (s *scenario) upgrade(config string) {
	s.t.Helper()
	s.upgradedAt = time.Now()
	s.restartPropeller(cluster.Elastic, config)
}

func TestUpgradingFromTheFirstRelease(t *testing.T) {
	t.Parallel()
	on := withoutRuntime.ofRelease(t, *firstRelease)
	for name, task := range map[string]training.Task{
		"flytekit": {Launcher: training.Flytekit, Min: 2, Max: 3, MaxRestarts: 3},
		"torchrun": {Launcher: training.Torchrun, Min: 2, Max: 3, MaxRestarts: 3},
		"pod":      {Launcher: training.Flytekit, Min: 1, Max: 1},
	} {
		t.Run(name, func(t *testing.T) {
			s, evictions := on.prepare(t, nil).train(task), 0
			outlive := func(worker string) {
				s.awaitWorld(3, time.Time{})
				s.awaitWorld(3, s.resumed(s.evict(s.pod(worker))).At())
				evictions++
			}
			if task.Launcher == training.Torchrun {
				outlive("worker-0")
			}
			if s.upgrade(""); task.Max > 1 {
				outlive("worker-1")
			}
			s.release().succeeds(0)
			s.tookEveryStep(longRun)
			joins := slices.DeleteFunc(s.Events(), func(e cluster.Event) bool { return !strings.Contains(training.Describe(e), "joined as") })
			require.Len(t, joins, evictions)
		})
	}
	// That release starts spares without the runtime. An unused one ends with an error.
	t.Run("a spare", func(t *testing.T) {
		s := on.prepare(t, nil).train(training.Task{Launcher: training.Flytekit, Min: 2, Max: 2, MaxRestarts: 3, Options: spares("1")})
		s.awaitReason("and 1 spare")
		s.awaitStep(1)
		s.upgrade(cluster.WithRuntime)
		s.hasWorkers(3)
		s.release().succeeds(0)
		s.tookEveryStep(longRun)
	})
}

func TestUpgradingFromTheLastRelease(t *testing.T) {
	t.Parallel()
	const image = "localhost/runtime:released"
	on := withOperator.ofRelease(t, *lastRelease).withRuntimeImage(image)
	require.NoError(t, local.LoadRuntime(t.Context(), image, *lastRelease))
	for _, backend := range []string{"pods", "operator"} {
		t.Run(backend, func(t *testing.T) {
			s := on.prepare(t, nil).train(training.Task{Launcher: training.Torchrun, Min: 2, Max: 2, Options: map[string]string{"spares": "1", "backend": backend}})
			s.resumed(s.evict(s.awaitStep(2).Pod)) // FlyteAdmin drops some of that release's events
			s.upgrade(cluster.WithRuntime)
			s.outlivesRankZero(s.evict, "was told to stop")
			s.release().succeeds(0)
			s.tookEveryStep(longRun)
			require.Contains(t, s.lastEvent(), "2 restarts")
		})
	}
	for backend, keepState := range map[string]string{"pods": "auto", "operator": "checkpoint"} {
		t.Run("only propeller, with "+backend, func(t *testing.T) {
			task := savingTask("loop", 2, 2)
			task.Options = map[string]string{"spares": "1", "backend": backend, "keep-state": keepState}
			s := withOperator.withRuntimeImage(image).start(t, task)
			s.awaitStep(3)
			s.outlivesRankZero(s.evict, "was told to stop. The ranks saved first")
			s.release().succeeds(0)
			s.redidNoStep()
		})
	}
}

// This is the procedure in docs/install.md. Without it, the stock plugins would not see these tasks' errors or ends.
func TestRollingBackToStock(t *testing.T) {
	notInSmokeTest(t)
	t.Run("alone", func(t *testing.T) {
		ended := withoutRuntime.with("plugins: {k8s: {inject-finalizer: true}}").start(t, training.Task{Min: 1, Max: 1, Command: []string{"true"}})
		ended.succeeds(0)
		raises := map[*scenario]bool{}
		for _, task := range []training.Task{
			{Launcher: training.Flytekit, Min: 1, Max: 1},
			{Launcher: training.Flytekit, Min: 2, Max: 3, MaxRestarts: 1},
			{Launcher: training.Flytekit, Min: 2, Max: 2, Function: "without_output", Fault: "late-bug@"},
			staticMPI("bug@worker-1"),
		} {
			raises[ended.another(nil).train(task)] = task.Fault != ""
		}

		ended.Propeller.Kill()
		output, err := exec.CommandContext(t.Context(), local.Checkout("config", "hand-back.sh"), "--cache-dir="+t.TempDir()).CombinedOutput()
		require.NoError(t, err, "%s", output)
		for s := range raises {
			s.freed(s.Job(0))
		}
		require.NoError(t, ended.get(ended.Job(0), &corev1.Pod{}), "a task that has ended keeps its log")
		ended.restartPropeller(cluster.Stock, "")

		for s := range raises {
			s.awaitReason("ResourceDeletedExternally (SYSTEM)")
			s.release()
		}
		for s, raised := range raises {
			result := s.ends()
			require.Equal(t, !raised, result.Succeeded, result.Message)
			if raised {
				require.Contains(t, result.Message, "the batch has no labels")
			}
		}
	})
}

func TestTheImageRunsPropellerAsAPod(t *testing.T) {
	notInSmokeTest(t)
	s := withOperator.prepare(t, nil)
	remove, err := s.Propeller.MoveIntoPod(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, remove(context.Background())) })

	s.submit(training.Task{Launcher: training.Flytekit, Min: 2, Max: 3, MaxRestarts: 1}).succeeds(0)
	s.tookEveryStep(4)
	for _, program := range []string{"flytepropeller-manager", "kubectl-flyte", "flyte-elastic"} {
		usage, err := local.Kubectl(t.Context(), "exec", "--namespace=flyte", "flytepropeller", "--", program, "--help")
		require.NoError(t, err)
		require.Contains(t, usage, "Usage:")
	}
}

func TestPluginOverrideTriesItOnOneExecution(t *testing.T) {
	notInSmokeTest(t)
	s := withoutRuntime.underStock().prepare(t, nil)
	require.NoError(t, s.Submit(t.Context(), training.Task{Min: 1, Max: 1, Command: []string{"true"}}, workflows.Execution{Plugin: "elastic"}))
	s.succeeds(0)
	require.Equal(t, "elastic", s.lastPlugin())
}

// Propeller is killed each time that it has sent an event, which is just before it saves what it did.
func TestKillingPropellerCreatesNoSecondObject(t *testing.T) {
	notInSmokeTest(t)
	t.Parallel()
	for name, task := range map[string]training.Task{
		"pod": {Launcher: training.Torchrun, Min: 1, Max: 1},
		"job": {Launcher: training.Torchrun, Min: 2, Max: 2, Options: map[string]string{"rendezvous": "dedicated"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := withoutRuntime.prepare(t, nil)
			created := s.watchCreations()
			killed, seen := make(chan struct{}, 100), map[string]bool{}
			local.Admin.OnEvent(s.Name, func(event cluster.Event) {
				if key := training.Describe(event); !seen[key] {
					seen[key] = true
					s.Propeller.Kill()
					killed <- struct{}{}
				}
			})
			defer local.Admin.OnEvent(s.Name, nil)
			s.submit(task)
			kills := 0
			s.await("the workflow's end", func() bool {
				select {
				case <-killed:
					kills++
					require.NoError(t, s.Propeller.Restart())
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
	t.Parallel()
	for name, c := range map[string]struct {
		on    platform
		nodes int
	}{"pods": {withOperator, 1}, "pods without the runtime": {withoutRuntime, 1}, "jobs": {withOperator, 2}} {
		t.Run(name, func(t *testing.T) {
			s := c.on.prepare(t, nil)
			task := training.Task{
				Min: c.nodes, Max: c.nodes, MaxRestarts: 1,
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
	installOperator(t)
	propeller := local.NewPropeller(newName())
	t.Cleanup(propeller.Kill)
	for config, want := range map[string]string{
		"plugins: {elastic: {defalts: {spares: 1}}}":     "plugins.elastic.defalts: unknown key",
		"plugins: {elastic: {defaults: {spares: many}}}": "plugins.elastic.defaults[spares]",
	} {
		require.ErrorContains(t, propeller.Start(t.Context(), cluster.Elastic, config), want)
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
	require.ErrorContains(t, propeller.Start(t.Context(), cluster.Elastic, ""), "may not update pytorchjobs/status")
}

func TestExplainAndMetrics(t *testing.T) {
	notInSmokeTest(t)
	s := withoutRuntime.startOnMachines(t, 1, training.Task{Min: 2, Max: 2, Command: []string{"sleep", "600"}, Options: map[string]string{"start-gate": "false"}})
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
	s.awaitMatch(`1 of 2 workers running; worker-1: 0/\d+ nodes`)
	live := explain("-n", s.Name, s.Job(0))
	require.Equal(t, "PhaseInitializing", live.Phase)
	require.Contains(t, live.Message, "Insufficient example.com/machine")
	require.Len(t, live.Pods, 2)

	// The scheduler's message counts the nodes, which other scenarios add and remove.
	s.await("a dump to say the same", func() bool {
		dump, err := local.Kubectl(t.Context(), "get", "pytorchjob,pods", "-n", s.Name, "-o", "yaml")
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(s.File("dump.yaml"), []byte(dump), 0o644))
		return reflect.DeepEqual(explain("-n", s.Name, s.Job(0)), explain("-f", s.File("dump.yaml")))
	})

	s.evict(s.pod("worker-0"))
	s.fails("Preempted", system)
	require.Equal(t, "Preempted", explain("-n", s.Name, s.Job(0)).Code)
	metrics, err := s.Propeller.Page(t.Context(), "metrics")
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
