package plugin

import (
	"testing"

	"github.com/flyteorg/flyte/flyteidl/clients/go/coreutils"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flytepropeller/pkg/apis/flyteworkflow/v1alpha1"
	"github.com/flyteorg/flyte/flytestdlib/storage"
	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/runtime/protoiface"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/plan"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
	"github.com/flyte-elastic/flyte-elastic/test/workflows"
)

const firstAttempt = "execution-n0-0"

// trial is a task's first attempt, with the test in the parts of the operator, the kubelet and the workers.
type trial struct {
	*propeller
	pods    map[string]fixtures.Pod
	outputs storage.DataReference
}

func launch(t testing.TB, name string, edits ...fixtures.Edit) *trial {
	t.Helper()
	a := launchWith(t, "", fixtures.Template(t, name, edits...))
	a.settle()
	return a
}

// launchWith stops at the first event: the stock plugins time the operator by the real clock.
func launchWith(t testing.TB, plugin string, template *core.TaskTemplate) *trial {
	t.Helper()
	p := newPropeller(newFakeCluster(t).installOperator()).submit(workflows.Execution{Task: template, Plugin: plugin}).firstEvent()
	return &trial{propeller: p, pods: map[string]fixtures.Pod{}, outputs: p.task.OutputWriter().GetOutputPrefixPath()}
}

func (c *fakeCluster) object(name string) client.Object {
	c.t.Helper()
	for _, object := range c.list(plan.ShapePyTorchJob, plan.ShapeMPIJob, plan.ShapeOwnPods, plan.ShapePod) {
		if object.GetName() == name {
			return object
		}
	}
	require.Fail(c.t, "there is no "+name)
	return nil
}

// start runs all of an object's pods.
func (c *fakeCluster) start(object client.Object) map[string]fixtures.Pod {
	pods := map[string]fixtures.Pod{}
	for _, name := range fixtures.PodNames(object) {
		pods[name] = fixtures.NewPod(object, name, 1).Running(2)
		c.put(pods[name].Pod)
	}
	if status := partsOf(object).status; status != nil {
		status.StartTime = new(fixtures.At(1))
		fixtures.SetCondition(object, kubeflowv1.JobRunning, corev1.ConditionTrue, 2, "")
		c.put(object)
	}
	return pods
}

func (a *trial) training() *trial {
	a.t.Helper()
	a.pods = a.start(a.object(firstAttempt))
	a.at(5)
	require.Equal(a.t, core.TaskExecution_RUNNING, a.settle().last().GetPhase())
	return a
}

func (a *trial) write(name string, message protoiface.MessageV1) {
	require.NoError(a.t, a.store.WriteProtobuf(a.t.Context(), a.outputs+"/"+storage.DataReference(name), storage.Options{}, message))
}

func (a *trial) raise(name, exception string) {
	a.write("error-"+name+".pb", &core.ErrorDocument{Error: fixtures.ErrorFile(a.pods[name].Name, 10, exception)})
	a.put(a.pods[name].Exited(0, 10).Pod)
}

// finish writes the outputs, and has every worker and leader that still runs exit.
func (a *trial) finish() *trial {
	a.write("outputs.pb", coreutils.MustMakeLiteral(map[string]any{"o0": 0.5}).GetMap())
	for name, pod := range a.pods {
		if stays := name == "master-0" && pod.Spec.Containers[0].ReadinessProbe != nil; !stays && pod.Status.Phase == corev1.PodRunning {
			a.put(pod.Exited(0, 100).Pod)
		}
	}
	a.at(101)
	return a
}

// evict marks a pod, and deletes it before any round has seen that.
func (a *trial) evict(name string) {
	a.at(10)
	a.put(a.pods[name].Condition(corev1.DisruptionTarget, corev1.ConditionTrue, "EvictionByEvictionAPI", "", 10).Pod)
	a.sync()
	a.remove(a.pods[name].Pod)
	delete(a.pods, name)
}

func (a *trial) succeeds() {
	a.t.Helper()
	require.Equal(a.t, v1alpha1.WorkflowPhaseSuccess, a.settle().workflow.Status.Phase, "%q %v", a.timeline(), a.workflow.Status.Error)
	require.Zero(a.t, a.node().Attempts)
}
