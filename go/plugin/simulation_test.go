package plugin

import (
	"context"
	"flag"
	"fmt"
	"strings"
	"testing"

	pluginscore "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/plan"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/simulation"
)

var (
	simulatedFaults = flag.Int("faults", 500, "how many faults TestSimulation injects")
	firstSeed       = flag.Uint64("first-seed", 1, "the seed with which TestSimulation begins")
	replayedSeed    = flag.Uint64("seed", 0, "have TestSimulation play only this seed, and print what happens")
)

func simulatedPlugin() simulation.Loader {
	scope := fixtures.Scope()
	metrics, usage := newMetrics(scope), newUsageMetrics(scope)
	return func(ctx context.Context, around simulation.Surroundings) (pluginscore.Plugin, error) {
		p := &plugin{
			flavor: flavors[0], config: fixtures.WithRuntime, clock: around.Clock, metrics: metrics, usage: usage,
			cluster:      &cluster{cache: around.Cache, live: around.Live, clientset: around.Clientset, events: &record.FakeRecorder{}},
			managers:     map[plan.Shape]manager{plan.ShapeOwnPods: bareManager{api: around.Live}},
			watch:        newWatch(flavors[0].shapes, around.Wake, around.Clock),
			suspectNodes: cache.NewLRUExpireCacheWithClock(maxExecutions, around.Clock),
		}
		return p, p.watch.start(ctx, around.Cache)
	}
}

// bareManager stands in for propeller's, whose goroutines and metrics would outlive each simulated restart.
type bareManager struct {
	manager
	api client.Client
}

func (m bareManager) Handle(ctx context.Context, task pluginscore.TaskExecutionContext) (pluginscore.Transition, error) {
	object, err := builder{}.BuildResource(ctx, task)
	if err == nil {
		err = client.IgnoreAlreadyExists(m.api.Create(ctx, object))
	}
	return pluginscore.DoTransition(pluginscore.PhaseInfoQueuedWithTaskInfo(0, "", nil)), err
}

func (bareManager) Finalize(context.Context, pluginscore.TaskExecutionContext) error { return nil }

func TestSimulation(t *testing.T) {
	load := simulatedPlugin()
	if *replayedSeed != 0 {
		result := simulation.Run(t, *replayedSeed, load)
		fmt.Println(strings.Join(result.Transcript, "\n"))
		require.Empty(t, result.Violation)
		return
	}
	seed, total, largest, faults, verdicts := *firstSeed, 0, 0, map[string]int{}, map[string]int{}
	resumes := 0
	for ; total < *simulatedFaults; seed++ {
		result := simulation.Run(t, seed, load)
		if result.Violation != "" {
			t.Errorf("%s; see make simulate SEED=%d, of %d lines", result.Violation, seed, len(result.Transcript))
		}
		for kind, count := range result.Faults {
			faults[kind], total = faults[kind]+count, total+count
		}
		verdicts[result.Verdict]++
		largest, resumes = max(largest, result.Workers), resumes+result.Resumes
	}
	t.Logf("%d faults in %d attempts of up to %d workers, with %d resumes from a snapshot\nFaults: %v\nVerdicts: %v",
		total, seed-*firstSeed, largest, resumes, faults, verdicts)
	require.Positive(t, resumes)
}

func TestASeedReplaysExactly(t *testing.T) {
	load := simulatedPlugin()
	for seed := range uint64(10) {
		require.Equal(t, simulation.Run(t, seed, load), simulation.Run(t, seed, load))
	}
}
