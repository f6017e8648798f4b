package plugin

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flytepropeller/pkg/apis/flyteworkflow/v1alpha1"
	"github.com/flyteorg/flyte/flytestdlib/storage"
	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/plan"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
	"github.com/flyte-elastic/flyte-elastic/test/workflows"
)

const elastic = "elastic-2-to-4-gpu"

var errDown = apierrors.NewServiceUnavailable("try again")

func TestEveryTemplateRunsToSuccess(t *testing.T) {
	for _, name := range fixtures.TemplateNames(t) {
		t.Run(name, func(t *testing.T) {
			a := launch(t, name).training().finish()
			a.succeeds()
			require.Len(t, a.last().GetLogs(), len(a.pods)+1)
			require.Contains(t, a.page(), "Success")
			for _, pod := range a.list(plan.ShapePod) {
				require.Equal(t, corev1.PodSucceeded, pod.(*corev1.Pod).Status.Phase)
			}
		})
	}
}

func TestTheTimelineHasOneEventForEachChange(t *testing.T) {
	a := launch(t, elastic).training()
	a.evict("worker-0")
	a.settle().settle()
	a.pods["worker-0"] = fixtures.NewPod(a.object(firstAttempt), "worker-0", 20).Running(21)
	a.put(a.pods["worker-0"].Pod)
	a.at(22)
	a.settle()
	a.finish().succeeds()

	require.Equal(t, []string{
		"QUEUED | Submitted as PyTorchJob execution-n0-0",
		"QUEUED | Waiting for the training operator to create the pods",
		"RUNNING | 4 of 4 workers running",
		"RUNNING | Pod execution-n0-0-worker-0 on node node-a was evicted | 3 of 4 workers running",
		"RUNNING | worker-0 joined as a replacement | 4 of 4 workers running",
		"SUCCEEDED",
	}, a.timeline())
	require.Equal(t, map[string]float64{
		"tasks_total PyTorchJob": 1, "verdicts_total Success": 1, "worker_losses_total evicted": 1, "time_to_quorum_seconds": 5, "time_to_recover_seconds": 12,
	}, a.metrics())
}

// metrics returns the plugin's counters, and its histograms' sums.
func (p *propeller) metrics() map[string]float64 {
	jobs, err := prometheus.DefaultGatherer.Gather()
	require.NoError(p.t, err)
	values := map[string]float64{}
	for _, jobPods := range jobs {
		_, name, ours := strings.Cut(jobPods.GetName(), ":elastic:")
		if !ours || !strings.HasPrefix(jobPods.GetName(), p.scope.CurrentScope()) || strings.Contains(name, ":") {
			continue
		}
		for _, metric := range jobPods.GetMetric() {
			key := name
			for _, label := range metric.GetLabel() {
				key += " " + label.GetValue()
			}
			if value := metric.GetCounter().GetValue() + metric.GetHistogram().GetSampleSum(); value != 0 {
				values[key] = value
			}
		}
	}
	return values
}

func TestAQuietRoundMakesNoRequest(t *testing.T) {
	for _, name := range []string{elastic, "elastic-1-str", "pytorch-2-workers", "mpi"} {
		t.Run(name, func(t *testing.T) {
			a := launch(t, name).training()
			requests, reads, events := a.requests, a.blobs.reads.Load(), len(a.events)
			require.NotZero(t, requests)
			for second := 10; second < 100_000; second *= 2 {
				a.at(second)
				a.round()
			}
			require.Equal(t, requests, a.requests)
			require.Equal(t, reads, a.blobs.reads.Load())
			require.Len(t, a.events, events)
		})
	}
}

func TestAPodsChangeWakesItsWorkflow(t *testing.T) {
	a := launch(t, elastic).training()
	for _, change := range []func(){
		func() { a.put(a.pods["worker-1"].Silent(10).Pod) },
		func() { a.remove(a.pods["worker-2"].Pod) },
	} {
		a.woken = nil
		a.sync()
		require.Empty(t, a.woken)
		change()
		a.sync()
		require.Equal(t, []string{"flyte/execution"}, a.woken)
	}
}

func TestABadTaskFailsForGoodAndCreatesNothing(t *testing.T) {
	a := launch(t, elastic, fixtures.Custom("elasticConfig: {minReplicas: 3, maxReplicas: 2, maxRestarts: -1}"))
	require.Equal(t, []string{"FAILED | InvalidSpec | USER"}, a.timeline())
	require.Regexp(t, "(?s)2 problems.*maxRestarts", a.failure().GetMessage())
	require.Equal(t, v1alpha1.WorkflowPhaseFailed, a.workflow.Status.Phase)
	require.Empty(t, a.list(allShapes...))
}

func TestWithoutTheOperator(t *testing.T) {
	run := func(c *fakeCluster, name string) *propeller {
		return newPropeller(c).submit(workflows.Execution{Task: fixtures.Template(t, name)}).settle()
	}
	for _, name := range []string{"elastic-1-str", "pytorch-0-workers"} {
		require.Equal(t, []string{firstAttempt}, run(newFakeCluster(t), name).names(plan.ShapePod))
	}
	require.Equal(t, []string{"FAILED | OperatorMissing | SYSTEM"}, run(newFakeCluster(t), elastic).timeline())

	other := newFakeCluster(t)
	other.kinds.Add(schema.GroupVersionKind{Group: "kubeflow.org", Version: "v2beta1", Kind: "MPIJob"}, meta.RESTScopeNamespace)
	require.Contains(t, run(other, "mpi").failure().GetMessage(), "mpi-operator's kubeflow.org/v2beta1")
}

func TestAnEvictionIsASystemRetry(t *testing.T) {
	for name, victim := range map[string]string{"elastic-2-defaults": "worker-1", "elastic-1-str": "pod", "mpi": "worker-0"} {
		t.Run(name, func(t *testing.T) {
			a := launch(t, name).training()
			a.evict(victim)
			require.Regexp(t, "^Pod .* on node node-a was evicted", a.settle().failure().GetMessage())
			require.EqualValues(t, 1, a.node().SystemFailures)
			require.NotNil(t, a.object("execution-n0-1"))
			for _, pod := range a.names(plan.ShapePod) {
				require.NotContains(t, pod, firstAttempt)
			}
		})
	}
}

func TestASparesErrorFileDoesNotBeatTheOutputs(t *testing.T) {
	a := launch(t, elastic).training()
	a.raise("worker-3", fixtures.RunIsOver)
	a.finish().succeeds()
	require.Equal(t, []string{firstAttempt + "-worker-0", firstAttempt + "-worker-1", firstAttempt + "-worker-2"}, a.names(plan.ShapePod))
	status := partsOf(a.object(firstAttempt)).status
	require.Equal(t, kubeflowv1.JobSucceeded, status.Conditions[len(status.Conditions)-1].Type)
}

func TestADynamicTasksFuturesAreProof(t *testing.T) {
	a := launch(t, "elastic-1-str").training()
	a.write("futures.pb", &core.DynamicJobSpec{})
	a.put(a.pods["pod"].Exited(0, 10).Pod)
	a.sync()
	a.round()
	require.Equal(t, core.TaskExecution_SUCCEEDED, a.last().GetPhase())
}

func TestAFailedPodKeepsItsLog(t *testing.T) {
	a := launch(t, elastic).training()
	a.raise("worker-2", fixtures.Bug)
	require.Equal(t, firstAttempt+"-worker-2", a.settle().failure().GetWorker())
	require.Equal(t, v1alpha1.WorkflowPhaseFailed, a.workflow.Status.Phase)
	require.Equal(t, []string{firstAttempt + "-worker-2"}, a.names(plan.ShapePod))
	require.InDelta(t, 1, a.metrics()["verdicts_total WorkerFailed"], 0)
}

func TestAMalformedErrorFileIsStillAnError(t *testing.T) {
	a := launch(t, "elastic-1-str").training().finish()
	require.NoError(t, a.store.WriteRaw(t.Context(), a.outputs+"/error.pb", 2, storage.Options{}, strings.NewReader("\xff\xff")))
	require.Contains(t, a.settle().failure().GetMessage(), "error.pb is too large or malformed")
}

func TestAnOutageDelaysTheVerdict(t *testing.T) {
	for service, outage := range map[string]func(*propeller) *error{
		apiServer: func(p *propeller) *error { return &p.fail },
		blobStore: func(p *propeller) *error { return &p.blobs.fail },
	} {
		t.Run("of "+service+", at the end", func(t *testing.T) {
			a := launch(t, elastic).training().finish()
			*outage(a.propeller) = errDown
			a.at(86400)
			require.Contains(t, describe(a.settle().last()), "RUNNING | Waiting for "+service)
			*outage(a.propeller) = nil
			a.succeeds()
		})
	}
	t.Run("at the launch", func(t *testing.T) {
		p := newPropeller(newFakeCluster(t).installOperator()).submit(workflows.Execution{Task: fixtures.Template(t, elastic)})
		p.fail = errDown
		require.Equal(t, core.TaskExecution_WAITING_FOR_RESOURCES, p.settle().last().GetPhase())
		p.fail = nil
		require.Equal(t, core.TaskExecution_QUEUED, p.settle().last().GetPhase())
		require.Equal(t, []string{firstAttempt}, p.names(allShapes...))
	})
}

func TestRefusalsAtTheLaunch(t *testing.T) {
	pods := schema.GroupResource{Resource: "pods"}
	forbidden := func(answer string) error { return apierrors.NewForbidden(pods, "x", errors.New(answer)) }
	const waits, refused = "WAITING_FOR_RESOURCES", "FAILED | PodRefused | USER"
	for _, c := range []struct {
		refusal       error
		atOnce, later string
	}{
		{forbidden("exceeded quota: team, requested: pods=1, used: pods=5, limited: pods=5"), waits + " | Exceeded resourcequota", waits},
		{forbidden("exceeded quota: team, requested: limits.cpu=9, used: limits.cpu=0, limited: limits.cpu=5"), refused, ""},
		{forbidden("status unknown for quota: team"), waits, waits},
		{forbidden("not yet ready to handle request"), waits, waits},
		{forbidden(`User "system:serviceaccount:flyte:flytepropeller" cannot create resource "pods"`), waits, waits},
		{forbidden(`error looking up service account flyte/trainer: serviceaccount "trainer" not found`), waits, refused},
		{forbidden("violates PodSecurity"), refused, ""},
		{apierrors.NewBadRequest("no such field"), "FAILED | InvalidSpec | USER", ""},
	} {
		t.Run(c.refusal.Error(), func(t *testing.T) {
			p := newPropeller(newFakeCluster(t)).submit(workflows.Execution{Task: fixtures.Template(t, "elastic-1-str")})
			p.fail = c.refusal
			require.Contains(t, describe(p.firstEvent().last()), c.atOnce)
			if c.later == "" {
				return
			}
			p.at(3600)
			p.round()
			require.Contains(t, describe(p.last()), c.later)
			if p.fail = nil; c.atOnce == c.later { // a full quota's back-off is the manager's, by the real clock
				require.Equal(t, []string{firstAttempt}, p.settle().names(plan.ShapePod))
			}
		})
	}
}

func TestNoVerdictFromAStaleCache(t *testing.T) {
	a := launch(t, "elastic-2-defaults")
	job := a.object(firstAttempt)
	a.put(fixtures.NewPod(job, "worker-0", 1).Waiting("ErrImagePull").Pod, fixtures.NewPod(job, "worker-1", 1).Waiting("ErrImagePull").Pod)
	a.settle()
	a.pods = a.start(job)
	a.at(3600)
	a.round()
	require.Equal(t, core.TaskExecution_INITIALIZING, a.last().GetPhase())
	require.Equal(t, core.TaskExecution_RUNNING, a.settle().last().GetPhase())
}

func TestADeletedObjectIsASystemRetry(t *testing.T) {
	for name, code := range map[string]string{elastic: "JobDeleted", "elastic-1-str": "Preempted"} {
		for _, restart := range []bool{false, true} {
			t.Run(fmt.Sprint(name, " ", restart), func(t *testing.T) {
				a := launch(t, name).training()
				a.remove(a.object(firstAttempt))
				if restart {
					require.NoError(t, a.restart())
				}
				require.Equal(t, code, a.settle().failure().GetCode())
				require.EqualValues(t, 1, a.node().SystemFailures)
			})
		}
	}
}

func TestAJobThatEndedBecauseItWasResumedIsReopened(t *testing.T) {
	a := launch(t, "elastic-2-defaults").training()
	job := a.object(firstAttempt).(*kubeflowv1.PyTorchJob)
	fixtures.SetCondition(job, kubeflowv1.JobSuspended, corev1.ConditionFalse, 20, "")
	fixtures.SetCondition(job, kubeflowv1.JobFailed, corev1.ConditionTrue, 20, "2 Worker replica(s) failed")
	job.Status.CompletionTime = new(fixtures.At(20))
	a.put(job)
	for _, pod := range a.pods {
		a.remove(pod.Pod)
	}
	a.at(21)
	require.Equal(t, core.TaskExecution_RUNNING, a.settle().last().GetPhase())
	status := partsOf(a.object(firstAttempt)).status
	require.Nil(t, status.CompletionTime)
	require.Len(t, status.Conditions, 1)
}

func TestAbortAndFinalizeAreIdempotent(t *testing.T) {
	for _, name := range []string{elastic, "elastic-1-str", "mpi"} {
		t.Run(name, func(t *testing.T) {
			a := launch(t, name).training()
			for range 2 {
				require.NoError(t, a.plugin.Abort(t.Context(), a.task))
				require.NoError(t, a.plugin.Finalize(t.Context(), a.task))
				require.NotContains(t, a.names(allShapes...), firstAttempt)
			}
			for _, pod := range a.pods {
				a.remove(pod.Pod) // as the garbage collector does
			}
			a.sync()
			require.Empty(t, a.plugin.(*plugin).watch.jobs)
		})
	}
}

func TestAbortKeepsAFinishedPodsLog(t *testing.T) {
	a := launch(t, "pytorch-2-workers").training()
	a.put(a.pods["worker-0"].Exited(0, 10).Pod)
	require.NoError(t, a.executor.HandleAbortedWorkflow(t.Context(), a.workflow, 0))
	require.Equal(t, []string{firstAttempt, firstAttempt + "-worker-0"}, a.names(allShapes...))
}

func TestMapSubtasksRunWithoutState(t *testing.T) {
	for _, name := range []string{"elastic-1-str", "torchrun-container"} {
		t.Run(name, func(t *testing.T) {
			template := fixtures.Template(t, name)
			template.Interface = &core.TypedInterface{Outputs: &core.VariableMap{}, Inputs: &core.VariableMap{Variables: map[string]*core.Variable{
				"epochs": {Type: &core.LiteralType{Type: &core.LiteralType_CollectionType{CollectionType: &core.LiteralType{Type: &core.LiteralType_Simple{Simple: core.SimpleType_INTEGER}}}}},
			}}}
			p := newPropeller(newFakeCluster(t).installOperator()).submit(workflows.Execution{Task: template, Map: true, Inputs: map[string]any{"epochs": []any{1, 2}}})
			rounds := func() {
				for range 8 {
					p.sync()
					p.round()
				}
			}
			rounds()
			objects := p.list(allShapes...)
			require.Len(t, objects, 2)
			pods := slices.Concat(slices.Collect(maps.Values(p.start(objects[0]))), slices.Collect(maps.Values(p.start(objects[1]))))
			rounds()
			require.NoError(t, p.restart())
			for _, pod := range pods {
				p.put(pod.Exited(0, 10).Pod)
			}
			rounds()
			require.Equal(t, v1alpha1.WorkflowPhaseSuccess, p.workflow.Status.Phase, p.workflow.Status.Message)
		})
	}
}
