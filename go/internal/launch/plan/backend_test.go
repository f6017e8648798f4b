package plan_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/plan"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
)

func (g given) withoutOperator() given {
	g.noOperator = true
	return g
}

func TestWhoCreatesThePods(t *testing.T) {
	pair := func(options ...string) given { return task("elastic-2-defaults", fixtures.Options(options...)) }
	byDefault := func(g given) given {
		g.defaults = map[string]string{"backend": "pods"}
		return g.withRuntime()
	}
	for name, c := range map[string]struct {
		given
		shape plan.Shape
		says  string
	}{
		"an installed operator":         {pair().withRuntime(), plan.ShapePyTorchJob, ""},
		"no operator":                   {pair().withRuntime().withoutOperator(), plan.ShapeOwnPods, ""},
		"the task's choice":             {pair("backend=pods").withRuntime(), plan.ShapeOwnPods, ""},
		"the cluster's choice":          {byDefault(pair()), plan.ShapeOwnPods, ""},
		"one node":                      {byDefault(task("elastic-1-str")), plan.ShapePod, ""},
		"a missing operator, by choice": {pair("backend=operator").withRuntime().withoutOperator(), plan.ShapePyTorchJob, "backend is operator"},
		"no runtime image":              {pair().withoutOperator(), plan.ShapePyTorchJob, "plugins.elastic.runtime.image"},
		"the runtime turned off":        {pair("runtime=none").withRuntime().withoutOperator(), plan.ShapePyTorchJob, "runtime is none"},
		"a default that does not fit":   {byDefault(task("pytorch-2-workers")), plan.ShapePyTorchJob, "the operator is needed, because the task is not an elastic"},
		"a queue with no Volcano":       {pair("queue=research").withRuntime().withoutOperator(), plan.ShapeOwnPods, "no PodGroup kind"},
	} {
		t.Run(name, func(t *testing.T) {
			p := c.mustPlan(t)
			require.Equal(t, c.shape, p.Shape)
			require.Contains(t, p.NeedsOperator+strings.Join(p.Warnings, " "), c.says)
		})
	}
}

func TestATaskThatCannotDoWithoutTheOperatorSaysWhy(t *testing.T) {
	own := fixtures.Options("backend=pods")
	_, err := task("elastic-2-defaults", own).plan(t)
	require.ErrorContains(t, err, "plugins.elastic.runtime.image")
	_, err = task("pytorch-2-workers", own).withRuntime().plan(t)
	require.ErrorContains(t, err, "the operator is needed, because the task is not an elastic PyTorch task")
}
