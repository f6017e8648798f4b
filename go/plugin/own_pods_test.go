package plugin

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/kueue"
	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/placement"
	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/plan"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
	"github.com/flyte-elastic/flyte-elastic/test/workflows"
)

// launchOwnPods stops once the job's PodTemplate is there, on a cluster with no operator.
func launchOwnPods(c *fakeCluster, workers int) *trial {
	p := newPropeller(c)
	p.config = fixtures.WithRuntime
	size := fixtures.Custom(fmt.Sprintf("elasticConfig: {minReplicas: 2, maxReplicas: %d}", workers))
	p.submit(workflows.Execution{Task: fixtures.Template(c.t, "elastic-2-defaults", size)}).firstEvent()
	return &trial{propeller: p, pods: map[string]fixtures.Pod{}, outputs: p.task.OutputWriter().GetOutputPrefixPath()}
}

// podNames are without the job's.
func (a *trial) podNames() (names []string) {
	for _, name := range a.names(plan.ShapePod) {
		names = append(names, strings.TrimPrefix(name, firstAttempt+"-"))
	}
	return names
}

// runNewPods plays the scheduler and the kubelet, with a node for each pod.
func (a *trial) runNewPods(second int) *trial {
	a.at(second)
	a.settle()
	for _, name := range a.podNames() {
		if _, known := a.pods[name]; !known {
			a.pods[name] = a.created(name, second).On("node-of-" + name).Running(second)
			a.put(a.pods[name].Pod)
		}
	}
	a.settle()
	return a
}

func (a *trial) created(name string, second int) fixtures.Pod {
	pod := a.object(firstAttempt + "-" + name).(*corev1.Pod)
	uid := pod.UID
	created := fixtures.Created(pod, second)
	created.UID = uid
	return created
}

func (a *trial) kubernetesEvents() (events []string) {
	for len(a.recorder.Events) > 0 {
		events = append(events, <-a.recorder.Events)
	}
	return events
}

func TestATaskRunsWithNoOperator(t *testing.T) {
	a := launchOwnPods(newFakeCluster(t), 2).runNewPods(1)
	require.Equal(t, []string{"master-0", "worker-0", "worker-1"}, a.podNames())
	require.Equal(t, "QUEUED | Submitted as PodTemplate "+firstAttempt, a.timeline()[0])
	require.Equal(t, core.TaskExecution_RUNNING, a.last().GetPhase())
	delete(a.pods, "master-0") // the coordinator runs on
	a.finish().succeeds()
	require.Len(t, a.links(), 3)
	require.Equal(t, []string{"worker-0", "worker-1"}, a.podNames())
}

func TestAReplacementDoesNotWaitForTheOldPod(t *testing.T) {
	a := launchOwnPods(newFakeCluster(t), 2).runNewPods(1)
	evicted := a.pods["worker-0"].Evicted(10)
	evicted.Finalizers = []string{"example.com/slow"}
	a.put(evicted.Pod)
	a.refuse = func(object client.Object) error {
		if _, isService := object.(*corev1.Service); isService {
			return errors.New("exceeded quota")
		}
		return nil
	}
	a.runNewPods(11)
	require.Equal(t, []string{"master-0", "r1-worker-0", "worker-0", "worker-1"}, a.podNames())
	require.Empty(t, a.kubernetesEvents(), "an eviction is not the node's fault")
	require.Contains(t, describe(a.last()), "worker-0 joined as a replacement")
}

func TestAReplacedPodIsNoHindranceWhileItStops(t *testing.T) {
	a := launchOwnPods(newFakeCluster(t), 2).runNewPods(1)
	a.put(a.pods["worker-0"].Silent(10).Pod)
	a.runNewPods(11)
	require.Contains(t, a.podNames(), "r1-worker-0")
	require.NotContains(t, describe(a.last()), "; worker-0:")
}

func TestASilentCoordinatorIsDeletedAsItIsReplaced(t *testing.T) {
	a := launchOwnPods(newFakeCluster(t), 2).runNewPods(1)
	a.put(a.pods["master-0"].Silent(10).Pod)
	require.Equal(t, []string{"r1-master-0", "worker-0", "worker-1"}, a.runNewPods(10).podNames())
}

func TestABadNodeIsAvoidedAndNamed(t *testing.T) {
	for name, strike := range map[string]func(*trial) fixtures.Pod{
		"stopped responding": func(a *trial) fixtures.Pod { return a.runNewPods(1).pods["worker-1"].On("bad").Silent(10) },
		"was rejected":       func(a *trial) fixtures.Pod { return a.created("worker-1", 1).On("bad").Rejected() },
	} {
		t.Run(name, func(t *testing.T) {
			a := launchOwnPods(newFakeCluster(t), 3)
			a.settle()
			a.put(strike(a).Pod)
			a.at(10)
			a.settle().settle()
			require.Equal(t, []string{"bad"}, placement.RuledOut(&a.created("r1-worker-1", 10).Spec))
			events := a.kubernetesEvents()
			require.Len(t, events, 1)
			require.Regexp(t, "^Warning NodeAvoided The task avoids node bad from now on. .*"+name, events[0])
			require.EqualValues(t, 1, a.metrics()["nodes_avoided_total d p"])
		})
	}
}

func TestAvoidedNodesAreDroppedIfTheyAloneBlockTheQuorum(t *testing.T) {
	for scheduler, dropped := range map[string]bool{
		"0/2 nodes are available: 1 Insufficient cpu, 1 node(s) didn't match Pod's node affinity/selector.": true,
		"0/2 nodes are available: 1 Insufficient cpu, 1 node(s) had untolerated taint.":                     false,
	} {
		a := launchOwnPods(newFakeCluster(t), 2)
		a.settle()
		a.put(a.created("worker-1", 0).On("bad").Rejected().Pod)
		a.settle().settle()
		a.put(a.created("r1-worker-1", 0).Unschedulable(scheduler).Pod)
		a.at(170)
		require.Contains(t, a.settle().names(plan.ShapePod), firstAttempt+"-r1-worker-1")
		a.at(190)
		a.settle().settle().settle()
		require.Equal(t, dropped, slices.Contains(a.podNames(), "r2-worker-1"), a.podNames())
		if dropped {
			require.Empty(t, placement.RuledOut(&a.created("r2-worker-1", 190).Spec))
		}
	}
}

func TestAFullListOfAvoidedNodesStartsAgain(t *testing.T) {
	a := launchOwnPods(newFakeCluster(t), 2)
	for i, name := 1, "worker-1"; i <= 34; i, name = i+1, fmt.Sprintf("r%d-worker-1", i) {
		a.settle().settle()
		a.at(i)
		a.put(a.created(name, i).On(fmt.Sprint("bad-", i)).Rejected().Pod)
	}
	a.settle().settle()
	require.Equal(t, []string{"bad-33", "bad-34"}, placement.RuledOut(&a.created("r34-worker-1", 34).Spec))
}

func TestTheLatestLostPodsKeepTheirLogs(t *testing.T) {
	a := launchOwnPods(newFakeCluster(t), 3).runNewPods(1)
	for i, name := 1, "worker-0"; i <= 12; i, name = i+1, fmt.Sprintf("r%d-worker-0", i) {
		lost := a.pods[name].Exited(137, 10*i).Condition(corev1.DisruptionTarget, corev1.ConditionTrue, "TerminationByKubelet", "", 10*i)
		lost.Status.Phase = corev1.PodFailed
		a.put(lost.Pod)
		a.runNewPods(10*i + 1)
	}
	require.Len(t, a.podNames(), 4+8)
	require.Subset(t, a.podNames(), []string{"r4-worker-0", "r11-worker-0", "r12-worker-0"})
	require.EqualValues(t, 12, a.metrics()["worker_losses_total node"]+a.metrics()["worker_losses_total evicted"])
}

func TestPodsComeInBatchesAndOnceEach(t *testing.T) {
	c, creations := newFakeCluster(t), map[string]int{}
	c.refuse = func(object client.Object) error {
		if _, isPod := object.(*corev1.Pod); isPod {
			creations[object.GetName()]++
		}
		return nil
	}
	a := launchOwnPods(c, 120)
	a.round()
	require.Len(t, creations, 50)
	a.round() // the cache has yet to show any
	require.Len(t, creations, 100)
	require.NoError(t, a.restart())
	a.settle().settle()
	require.Len(t, creations, 121)
	for name, count := range creations {
		require.Equal(t, 1, count, name)
	}
}

func TestARestartAfterAnyRequestMakesNoDuplicate(t *testing.T) {
	for allowed := range 7 {
		c, left := newFakeCluster(t), allowed
		a := launchOwnPods(c, 2)
		c.refuse = func(client.Object) error {
			if left--; left < 0 {
				return errors.New("killed")
			}
			return nil
		}
		saved := a.savedStatus()
		a.round()
		a.workflow.Status, c.refuse = saved, nil
		require.NoError(t, a.restart())
		require.Equal(t, []string{"master-0", "worker-0", "worker-1"}, a.runNewPods(1).podNames())
	}
}

func TestARefusalCostsOneRequestARound(t *testing.T) {
	c, refusals := newFakeCluster(t), 0
	a := launchOwnPods(c, 20)
	c.refuse = func(client.Object) error {
		refusals++
		return apierrors.NewForbidden(schema.GroupResource{Resource: "pods"}, "a", errors.New("exceeded quota"))
	}
	a.round()
	require.Equal(t, 1, refusals)
	require.Equal(t, []string{`Warning FailedCreate Error creating: pods "a" is forbidden: exceeded quota`}, a.kubernetesEvents())
}

func TestKueueLetsGoOfADeletedJobsPods(t *testing.T) {
	a := launchOwnPods(newFakeCluster(t), 2).runNewPods(1)
	for _, pod := range a.pods {
		pod.Finalizers = []string{"kueue.x-k8s.io/managed"}
		a.put(pod.Pod)
	}
	a.remove(a.object(firstAttempt))
	require.NoError(t, a.restart())
	require.Equal(t, "JobDeleted", a.settle().failure().GetCode())
	for name := range a.pods {
		require.False(t, kueue.Holds(a.created(name, 1).Pod), name)
	}
}

func TestAPropellerWithoutTheRightsToOwnPodsStartsAndSaysSo(t *testing.T) {
	c := newFakeCluster(t)
	c.denied = []string{"create podtemplates/"}
	failure := launchOwnPods(c, 2).failure()
	require.Equal(t, "OperatorMissing", failure.GetCode())
	require.Contains(t, failure.GetMessage(), "may not create podtemplates; config/rbac.yaml")
	require.Equal(t, "QUEUED | Submitted as PyTorchJob "+firstAttempt, launchOwnPods(c.installOperator(), 2).timeline()[0])
}
