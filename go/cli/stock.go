package cli

import (
	pluginscore "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"

	"github.com/flyte-elastic/flyte-elastic/go/internal/plaintext"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/outcome"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
)

// endedUnderStock reports whether a job is over, though the plugin may never record a verdict on it.
func endedUnderStock(job *attempt.Job) bool {
	return job.LaunchedByStock() && job.Finished() && job.Recorded == nil
}

// stockOutcome goes by the operator's condition, as the stock plugin does, unless the pods show a failure.
func stockOutcome(job *attempt.Job, judged outcome.Outcome) outcome.Outcome {
	switch {
	case judged.Phase.IsFailure() && judged.Code != outcome.NoResult:
		return judged
	case job.MarkedFailed():
		return outcome.Failure(outcome.WorkerFailed, plaintext.Line("The operator has marked the job Failed: "+job.FailureMessage()))
	case job.Terms.Flytekit:
		return outcome.Outcome{Phase: pluginscore.PhaseSuccess, Message: "The operator has marked the job Succeeded. Flyte fails the task all the same if it wrote an error file"}
	default:
		return outcome.Outcome{Phase: pluginscore.PhaseSuccess}
	}
}
