package plugin

import (
	"bytes"
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/golang/mock/gomock"
	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/plan"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/outcome"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
	"github.com/flyte-elastic/flyte-elastic/mocks"
)

func TestGetTellsAbsenceFromAnOutage(t *testing.T) {
	for answer, isOutage := range map[error]bool{
		apierrors.NewNotFound(schema.GroupResource{}, "job"): false, &meta.NoKindMatchError{}: false, errDown: true,
	} {
		live := mocks.NewMockClient(gomock.NewController(t))
		live.EXPECT().Get(gomock.Any(), gomock.Any(), gomock.Any()).Return(answer)
		object, err := (&cluster{live: live}).get(t.Context(), plan.ShapePyTorchJob, types.NamespacedName{})
		require.Nil(t, object)
		require.Equal(t, isOutage, errors.As(err, new(*outage)), answer)
	}
}

func TestACacheThatCannotListDoesNotHangTheWorker(t *testing.T) {
	blocked := mocks.NewMockClient(gomock.NewController(t))
	blocked.EXPECT().Get(gomock.Any(), gomock.Any(), gomock.Any(), gomock.Any()).DoAndReturn(
		func(ctx context.Context, _ client.ObjectKey, _ client.Object, _ ...client.GetOption) error {
			<-ctx.Done()
			return ctx.Err()
		})
	require.Nil(t, (&cluster{cache: blocked}).cached(t.Context(), plan.ShapePyTorchJob, types.NamespacedName{}))
}

func TestRecordOutlastsAConflictWithTheOperator(t *testing.T) {
	controller := gomock.NewController(t)
	live, status := mocks.NewMockClient(controller), mocks.NewMockSubResourceWriter(controller)
	job := &kubeflowv1.PyTorchJob{}
	live.EXPECT().Status().Return(status).AnyTimes()
	gomock.InOrder(
		status.EXPECT().Update(gomock.Any(), job).Return(apierrors.NewConflict(schema.GroupResource{}, "job", errDown)),
		live.EXPECT().Get(gomock.Any(), gomock.Any(), job).Do(func(context.Context, client.ObjectKey, client.Object, ...client.GetOption) {
			job.Status = kubeflowv1.JobStatus{}
			fixtures.SetCondition(job, kubeflowv1.JobSucceeded, corev1.ConditionTrue, 1, "")
		}),
		status.EXPECT().Update(gomock.Any(), job),
	)
	ending := failed(outcome.Preempted, "Pod a was evicted").Outcome
	require.NoError(t, (&cluster{live: live}).record(t.Context(), job, ending, fixtures.At(2).Time))

	recorded, err := attempt.NewJob(job)
	require.NoError(t, err)
	require.Equal(t, ending, *recorded.Recorded)
	require.Len(t, job.Status.Conditions, 2)
	require.Equal(t, kubeflowv1.JobFailed, job.Status.Conditions[1].Type)
}

func TestAMissingPermissionStopsStartUp(t *testing.T) {
	c := newFakeCluster(t)
	c.denied = []string{"delete pods/", "get pods/log", "update pytorchjobs/status"}
	require.ErrorContains(t, newPropeller(c).restart(), "may not delete pods, update pytorchjobs/status")
}

func TestARightThatOnlyAddsDetailIsAWarning(t *testing.T) {
	a := launch(t, "torchrun-container")
	a.denied = []string{"get pods/log", "list events/"}
	require.NoError(t, a.restart())
	a.at(20)
	require.Equal(t, "QUEUED | Waiting for the training operator to create the pods", describe(a.settle().last()))

	lacking, err := a.plugin.(*plugin).cluster.lacks(t.Context(), permissions(plan.ShapePyTorchJob))
	require.NoError(t, err)
	require.Regexp(t, "may not get pods/log, so .* may not list events, so", strings.Join(lacking.warnings, " "))
}

func TestTheShippedRoleGrantsWhatIsCheckedAndNoMore(t *testing.T) {
	var role rbacv1.ClusterRole
	require.NoError(t, yaml.NewYAMLToJSONDecoder(bytes.NewReader(fixtures.Read(t, "config", "rbac.yaml"))).Decode(&role))
	granted, needed := sets.New[string](), sets.New[string]()
	for _, rule := range role.Rules {
		for _, resource := range rule.Resources {
			for _, verb := range rule.Verbs {
				granted.Insert(verb + " " + rule.APIGroups[0] + " " + resource)
			}
		}
	}
	for _, f := range flavors {
		for _, p := range append(append(permissions(f.shapes[0]), toKeepTokens), toOwnPods...) {
			for _, verb := range p.verbs {
				needed.Insert(verb + " " + p.group + " " + p.resource)
			}
		}
	}
	require.Equal(t, sets.List(needed), sets.List(granted))
}
