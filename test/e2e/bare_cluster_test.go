//go:build e2e

package e2e

import (
	"testing"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/test/internal/cluster"
	"github.com/flyte-elastic/flyte-elastic/test/internal/training"
)

func TestWithoutOperator(t *testing.T) {
	require.NoError(t, local.RemoveOperator(t.Context()))
	restartPropeller(t, cluster.Elastic, "")

	singleNode := map[string]training.Task{
		"one node under torchrun": {Launcher: training.Torchrun, Min: 1, Max: 1},
		"one node under flytekit": {Launcher: training.Flytekit, Min: 1, Max: 1},
		"zero workers":            {Launcher: training.Flytekit},
	}
	for name, task := range singleNode {
		t.Run(name, func(t *testing.T) {
			s := prepare(t, nil).submit(task)
			s.succeeds(0)
			s.tookEveryStep(4)
			s.awaitPod(s.Job(0))
		})
	}

	t.Run("two nodes", func(t *testing.T) {
		prepare(t, nil).submit(training.Task{Min: 2, Max: 2}).fails("OperatorMissing", core.ExecutionError_SYSTEM, "PyTorchJob", "plugins.elastic.runtime.image")
	})

	t.Run("an operator installed later is used at once", func(t *testing.T) {
		s := start(t, training.Task{Launcher: training.Torchrun})
		s.succeeds(0)
		s.tookEveryStep(4)
		require.Len(t, s.pytorchJob().Spec.PyTorchReplicaSpecs, 1, "zero workers is a master-only job")
	})
}
