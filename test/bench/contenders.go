package main

import (
	"context"
	"maps"
	"strings"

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

var (
	ours            = contender{name: "flyte-elastic", plugin: "elastic"}
	withoutOperator = contender{name: "flyte-elastic, no operator", plugin: "elastic", options: map[string]string{"backend": "pods"}}
	withoutRuntime  = contender{name: "flyte-elastic, no runtime", plugin: "elastic", options: map[string]string{"runtime": "none"}}
)

// stock gets one setting that our plugin adds by itself. Without it, the task fails when a late replacement joins.
var stock = contender{name: "stock", plugin: "pytorch", env: map[string]string{"TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1"}}

var released = contender{name: "last release", plugin: "elastic", isRelease: true}

const releasedImage = "localhost/runtime:released"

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
		return b.propeller.StartRelease(ctx, *releaseFolder, strings.Replace(cluster.WithRuntime, cluster.RuntimeImage, releasedImage, 1))
	}
	return b.propeller.Start(ctx, cluster.Elastic, cluster.WithRuntime)
}
