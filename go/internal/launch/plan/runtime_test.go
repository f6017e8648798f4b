package plan_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/plan"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
)

func (g given) withRuntime() given {
	g.runtime = fixtures.WithRuntime.Runtime
	return g
}

func TestWhichTasksGetTheRuntime(t *testing.T) {
	pair := elastic("minReplicas: 2, maxReplicas: 2")
	args := func(words string) given {
		return task("torchrun-container", pair, fixtures.Command(nil, strings.Fields(words)))
	}
	script := func(text string) given {
		return task("torchrun-container", pair, fixtures.Command([]string{"bash", "-c", text}, nil))
	}
	mapped := task("elastic-2-defaults")
	mapped.mapped = true
	for name, c := range map[string]struct {
		given
		want, warning string
	}{
		"every default":       {task("elastic-2-defaults"), "coordinator", ""},
		"spares, no restarts": {task("elastic-2-defaults", fixtures.Options("spares=2", "rendezvous-image=torch")), "coordinator", ""},
		"a range":             {task("elastic-1-to-4"), "coordinator", ""},
		"one node":            {task("elastic-1-str"), "alone", ""},
		"one queued node":     {task("elastic-1-str", fixtures.Options("queue=research")), "alone", ""},
		"a wrapper":           {args("uv run torchrun train.py"), "coordinator", ""},
		"a longer PYTHONPATH": {script(`export PYTHONPATH="/app:$PYTHONPATH"; python -u -m torch.distributed.run train.py -I`), "coordinator", ""},

		"turned off":       {task("elastic-2-defaults", fixtures.Options("runtime=none")), "none", ""},
		"not elastic":      {task("pytorch-2-workers"), "none", ""},
		"a map subtask":    {mapped, "none", ""},
		"another layout":   {task("elastic-2-defaults", fixtures.Options("rendezvous=dedicated")), "none", ""},
		"no replacements":  {task("elastic-2-defaults", fixtures.Options("retry-policy=application")), "none", ""},
		"its own store":    {args("torchrun --rdzv-endpoint=etcd:2379 train.py"), "none", ""},
		"an entry point":   {args("train.py --lr 1"), "none", "give the container a command"},
		"python -I":        {args("python3 -uI -m torch.distributed.run train.py"), "none", "python3 -uI hides"},
		"a new PYTHONPATH": {script("PYTHONPATH=. torchrun train.py"), "none", "PYTHONPATH=. hides"},
		"one set by env":   {args("env PYTHONPATH=/app torchrun train.py"), "none", "PYTHONPATH=/app hides"},
	} {
		t.Run(name, func(t *testing.T) {
			p, got := c.withRuntime().mustPlan(t), "none"
			if p.Runtime != nil {
				got = map[bool]string{true: "coordinator", false: "alone"}[p.Terms.Coordinator]
				require.False(t, p.Terms.Store || p.Terms.GuardCheckpoint || p.Torch.StartGate)
				require.Equal(t, p.Terms.Coordinator, strings.HasPrefix(p.Survives(), "The task outlives a lost worker up to 20 times"), p.Survives())
			}
			require.Equal(t, c.want, got)
			require.Equal(t, c.warning == "", len(p.Warnings) == 0, p.Warnings)
			require.Contains(t, strings.Join(p.Warnings, "\n"), c.warning)
		})
	}
}

func TestAskingForARuntimeThatCannotBeHad(t *testing.T) {
	var invalid *plan.InvalidError
	_, err := task(base, fixtures.Options("runtime=cold")).plan(t)
	require.ErrorAs(t, err, &invalid)
	require.True(t, invalid.LacksRuntimeImage())
	require.ErrorContains(t, err, "plugins.elastic.runtime.image")

	_, err = task(base, fixtures.Options("runtime=warm", "rendezvous=worker-0")).withRuntime().plan(t)
	require.ErrorAs(t, err, &invalid)
	require.False(t, invalid.LacksRuntimeImage())
}

func TestAHangTimeoutNeedsTheRuntime(t *testing.T) {
	timed := task(base, fixtures.Options("hang-timeout=5m"))
	require.Equal(t, 5*time.Minute, timed.withRuntime().mustPlan(t).Runtime.HangTimeout)

	_, err := timed.plan(t)
	require.ErrorContains(t, err, "plugins.elastic.runtime.image")

	_, err = task(base, fixtures.Options("hang-timeout=5m", "runtime=none")).withRuntime().plan(t)
	require.ErrorContains(t, err, "only the runtime sees a hang")
}

func TestKeepState(t *testing.T) {
	for value, takes := range map[string]bool{"Auto": true, "checkpoint": false, "None": false} {
		require.Equal(t, takes, task(base, fixtures.Options("keep-state="+value)).withRuntime().mustPlan(t).Runtime.TakesSnapshots(), value)
	}
	_, err := task(base, fixtures.Options("keep-state=memory")).withRuntime().plan(t)
	require.ErrorContains(t, err, "must be one of auto, checkpoint, none")
}

func TestOnlyKeepingACheckpointNeedsTheRuntime(t *testing.T) {
	for _, template := range []string{base, "elastic-1-str", "pytorch-2-workers", "mpi"} {
		for _, value := range []string{"auto", "none"} {
			require.Equal(t, task(template).mustPlan(t), task(template, fixtures.Options("keep-state="+value)).mustPlan(t))
		}
	}
	var invalid *plan.InvalidError
	_, err := task(base, fixtures.Options("keep-state=checkpoint")).plan(t)
	require.ErrorAs(t, err, &invalid)
	require.True(t, invalid.LacksRuntimeImage())

	_, err = task(base, fixtures.Options("keep-state=checkpoint", "runtime=none")).withRuntime().plan(t)
	require.ErrorContains(t, err, "only the runtime has the ranks save before a restart")

	warnings := given{template: "mpi", defaults: map[string]string{"keep-state": "checkpoint"}}.withRuntime().mustPlan(t).Warnings
	require.Len(t, warnings, 1)
	require.Contains(t, warnings[0], "defaults[keep-state]=checkpoint is skipped")
}
