package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	pluginscore "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	"github.com/flyteorg/flyte/flytepropeller/pkg/controller/nodes/task/k8s"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/flyte-elastic/flyte-elastic/go/internal/build"
	"github.com/flyte-elastic/flyte-elastic/go/internal/diagnose"
	"github.com/flyte-elastic/flyte-elastic/go/internal/inspect"
	"github.com/flyte-elastic/flyte-elastic/go/internal/judge"
	"github.com/flyte-elastic/flyte-elastic/go/internal/outcome"
	"github.com/flyte-elastic/flyte-elastic/go/internal/plan"
)

func (r *round) launch(ctx context.Context) (*judge.Judgment, error) {
	installed, err := r.cluster.serves(r.shapes[0], "v1")
	if err != nil {
		return nil, err
	}
	draft, err := build.Prepare(ctx, r.task, r.config, installed)
	var invalid *plan.InvalidError
	switch {
	case errors.As(err, &invalid):
		return rejected(invalid), nil
	case err != nil:
		return nil, unavailable(blobStore, err)
	case draft.Shape != plan.ShapePod && !installed:
		return r.operatorMissing(), nil
	}
	r.key.Name = draft.Name(r.task.TaskExecutionMetadata())
	if err := r.locate(ctx); err != nil {
		return nil, err
	}
	if shape, err := r.launchedOtherwise(ctx, draft.Plan, installed); err != nil || shape != "" {
		return r.submitted(shape, nil), err
	}
	return r.create(ctx, draft)
}

func rejected(invalid *plan.InvalidError) *judge.Judgment {
	verdict := failed(outcome.InvalidSpec, invalid.Error())
	if invalid.LacksRuntimeImage() {
		verdict.Kind = core.ExecutionError_SYSTEM
	}
	return verdict
}

// launchedOtherwise finds an object of the other shape, made by a propeller that stopped before it could save that.
func (r *round) launchedOtherwise(ctx context.Context, p *plan.Plan, installed bool) (plan.Shape, error) {
	if !p.SingleNode || !installed {
		return "", nil
	}
	other := plan.ShapePod
	if p.Shape == plan.ShapePod {
		other = r.shapes[0]
	}
	if object, err := r.cluster.get(ctx, other, r.key); object == nil {
		return "", err
	}
	return other, nil
}

func (r *round) create(ctx context.Context, draft *build.Draft) (*judge.Judgment, error) {
	transition, err := r.managers[draft.Shape].Handle(context.WithValue(ctx, draftKey{}, order{draft, r.suspects()}), r.managed())
	if err != nil {
		return r.createFailed(err)
	}
	switch info := transition.Info(); {
	case info.Phase() == pluginscore.PhaseQueued:
		r.metrics.launched(draft.Shape)
		return r.submitted(draft.Shape, draft.Warnings), nil
	case !info.Phase().IsFailure():
		// The manager's words change with each round of its back-off, so the first of them stand.
		if r.saved.K8sPluginState.Phase == info.Phase() && strings.HasPrefix(r.saved.K8sPluginState.Reason, "Exceeded resourcequota") {
			return waiting(info.Phase(), r.saved.K8sPluginState.Reason), nil
		}
		return waiting(info.Phase(), info.Reason()), nil
	case info.Err().GetCode() == "BadTaskFormat" || info.Err().GetCode() == "EntityTooLarge":
		return failed(outcome.InvalidSpec, "The API server rejects the task: "+info.Err().GetMessage()), nil
	case info.Err().GetCode() == "ResourceRequestsExceedLimits" && draft.Shape == plan.ShapePod:
		return refusedForGood(info.Err().GetMessage()), nil // more than the whole quota
	default:
		return r.refused(info.Err().GetMessage()), nil
	}
}

// refused waits, and so tries again, unless the task itself has to change.
func (r *round) refused(answer string) *judge.Judgment {
	switch diagnose.ReadRefusal(answer) {
	case diagnose.AgainstRules:
		return refusedForGood(answer)
	case diagnose.NamespaceNotReady:
		if r.refusedFor() > inspect.Limits().Operator {
			return refusedForGood(answer)
		}
	}
	return waiting(pluginscore.PhaseWaitingForResources, answer)
}

func refusedForGood(answer string) *judge.Judgment {
	return failed(outcome.PodRefused, "The API server refuses the task: "+answer)
}

// refusedFor returns the time since the first refusal that has a deadline.
func (r *round) refusedFor() time.Duration {
	now := r.clock.Now()
	r.state.RefusedSince = cmp.Or(r.state.RefusedSince, now.Unix())
	return now.Sub(time.Unix(r.state.RefusedSince, 0))
}

func (r *round) createFailed(err error) (*judge.Judgment, error) {
	if apierrors.IsNotFound(err) {
		return r.operatorMissing(), nil // the CRD was removed after propeller had seen it
	}
	if !strings.Contains(err.Error(), "failed calling webhook") || !strings.Contains(err.Error(), "kubeflow.org") {
		return nil, unavailable(apiServer, err)
	}
	if limit := inspect.Limits().Operator; r.refusedFor() > limit {
		return failed(outcome.OperatorUnresponsive, fmt.Sprintf("The training operator's webhook has not answered for %s\n\n%v", limit, err)), nil
	}
	return nil, unavailable("the training operator's webhook", err)
}

func (r *round) operatorMissing() *judge.Judgment {
	kind := r.shapes[0]
	if other, _ := r.cluster.serves(kind, "v2beta1"); other {
		return failed(outcome.OperatorMissing, fmt.Sprintf("This cluster's %s is mpi-operator's kubeflow.org/v2beta1. "+
			"The plugin needs kubeflow.org/v1, from the training operator; the two cannot be installed together", kind))
	}
	return failed(outcome.OperatorMissing, fmt.Sprintf("The task needs a %s, and this cluster has no such kind. "+
		"Install the Kubeflow training operator", kind))
}

func (r *round) submitted(shape plan.Shape, warnings []string) *judge.Judgment {
	if shape == "" {
		return nil
	}
	r.state.Phase, r.state.Shape = k8s.PluginPhaseStarted, shape
	verdict := waiting(pluginscore.PhaseQueued, fmt.Sprintf("Submitted as %s %s", shape, r.key.Name))
	for _, warning := range warnings {
		verdict.Lines = append(verdict.Lines, "Warning: "+warning)
	}
	return verdict
}
