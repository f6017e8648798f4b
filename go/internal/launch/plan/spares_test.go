package plan_test

import (
	"testing"

	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/plan"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
)

const sparesWarning = "spares are not started, because without the runtime they can make torch restart all workers for ever; " +
	"to have them, give the task the runtime, which is off because "

func TestSparesAreStartedOnlyWithTheRuntime(t *testing.T) {
	fixed := elastic("minReplicas: 2, maxReplicas: 2, maxRestarts: 3")
	sized := func(bounds, replicas string) fixtures.Edit {
		return fixtures.Custom("{elasticConfig: {maxRestarts: 3, " + bounds + "}, workerReplicas: {replicas: " + replicas + "}}")
	}
	for name, c := range map[string]struct {
		given
		with, without int32
	}{
		"the option":             {task(base, fixed, fixtures.Options("spares=2")), 4, 2},
		"hot-spare":              {task(base, fixed, fixtures.Options("retry-policy=hot-spare")), 3, 2},
		"the template's":         {task(base, sized("maxReplicas: 2", "5")), 5, 2},
		"the cluster's":          {given{template: base, edits: []fixtures.Edit{fixed}, defaults: map[string]string{"spares": "1"}}, 3, 2},
		"a range":                {task(base, fixtures.Options("spares=1")), 5, 4},
		"a range that is short":  {task(base, sized("minReplicas: 2, maxReplicas: 4", "3"), fixtures.Options("spares=1")), 5, 4},
		"one node and a surplus": {task(base, sized("maxReplicas: 1", "2")), 2, 1},
		"one node, as a job":     {task(base, sized("maxReplicas: 1", "1"), fixtures.Options("single-node=job", "spares=1")), 2, 1},
	} {
		t.Run(name, func(t *testing.T) {
			p := c.withRuntime().mustPlan(t)
			require.Equal(t, c.with, p.Size.Workers)
			require.Empty(t, p.Warnings)

			p = c.mustPlan(t)
			require.Equal(t, c.without, p.Size.Workers)
			require.Equal(t, []string{sparesWarning + "propeller's configuration does not set plugins.elastic.runtime.image"}, p.Warnings)
			require.True(t, p.Terms.Replace && p.Terms.Store && p.Terms.GuardCheckpoint)
			require.Equal(t, plan.LayoutDedicated, p.Torch.Layout)
			require.Equal(t, kubeflowv1.RestartPolicyOnFailure, p.Workers.Restart)
			require.Regexp(t, "^The task outlives a lost worker up to 3 times", p.Survives())
			require.NotContains(t, p.Survives(), "spare")
		})
	}
}

func TestTheSparesWarningSaysWhatKeepsTheRuntimeOff(t *testing.T) {
	surplus := fixtures.Custom("{elasticConfig: {maxReplicas: 2, maxRestarts: 3}, workers: 3}")
	for why, g := range map[string]given{
		"flyte-elastic/runtime is none":          task(base, surplus, fixtures.Options("runtime=none")),
		"flyte-elastic/rendezvous is not auto":   task(base, surplus, fixtures.Options("rendezvous=dedicated")),
		"the runtime replaces lost workers":      task(base, surplus, fixtures.Options("retry-policy=application")),
		"a map subtask keeps no state":           {template: base, edits: []fixtures.Edit{surplus}, mapped: true},
		"the task's command names its own":       running("torchrun --rdzv-endpoint=etcd:2379 fit.py", surplus),
		"its command's python3 -I hides the PYT": running("python3 -I -m torch.distributed.run fit.py", surplus),
	} {
		t.Run(why, func(t *testing.T) {
			p := g.withRuntime().mustPlan(t)
			require.EqualValues(t, 2, p.Size.Workers)
			require.Contains(t, p.Warnings[len(p.Warnings)-1], sparesWarning+why)
		})
	}
}

func TestSparesThatAreNotStartedDoNotCountAsPods(t *testing.T) {
	require.EqualValues(t, 4, task(base, fixtures.Options("spares=16380")).mustPlan(t).Size.Workers)
}

func TestHorovodsSparesNeedNoRuntime(t *testing.T) {
	p := task("horovod", fixtures.Options("min-workers=2", "spares=1")).mustPlan(t)
	require.Equal(t, plan.Size{Min: 2, Max: 3, Workers: 4}, p.Size)
	require.Empty(t, p.Warnings)
}
