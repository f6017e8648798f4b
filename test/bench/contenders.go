package main

import (
	"context"
	"maps"

	"github.com/flyte-elastic/flyte-elastic/test/internal/cluster"
	"github.com/flyte-elastic/flyte-elastic/test/internal/training"
)

// contender is one way to run a task.
type contender struct {
	name, plugin string
	// isRelease is true for the last release's propeller.
	isRelease    bool
	options, env map[string]string
}

// tunedTimers are arguments of flytekit's Elastic. torch takes only whole seconds for its rendezvous, and no 0 for the
// last call. With two attempts and a spare, all workers restart every second and never take a step.
const tunedTimers = `{"monitor_interval": 0.1, "rdzv_configs": {"timeout": 900, "join_timeout": 900,
	"last_call_timeout": 1, "keep_alive_interval": 1, "keep_alive_max_attempt": 3}}`

var (
	ours            = contender{name: "flyte-elastic", plugin: "elastic"}
	withoutOperator = contender{name: "flyte-elastic, no operator", plugin: "elastic", options: map[string]string{"backend": "pods"}}
	withoutRuntime  = contender{name: "flyte-elastic, no runtime", plugin: "elastic", options: map[string]string{"runtime": "none"}}
)

// stock gets one setting that our plugin adds by itself. Without it, the task fails when a late replacement joins.
var stock = contender{name: "stock", plugin: "pytorch", env: map[string]string{"TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1"}}

// tuned names its retry policy. With "auto" it would start a new attempt, since it cannot list the checkpoints' bucket.
var tuned = contender{
	name: "last release, tuned", plugin: "elastic", isRelease: true,
	options: map[string]string{"retry-policy": "replica"}, env: map[string]string{"E2E_ELASTIC": tunedTimers},
}

func (c contender) usesSpares() bool { return c.plugin == ours.plugin }

func (c contender) adapt(task training.Task) training.Task {
	task.Launcher, task.Options, task.Env = training.Flytekit, merged(task.Options, c.options), merged(task.Env, c.env)
	return task
}

func merged(a, b map[string]string) map[string]string {
	both := map[string]string{}
	maps.Copy(both, a)
	maps.Copy(both, b)
	return both
}

func (b *bench) switchTo(ctx context.Context, who contender) error {
	if who.isRelease == b.runsRelease {
		return nil
	}
	b.runsRelease = who.isRelease
	if who.isRelease {
		return b.propeller.StartRelease(ctx, *released, "")
	}
	return b.propeller.Start(ctx, cluster.Elastic, cluster.WithRuntime)
}
