//go:build e2e

package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/test/internal/training"
)

func TestWithNeitherOperatorNorRuntime(t *testing.T) {
	removeOperator(t)
	for name, task := range map[string]training.Task{
		"one node under torchrun": {Launcher: training.Torchrun, Min: 1, Max: 1},
		"one node under flytekit": {Launcher: training.Flytekit, Min: 1, Max: 1},
		"zero workers":            {Launcher: training.Flytekit},
	} {
		t.Run(name, func(t *testing.T) {
			s := platform{}.start(t, task)
			s.succeeds(0)
			s.tookEveryStep(4)
			s.awaitPod(s.Job(0))
		})
	}
}

func TestAnOperatorThatIsInstalledLater(t *testing.T) {
	removeOperator(t)
	t.Run("is used at once", func(t *testing.T) {
		early := platform{}.start(t, training.Task{Min: 2, Max: 2})
		early.fails("OperatorMissing", system, "PyTorchJob", "plugins.elastic.runtime.image")
		installOperator(t)
		s := early.another(nil).submit(training.Task{Launcher: training.Torchrun})
		s.succeeds(0)
		s.tookEveryStep(4)
		require.Len(t, s.pytorchJob().Spec.PyTorchReplicaSpecs, 1, "zero workers is a master-only job")
	})
}
