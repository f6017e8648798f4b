package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	pluginscore "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	"github.com/flyteorg/flyte/flytepropeller/pkg/controller/nodes/task/k8s"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/flyte-elastic/flyte-elastic/go/internal/diagnose"
	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/build"
	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/plan"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/outcome"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/inspect"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/judge"
)

func (r *round) launch(ctx context.Context) (*judge.Judgment, error) {
	draft, installed, err := r.prepare(ctx)
	var invalid *plan.InvalidError
	switch {
	case errors.As(err, &invalid):
		return rejected(invalid), nil
	case err != nil:
		return nil, err
	case draft.Shape == r.shapes[0] && !installed:
		return r.operatorMissing(draft.NeedsOperator), nil
	case !slices.Contains(r.shapes, draft.Shape):
		return failed(outcome.OperatorMissing, "Without the training operator, propeller creates the task's pods itself, but "+r.cannotOwnPods), nil
	}
	r.key.Name = draft.Name(r.task.TaskExecutionMetadata())
	if err := r.locate(ctx); err != nil {
		return nil, err
	}
	if shape, err := r.launchedOtherwise(ctx, draft.Plan, installed); err != nil {
		return nil, err
	} else if shape != "" {
		if err := r.createSecret(ctx, draft, shape); err != nil {
			return nil, err
		}
		return r.submitted(shape, nil), nil
	}
	return r.create(ctx, draft)
}

// prepare plans the task, and says whether the operator's kind is installed. It asks for Volcano's only where that matters.
func (r *round) prepare(ctx context.Context) (_ *build.Draft, operator bool, err error) {
	if operator, err = r.cluster.serves(operatorsKind(r.shapes[0], "v1")); err != nil {
		return nil, false, err
	}
	draft, err := build.Prepare(ctx, r.task, r.config, plan.Installed{Operator: operator, PodGroups: true})
	if err != nil || draft.Shape != plan.ShapeOwnPods || draft.Queue == "" {
		return draft, operator, unavailable(blobStore, err)
	}
	if podGroups, err := r.cluster.canCreatePodGroups(ctx); podGroups || err != nil {
		return draft, operator, err
	}
	draft, err = build.Prepare(ctx, r.task, r.config, plan.Installed{Operator: operator})
	return draft, operator, unavailable(blobStore, err)
}

func rejected(invalid *plan.InvalidError) *judge.Judgment {
	verdict := failed(outcome.InvalidSpec, invalid.Error())
	if invalid.LacksRuntimeImage() {
		verdict.Kind = core.ExecutionError_SYSTEM
	}
	return verdict
}

// launchedOtherwise finds an object of another shape, made by a propeller that stopped before it could save that.
func (r *round) launchedOtherwise(ctx context.Context, p *plan.Plan, installed bool) (plan.Shape, error) {
	possible := map[plan.Shape]bool{r.shapes[0]: installed, plan.ShapePod: p.SingleNode, plan.ShapeOwnPods: p.Runtime != nil}
	for _, other := range r.shapes {
		if other == p.Shape || !possible[other] {
			continue
		}
		if object, err := r.cluster.get(ctx, other, r.key); err != nil {
			return "", err
		} else if object != nil {
			return other, nil
		}
	}
	return "", nil
}

func (r *round) create(ctx context.Context, draft *build.Draft) (*judge.Judgment, error) {
	if err := r.chooseToken(ctx, draft); err != nil {
		return nil, err
	}
	transition, err := r.managers[draft.Shape].Handle(context.WithValue(ctx, draftKey{}, order{draft, r.suspects()}), r.managed())
	if err != nil {
		return r.createFailed(err)
	}
	switch info := transition.Info(); {
	case info.Phase() == pluginscore.PhaseQueued:
		if err := r.createSecret(ctx, draft, draft.Shape); err != nil {
			return nil, err
		}
		r.metrics.tasks.WithLabelValues(string(draft.Shape)).Inc()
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
		return r.operatorMissing(""), nil // the CRD was removed after propeller had seen it
	}
	if !strings.Contains(err.Error(), "failed calling webhook") || !strings.Contains(err.Error(), "kubeflow.org") {
		return nil, unavailable(apiServer, err)
	}
	if limit := inspect.Limits().Operator; r.refusedFor() > limit {
		return failed(outcome.OperatorUnresponsive, fmt.Sprintf("The training operator's webhook has not answered for %s\n\n%v", limit, err)), nil
	}
	return nil, unavailable("the training operator's webhook", err)
}

func (r *round) operatorMissing(whyNeeded string) *judge.Judgment {
	kind := r.shapes[0]
	if other, _ := r.cluster.serves(operatorsKind(kind, "v2beta1")); other {
		return failed(outcome.OperatorMissing, fmt.Sprintf("This cluster's %s is mpi-operator's kubeflow.org/v2beta1. "+
			"The plugin needs kubeflow.org/v1, from the training operator; the two cannot be installed together", kind))
	}
	message := fmt.Sprintf("The task needs a %s, and this cluster has no such kind. Install the Kubeflow training operator", kind)
	if whyNeeded != "" && kind == plan.ShapePyTorchJob {
		message += ". An elastic task with the runtime needs none, but " + whyNeeded
	}
	return failed(outcome.OperatorMissing, message)
}

func (r *round) submitted(shape plan.Shape, warnings []string) *judge.Judgment {
	r.state.Phase, r.state.Shape = k8s.PluginPhaseStarted, shape
	verdict := waiting(pluginscore.PhaseQueued, fmt.Sprintf("Submitted as %s %s", shape, r.key.Name))
	for _, warning := range warnings {
		verdict.Lines = append(verdict.Lines, "Warning: "+warning)
	}
	return verdict
}
