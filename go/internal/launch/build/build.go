// Package build takes a task from its execution context to its object, for the plugin and the CLI alike.
package build

import (
	"context"
	"fmt"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	pluginscore "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/flytek8s"
	k8sconfig "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/flytek8s/config"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/utils"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-elastic/flyte-elastic/config"
	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/plan"
	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/render"
)

// Draft is a planned task that lacks only its execution's labels and annotations.
type Draft struct {
	*plan.Plan
	// PublicToken is empty unless the attempt's token cannot be in a Secret.
	PublicToken string
	places      []string
	metadata    *core.K8SObjectMetadata
	storePod    config.RendezvousPod
}

// Prepare plans a task. A bad task gives a *plan.InvalidError; any other error may pass.
func Prepare(ctx context.Context, tCtx pluginscore.TaskExecutionContext, cfg config.Config, installed plan.Installed) (*Draft, error) {
	template, err := tCtx.TaskReader().Read(ctx)
	if err != nil {
		return nil, fmt.Errorf("reading the task template: %w", err)
	}
	execution := tCtx.TaskExecutionMetadata()
	in := plan.Input{
		Task:  plan.ReadTask(template),
		Place: plan.Place{Installed: installed, MapSubtask: IsMapSubtask(execution), RuntimeImage: cfg.Runtime.Image},
		Sources: plan.Sources{
			Cluster:     cfg.Defaults,
			Config:      template.GetConfig(),
			PodTemplate: template.GetK8SPod().GetMetadata().GetAnnotations(),
			Task:        template.GetMetadata().GetMetadata().GetAnnotations(),
			Execution:   execution.GetAnnotations(),
		},
	}
	watched := &storeWatcher{TaskExecutionContext: tCtx}
	in.Workers, in.PodError = basePod(ctx, watched, in.Task.Workers)
	if in.PodError == nil {
		in.Sources.PodTemplate = in.Workers.Template.Annotations
		in.Labels = utils.UnionMaps(k8sconfig.GetK8sPluginConfig().DefaultLabels, in.Workers.Template.Labels,
			template.GetMetadata().GetMetadata().GetLabels(), execution.GetLabels())
		if in.Task.Leader != nil {
			in.Leader, in.PodError = basePod(ctx, watched, *in.Task.Leader)
		}
	}
	if watched.err != nil {
		return nil, fmt.Errorf("reaching the blob store: %w", watched.err)
	}
	p, err := plan.New(in)
	if err != nil {
		return nil, err
	}
	draft := &Draft{Plan: p, metadata: template.GetMetadata().GetMetadata(), storePod: cfg.RendezvousPod}
	if p.Runtime.TakesSnapshots() {
		draft.places = snapshotPlaces(ctx, tCtx)
	}
	return draft, nil
}

// PublishToken puts the token into the pods' specs. Whoever reads those could then fetch or plant a snapshot, so none is taken.
func (d *Draft) PublishToken(token string, why error) {
	if d.PublicToken = token; d.Runtime.TakesSnapshots() {
		d.Runtime.KeepState, d.places = plan.KeepCheckpoint, nil
		d.Warnings = append(d.Warnings, "the task has no snapshots, and only saves on a notice, because its Secret cannot be created: "+why.Error())
	}
}

// Object renders the draft. Secrets reach the pods through the labels and annotations of the execution.
func (d *Draft) Object(execution pluginscore.TaskExecutionMetadata) client.Object {
	return render.Object(d.Plan, render.Setting{
		Namespace:   execution.GetNamespace(),
		Name:        d.Name(execution),
		Labels:      utils.UnionMaps(d.metadata.GetLabels(), execution.GetLabels()),
		Annotations: utils.UnionMaps(d.metadata.GetAnnotations(), execution.GetAnnotations()),
		Cluster:     k8sconfig.GetK8sPluginConfig(),
		StorePod:    d.storePod,
		PublicToken: d.PublicToken,
		Places:      d.places,
	})
}

// IsMapSubtask reports whether an ArrayNode runs the task.
func IsMapSubtask(execution pluginscore.TaskExecutionMetadata) bool {
	_, indexed := execution.GetEnvironmentVariables()["FLYTE_K8S_ARRAY_INDEX"]
	return indexed
}

func basePod(ctx context.Context, tCtx pluginscore.TaskExecutionContext, replica plan.Replica) (*plan.BasePod, error) {
	if replica.Resources != nil {
		resources, err := flytek8s.ToK8sResourceRequirements(replica.Resources)
		if err != nil {
			return nil, err
		}
		*resources = flytek8s.ApplyK8sResourceOverrides(tCtx.TaskExecutionMetadata(), resources)
		tCtx = flytek8s.NewPluginTaskExecutionContext(tCtx, flytek8s.WithResources(resources))
	}
	spec, meta, primary, err := flytek8s.ToK8sPodSpec(ctx, tCtx)
	if err != nil {
		return nil, err
	}
	pod := &plan.BasePod{Template: corev1.PodTemplateSpec{ObjectMeta: *meta, Spec: *spec}, Primary: primary}
	if err := dropServerDefaults(ctx, tCtx, pod); err != nil {
		return nil, err
	}
	if replica.Image != "" {
		pod.Container().Image = replica.Image
	}
	if len(replica.Args) > 0 {
		pod.Container().Args = replica.Args
	}
	return pod, nil
}
