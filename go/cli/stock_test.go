package cli_test

import (
	"testing"

	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
)

func TestAFinishedStockJobHasItsVerdict(t *testing.T) {
	type pods = []fixtures.Pod
	for name, c := range map[string]struct {
		condition      kubeflowv1.JobConditionType
		end            func(pods) pods
		phase, message string
	}{
		"all exited":     {kubeflowv1.JobSucceeded, func(p pods) pods { return pods{p[0].Exited(0, 60), p[1].Exited(0, 60)} }, "PhaseSuccess", "error file"},
		"one still runs": {kubeflowv1.JobSucceeded, func(p pods) pods { return pods{p[0].Exited(0, 60), p[1]} }, "PhaseSuccess", "error file"},
		"no pod is left": {kubeflowv1.JobSucceeded, func(pods) pods { return nil }, "PhaseSuccess", "error file"},
		"a lost peer": {
			kubeflowv1.JobFailed, func(p pods) pods { return pods{p[0].Exited(1, 60, fixtures.Traceback(fixtures.PeerGone)), p[1]} },
			"PhaseRetryableFailure", "closed by peer",
		},
		"failed with no sign": {kubeflowv1.JobFailed, func(p pods) pods { return pods{p[0].Exited(0, 60), p[1]} }, "PhaseRetryableFailure", "the operator's words"},
	} {
		t.Run(name, func(t *testing.T) {
			job, running := runningJob(t, "elastic-2-defaults")
			job.SetAnnotations(nil)
			fixtures.SetCondition(job, c.condition, corev1.ConditionTrue, 61, "the operator's words")
			e := explained(t, run(t, dump(job, c.end(running)), "explain", "-o", "json", "-f", "-"))
			require.Equal(t, c.phase, e.Phase, e.Message)
			require.Contains(t, e.Message, c.message)
		})
	}
}
