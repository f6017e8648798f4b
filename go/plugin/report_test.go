package plugin

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flytestdlib/storage"
	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/wrapperspb"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
)

// requireAllArrived also holds FlyteAdmin's count of running tasks to the truth.
func (p *propeller) requireAllArrived() {
	p.t.Helper()
	require.Empty(p.t, p.dropped, "%q", p.timeline())
	require.Equal(p.t, p.last().GetPhase() == core.TaskExecution_RUNNING, p.admin.Active() == 1)
}

// refusePod leaves the event with which the operator tells that it could not create a pod.
func (a *trial) refusePod(second int, answer string) *corev1.Event {
	event := &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: "flyte", Name: "refusal"}, InvolvedObject: corev1.ObjectReference{UID: a.object(firstAttempt).GetUID()},
		LastTimestamp: fixtures.At(second), Reason: "FailedCreatePod", Message: `Error creating: pods "x" is forbidden: ` + answer,
	}
	a.put(event)
	return event
}

func TestNoEventIsDroppedAsATaskGoesToAndFroBetweenWaits(t *testing.T) {
	a := launch(t, elastic)
	job := a.object(firstAttempt)
	fixtures.SetCondition(job, kubeflowv1.JobCreated, corev1.ConditionTrue, 1, "")
	a.put(job)
	for _, second := range []int{10, 1000} {
		a.at(second)
		refusal := a.refusePod(second, "exceeded quota: team")
		require.Equal(t, core.TaskExecution_WAITING_FOR_RESOURCES, a.settle().last().GetPhase())
		a.remove(refusal)
		a.at(second + 500)
		require.Equal(t, core.TaskExecution_QUEUED, a.settle().last().GetPhase())
	}
	a.training().finish().succeeds()
	a.requireAllArrived()
}

func TestAFailedTaskKeepsTheLinkToItsDeck(t *testing.T) {
	for _, published := range []bool{true, false} {
		a := launch(t, elastic, func(_ testing.TB, task *core.TaskTemplate) { task.Metadata.GeneratesDeck = wrapperspb.Bool(true) }).training()
		if published {
			require.NoError(t, a.store.WriteRaw(t.Context(), a.outputs+"/deck.html", 1, storage.Options{}, strings.NewReader("x")))
		}
		a.raise("worker-0", fixtures.Bug)
		require.Equal(t, core.TaskExecution_FAILED, a.settle().last().GetPhase())
		require.Equal(t, published, strings.HasSuffix(a.deck, "/deck.html"))
		a.requireAllArrived()
	}
}

func TestNoEventIsDroppedAndNoPhaseFallsBack(t *testing.T) {
	for seed := range 30 {
		a := launch(t, elastic)
		job := a.object(firstAttempt)
		a.put(fixtures.NewPod(job, "master-0", 1).Running(2).Pod)
		for i, step := range rapid.SliceOfN(rapid.IntRange(0, 39), 25, 25).Example(seed) {
			now := 10 * (i + 1)
			a.at(now)
			a.fail, a.blobs.fail = nil, nil
			name := fmt.Sprint("worker-", step%4)
			if _, exists := a.pods[name]; !exists {
				a.pods[name] = fixtures.NewPod(job, name, now)
			}
			switch pod := a.pods[name]; {
			case step < 25:
				a.put(pod.Running(now).Pod)
			case step < 30 && pod.Spec.NodeName == "":
				a.put(pod.Unschedulable(fmt.Sprint("reason ", i)).Pod)
			case step < 35:
				a.remove(pod.Pod)
				delete(a.pods, name)
			case step < 37:
				require.NoError(t, a.restart())
			default:
				a.fail = errDown
			}
			a.sync()
			a.round()
		}
		order := []core.TaskExecution_Phase{core.TaskExecution_QUEUED, core.TaskExecution_INITIALIZING, core.TaskExecution_RUNNING}
		require.Greater(t, len(a.events), 3)
		a.requireAllArrived()
		for i, after := range a.events[1:] {
			before := a.events[i]
			require.GreaterOrEqual(t, slices.Index(order, after.GetPhase()), slices.Index(order, before.GetPhase()), "seed %d: %q", seed, a.timeline())
		}
	}
}
