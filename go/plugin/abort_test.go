package plugin

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/outcome"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
	"github.com/flyte-elastic/flyte-elastic/test/workflows"
)

const storyAt100 = "In all: 1m30s training, 0.0 s paused, 10.0 s starting. No restart"

// trainWithCoordinator returns at second 100 of a run whose first generation began at 10.
func trainWithCoordinator(t *testing.T) *trial {
	said := report.Report{Training: true, Workers: 2, Generations: []report.Generation{{Number: 1, Ranks: 2, StartedAt: fixtures.At(10).Time}}}
	kubelet := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, request *http.Request) {
		if !request.URL.Query().Has("follow") {
			_, _ = io.WriteString(out, said.Line())
		}
	}))
	t.Cleanup(kubelet.Close)
	a := launchOwnPods(newFakeCluster(t), 2)
	cluster := a.plugin.(*plugin).cluster
	cluster.clientset = logClientset{cluster.clientset, corev1client.NewForConfigOrDie(&rest.Config{Host: kubelet.URL, QPS: -1})}
	job := a.object(firstAttempt)
	job.SetCreationTimestamp(fixtures.At(0))
	a.put(job)
	a.runNewPods(1).at(100)
	return a
}

func (p *propeller) abort() error {
	return p.executor.HandleAbortedWorkflow(p.t.Context(), p.workflow, 10)
}

func TestAnAbortOrATimeoutLeavesTheStoryAndCountsOnce(t *testing.T) {
	moment := &metav1.Duration{Duration: time.Nanosecond}
	for name, end := range map[string]func(*trial){
		"abort":              func(a *trial) { require.NoError(t, a.abort()) },
		"execution deadline": func(a *trial) { a.workflow.Nodes[workflows.NodeID].ExecutionDeadline = moment; a.settle() },
		"active deadline":    func(a *trial) { a.workflow.Nodes[workflows.NodeID].ActiveDeadline = moment; a.settle() },
	} {
		t.Run(name, func(t *testing.T) {
			a := trainWithCoordinator(t)
			end(a)
			require.Equal(t, "ABORTED | "+storyAt100, describe(a.last()))
			require.NotContains(t, a.names(allShapes...), firstAttempt)
			require.NoError(t, a.plugin.Abort(t.Context(), a.task))
			require.EqualValues(t, 1, a.metrics()["verdicts_total Aborted"])
		})
	}
}

func TestAnAbortedJobThatStaysForALogKeepsItsStory(t *testing.T) {
	a := trainWithCoordinator(t)
	a.put(a.pods["worker-1"].Exited(0, 99).Pod)
	a.adminIsDown = true
	require.Error(t, a.abort())
	a.adminIsDown = false
	require.NoError(t, a.abort())

	require.Equal(t, 1, a.told(storyAt100))
	require.EqualValues(t, 1, a.metrics()["verdicts_total Aborted"])
	require.Equal(t, []string{"worker-1"}, a.podNames())
	job, err := attempt.NewJob(a.object(firstAttempt))
	require.NoError(t, err)
	require.Equal(t, outcome.Aborted, job.Recorded.Code)
	require.Len(t, job.Recorded.Story.Generations, 1)
}

func TestAnAbortWithNoStoryCountsAndLeavesItsPage(t *testing.T) {
	for _, name := range []string{elastic, "elastic-1-str", "pytorch-2-workers"} {
		a := launch(t, name).training()
		require.NoError(t, a.restart())
		require.NoError(t, a.abort())
		require.Equal(t, core.TaskExecution_ABORTED, a.last().GetPhase())
		require.EqualValues(t, 1, a.metrics()["verdicts_total Aborted"], name)
		require.Contains(t, a.page(), "Aborted")
	}
}

func TestAnAbortBeforeTheLaunchCounts(t *testing.T) {
	c := newFakeCluster(t)
	c.refuse = func(client.Object) error {
		return apierrors.NewForbidden(corev1.Resource("podtemplates"), "a", errors.New("exceeded quota"))
	}
	a := launchOwnPods(c, 2)
	require.Equal(t, core.TaskExecution_WAITING_FOR_RESOURCES, a.last().GetPhase())
	require.NoError(t, a.abort())
	require.EqualValues(t, 1, a.metrics()["verdicts_total Aborted"])
}

func TestARetryableFailureIsNoAbort(t *testing.T) {
	for code, strike := range map[string]func(*trial){
		"RendezvousLost": func(a *trial) { a.evict("master-0") },
		"JobDeleted":     func(a *trial) { a.remove(a.object(firstAttempt)) },
	} {
		a := launch(t, elastic).training()
		strike(a)
		require.EqualValues(t, 1, a.settle().metrics()["verdicts_total "+code])
		require.EqualValues(t, 1, a.node().SystemFailures)
		require.NotContains(t, a.metrics(), "verdicts_total Aborted")
	}
}
