// Command kubectl-flyte is Flyte's tool for FlyteWorkflow objects, which operators expect in propeller's image.
package main

import (
	"os"

	"github.com/flyteorg/flyte/flytepropeller/cmd/kubectl-flyte/cmd"
	"github.com/flyteorg/flyte/flytestdlib/contextutils"
	"github.com/flyteorg/flyte/flytestdlib/promutils/labeled"
)

func main() {
	// Flyte's labeled metrics panic unless their keys are set first.
	labeled.SetMetricKeys(contextutils.ProjectKey, contextutils.DomainKey, contextutils.WorkflowIDKey, contextutils.TaskIDKey)
	if cmd.NewFlyteCommand().Execute() != nil {
		os.Exit(1)
	}
}
