package rules_test

import (
	"testing"

	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/outcome"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
)

func TestATemplatesRestartPolicyIsKept(t *testing.T) {
	w := newWorld(t, "torchrun-container", fixtures.Custom("{workerReplicas: {replicas: 1, restartPolicy: RESTART_POLICY_ON_FAILURE}, runPolicy: {backoffLimit: 2}}")).training()
	w.pods["worker-0"].Exited(1, 10, fixtures.Traceback(fixtures.Bug)).Running(11)
	w.is(12, running)
	w.pods["worker-0"].Exited(1, 20, fixtures.Traceback(fixtures.Bug)).Running(21)
	w.fails(22, retryable, outcome.WorkerFailed, user, fixtures.Bug, "after 2 restarts")
}

func TestAPodOverItsOwnStorageLimitIsTheUsers(t *testing.T) {
	w := replacing(t).training()
	status := &w.pods["worker-1"].Exited(137, 10).Status
	status.Phase, status.Reason, status.Message = corev1.PodFailed, "Evicted", "Pod ephemeral local storage usage exceeds the total limit of containers 1Gi."
	w.fails(11, retryable, outcome.WorkerFailed, user, "1Gi")
}

func TestReplacementsAreBounded(t *testing.T) {
	w := replacing(t, "max-replacements=3").training()
	for i := 1; i <= 3; i++ {
		w.create("worker-1", 10*i).Running(10*i + 1) // nobody saw the old pod go
		w.is(10*i+2, running)
	}
	w.create("worker-1", 40)
	w.fails(41, retryable, outcome.TooManyReplacements, system, "4 times", "max-replacements is 3")
}

func TestTrueCountOfRestarts(t *testing.T) {
	for _, restart := range []bool{false, true} {
		w := replacing(t).training()
		killThrice := func(from int) {
			for i := range 3 {
				w.pods["worker-1"].Exited(137, from+10*i).Running(from + 10*i + 1)
				w.is(from+10*i+2, running)
			}
		}
		killThrice(10)
		if w.replace("worker-1", 50); restart {
			w.departures = nil
		}
		killThrice(100)
		require.EqualValues(t, 6, w.memory.Restarts)
		require.EqualValues(t, 1, w.memory.Losses)
	}
}

func TestActiveDeadline(t *testing.T) {
	w := newWorld(t, "elastic-run-policy").training()
	w.is(86400, running)
	w.fails(86401, retryable, outcome.DeadlineExceeded, user, "24h")

	w = newWorld(t, "elastic-run-policy").training().condition(kubeflowv1.JobFailed, 86401, "active longer than specified deadline")
	w.depart("worker-0", 86401)
	w.fails(86402, retryable, outcome.DeadlineExceeded, user)
}

func TestDeadlinesAreToldFromLosses(t *testing.T) {
	w := fixedPair(t, fixtures.Custom("{elasticConfig: {minReplicas: 2, maxReplicas: 2}, runPolicy: {activeDeadlineSeconds: 86400}}"))
	w.object.SetName("deadline-n0-0")
	w.training().evict("worker-1", 10).Exited(137, 11)
	w.condition(kubeflowv1.JobFailed, 11, "PyTorchJob deadline-n0-0 is failed because 1 Worker replica(s) failed.")
	w.fails(12, retryable, outcome.Preempted, system, "was evicted")

	own := fixtures.PodSpec(func(pod *corev1.PodSpec) { pod.ActiveDeadlineSeconds = new(int64(60)) })
	for _, size := range []string{"{minReplicas: 2, maxReplicas: 2}", "{minReplicas: 2, maxReplicas: 3, maxRestarts: 3}", "{maxReplicas: 1}"} {
		w := newWorld(t, "elastic-pod-template", own, fixtures.Custom("elasticConfig: "+size)).training()
		status := &w.pods[w.workers()[0]].Exited(143, 62).Status
		status.Phase, status.Reason = corev1.PodFailed, "DeadlineExceeded"
		w.fails(63, retryable, outcome.DeadlineExceeded, user, "activeDeadlineSeconds of 60")
	}
}
