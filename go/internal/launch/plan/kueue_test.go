package plan_test

import (
	"testing"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/plan"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
)

func TestAKueueLabelMakesAJobOfOneNode(t *testing.T) {
	const label = "kueue.x-k8s.io/queue-name"
	labelled := func(_ testing.TB, t *core.TaskTemplate) {
		t.Metadata.Metadata = &core.K8SObjectMetadata{Labels: map[string]string{label: "team"}}
	}
	require.Equal(t, plan.ShapePyTorchJob, task("elastic-1-str", labelled).mustPlan(t).Shape)
	for _, g := range []given{
		task("elastic-1-str", labelled, fixtures.Options("single-node=pod")),
		{template: "elastic-1-str", edits: []fixtures.Edit{labelled}, noOperator: true},
	} {
		p := g.mustPlan(t)
		require.Equal(t, plan.ShapePod, p.Shape)
		require.Len(t, p.Warnings, 1)
		require.Contains(t, p.Warnings[0], label)
	}
}
