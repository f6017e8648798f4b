//go:build e2e

package e2e

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/flyteorg/flyte/flytepropeller/pkg/apis/flyteworkflow/v1alpha1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/flyte-elastic/flyte-elastic/test/internal/cluster"
	"github.com/flyte-elastic/flyte-elastic/test/internal/training"
)

// platform is an installation of Flyte. No option names the back end: that follows from the kinds that the cluster has.
type platform struct {
	operator bool
	// plugins are Elastic unless they are set, and release is the folder of an earlier propeller.
	plugins         cluster.Plugins
	config, release string
	// mostlyWaits has a scenario start out of turn, or it would end long after the others.
	mostlyWaits bool
}

var (
	ownPods        = platform{config: cluster.WithRuntime}
	withOperator   = platform{operator: true, config: cluster.WithRuntime}
	withoutRuntime = platform{operator: true}

	runs       atomic.Int32
	installing sync.Mutex
)

func (on platform) with(config string) platform {
	on.config = config
	return on
}

func (on platform) withRuntimeImage(image string) platform {
	return on.with(strings.Replace(cluster.WithRuntime, cluster.RuntimeImage, image, 1))
}

func (on platform) underStock() platform {
	on.plugins = cluster.Stock
	return on
}

func (on platform) mostlyWaiting() platform {
	on.mostlyWaits = true
	return on
}

func forEachLauncher(t *testing.T, test func(*testing.T, training.Launcher)) {
	t.Helper()
	for _, launcher := range training.Launchers {
		t.Run(string(launcher), func(t *testing.T) { test(t, launcher) })
	}
}

// leaveTorchrunToOwnPods is for a scenario in which the operator sees nothing of the launcher.
func (on platform) leaveTorchrunToOwnPods(t *testing.T, launcher training.Launcher) {
	t.Helper()
	if on.operator && launcher == training.Torchrun {
		t.Skip("TestOwnPods has it")
	}
}

// prepare makes the test parallel, waits for its turn, and gives it a namespace and a propeller of its own.
// So a test that changes the cluster for all does that in a parent which is not parallel.
func (on platform) prepare(t *testing.T, namespaceLabels map[string]string) *scenario {
	t.Helper()
	t.Parallel()
	onceOnly(t)
	if !on.mostlyWaits {
		awaitTurn(t)
	}
	if on.operator {
		installOperator(t)
	}
	name := newName()
	propeller := local.NewPropeller(name)
	t.Cleanup(propeller.Kill)
	if on.release != "" {
		require.NoError(t, propeller.StartRelease(t.Context(), on.release, on.config))
	} else {
		require.NoError(t, propeller.Start(t.Context(), cmp.Or(on.plugins, cluster.Elastic), on.config))
	}
	return newScenario(t, on, propeller, name, namespaceLabels)
}

func (on platform) start(t *testing.T, task training.Task) *scenario {
	t.Helper()
	return on.prepare(t, nil).submit(task)
}

// startOnMachines gives each worker one of a number of machines that no other scenario can take.
func (on platform) startOnMachines(t *testing.T, count int, task training.Task) *scenario {
	t.Helper()
	s := on.prepare(t, nil)
	s.setMachines(count)
	task.Machine = s.machine()
	return s.submit(task)
}

// another prepares one more run for the same propeller and machines.
func (s *scenario) another(namespaceLabels map[string]string) *scenario {
	s.t.Helper()
	return newScenario(s.t, s.on, s.Propeller, newName(), namespaceLabels)
}

func newName() string { return fmt.Sprint("run", runs.Add(1)) }

func newScenario(t *testing.T, on platform, propeller *cluster.Propeller, name string, namespaceLabels map[string]string) *scenario {
	t.Helper()
	run, err := training.NewRun(t.Context(), propeller, name, namespaceLabels)
	require.NoError(t, err)
	s, start := &scenario{Run: run, t: t, on: on}, time.Now()
	t.Cleanup(func() {
		for _, event := range s.Events() {
			t.Logf("%s %5.1fs attempt %d %s", s.Name, event.Received.Sub(start).Seconds(), event.GetRetryAttempt(), training.Describe(event))
		}
		require.NoError(t, run.Close(context.Background()))
		// Its propeller has to let go of the workflow, unless the scenario has failed with none running.
		_ = training.Await(context.Background(), 20*time.Second, func() bool { return s.hasNone(&v1alpha1.FlyteWorkflowList{}) })
	})
	return s
}

// restartPropeller puts this build's in the place of the one that runs.
func (s *scenario) restartPropeller(plugins cluster.Plugins, config string) {
	s.t.Helper()
	require.NoError(s.t, s.Propeller.Start(s.t.Context(), plugins, config))
}

func (s *scenario) machine() corev1.ResourceName {
	return cluster.Machine + "-" + corev1.ResourceName(s.Propeller.Shard)
}

func (s *scenario) setMachines(count int) {
	s.t.Helper()
	require.NoError(s.t, local.SetMachines(s.t.Context(), s.machine(), count))
}

func installOperator(t *testing.T) {
	t.Helper()
	installing.Lock()
	defer installing.Unlock()
	if !local.OperatorInstalled() {
		require.NoError(t, local.StartOperator(t.Context()))
	}
}

func removeOperator(t *testing.T) {
	t.Helper()
	require.NoError(t, local.RemoveOperator(t.Context()))
}

func restartOperator(t *testing.T, flags ...string) {
	t.Helper()
	require.NoError(t, local.StartOperator(t.Context(), flags...))
	t.Cleanup(func() { require.NoError(t, local.StartOperator(context.Background())) })
}
