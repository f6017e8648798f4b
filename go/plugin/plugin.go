// Package plugin is the FlytePropeller plugin: the part that talks to propeller, Kubernetes and the blob store.
package plugin

import (
	"context"
	"errors"
	"fmt"
	"os"

	pluginscore "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	"github.com/flyteorg/flyte/flytestdlib/logger"
	"github.com/flyteorg/flyte/flytestdlib/storage"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/utils/clock"

	"github.com/flyte-elastic/flyte-elastic/config"
	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/input"
	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/plan"
)

// Entries returns the plugins, elastic and elastic-mpi, for propeller's registry. Importing the package
// github.com/flyte-elastic/flyte-elastic/plugins registers them.
func Entries() []pluginscore.PluginEntry {
	return entries(connect, clock.RealClock{})
}

// flavor is what tells the two plugins apart.
type flavor struct {
	id, taskType string
	// shapes starts with the operator's kind.
	shapes []plan.Shape
}

var flavors = []flavor{
	{id: "elastic", taskType: plan.TypePyTorch, shapes: []plan.Shape{plan.ShapePyTorchJob, plan.ShapePod, plan.ShapeOwnPods}},
	{id: "elastic-mpi", taskType: plan.TypeMPI, shapes: []plan.Shape{plan.ShapeMPIJob}},
}

func entries(connect connector, clock clock.PassiveClock) []pluginscore.PluginEntry {
	var all []pluginscore.PluginEntry
	for _, f := range flavors {
		all = append(all, pluginscore.PluginEntry{
			ID:                  f.id,
			RegisteredTaskTypes: []pluginscore.TaskType{f.taskType},
			LoadPlugin: func(ctx context.Context, setup pluginscore.SetupContext) (pluginscore.Plugin, error) {
				p, err := load(ctx, setup, f, connect, clock)
				if err != nil {
					return nil, fmt.Errorf("plugin %s: %w", f.id, err)
				}
				return p, nil
			},
		})
	}
	return all
}

type plugin struct {
	flavor
	config  config.Config
	cluster *cluster
	// cannotOwnPods says which rights propeller lacks for that, if its shapes are without ShapeOwnPods.
	cannotOwnPods string
	// timedLinks is true if log links have a finish time, which has to be kept up.
	timedLinks bool
	// rawData is nil where propeller's own store has to do.
	rawData  *storage.DataStore
	managers map[plan.Shape]manager
	watch    *watch
	// suspectNodes holds, by execution, the nodes that have ended an attempt.
	suspectNodes *cache.LRUExpireCache
	metrics      *metrics
	usage        *usageMetrics
	clock        clock.PassiveClock
}

func load(ctx context.Context, setup pluginscore.SetupContext, f flavor, connect connector, clock clock.PassiveClock) (*plugin, error) {
	cfg, err := config.Load()
	if err != nil {
		return nil, err
	}
	if err := errors.Join(plan.CheckDefaults(cfg.Defaults), input.CheckConfigFlag(os.Args)); err != nil {
		return nil, err
	}
	p := &plugin{flavor: f, config: cfg, timedLinks: linksHaveFinishTime(), clock: clock, metrics: newMetrics(setup.MetricsScope()), usage: newUsageMetrics(setup.MetricsScope())}
	p.suspectNodes = cache.NewLRUExpireCacheWithClock(maxExecutions, clock)
	if p.cluster, err = connect(ctx, setup.KubeClient()); err != nil {
		return nil, err
	}
	if err := p.checkPermissions(ctx); err != nil {
		return nil, err
	}
	if p.managers, err = newManagers(ctx, setup, p.shapes, p.cluster.clientset); err != nil {
		return nil, err
	}
	p.rawData = openRawData(ctx, *storage.GetConfig(), setup.MetricsScope())
	p.watch = newWatch(p.shapes, setup.EnqueueOwner(), clock)
	return p, p.watch.start(ctx, setup.KubeClient().GetCache())
}

func (p *plugin) GetID() string { return p.id }

// GetProperties leaves the generated name's length alone, because checkpoint paths are derived from the name.
func (p *plugin) GetProperties() pluginscore.PluginProperties { return pluginscore.PluginProperties{} }

// round is one call from propeller about one attempt.
type round struct {
	*plugin
	task         pluginscore.TaskExecutionContext
	key          types.NamespacedName
	possibleKeys []types.NamespacedName
	// saved is the state that the round began with, and state what it will leave.
	saved, state state
	// memo is zero unless the round got as far as the cache.
	memo memo
}

func (p *plugin) newRound(task pluginscore.TaskExecutionContext) *round {
	keys := possibleKeys(task.TaskExecutionMetadata())
	return &round{plugin: p, task: task, key: keys[0], possibleKeys: keys}
}

// Handle returns an error only for state that it cannot read or write. An error spends the whole workflow's
// retries, so a failing API server or blob store makes the task wait instead.
func (p *plugin) Handle(ctx context.Context, task pluginscore.TaskExecutionContext) (pluginscore.Transition, error) {
	r := p.newRound(task)
	for _, key := range r.possibleKeys {
		p.watch.follow(key, task.TaskExecutionMetadata().GetOwnerID())
	}
	if err := r.loadState(); err != nil {
		return pluginscore.UnknownTransition, err
	}
	step := r.observe
	if !r.state.launched() {
		step = r.launch
	}
	verdict, err := step(ctx)
	if err != nil {
		logger.Warnf(ctx, "Task %s waits: %v", r.key, err)
		verdict = r.delayed(err)
	}
	if verdict.SuspectNode != "" {
		r.suspect(verdict.SuspectNode)
	}
	if verdict.Phase.IsTerminal() {
		p.watch.noteEnd(r.possibleKeys[0])
	}
	r.countTime(verdict)
	info, err := r.report(ctx, verdict)
	if err != nil {
		return pluginscore.UnknownTransition, err
	}
	r.keepMemo()
	return pluginscore.DoTransition(info), nil
}
