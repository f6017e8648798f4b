package build

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	pluginscore "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/flytek8s"
	k8sconfig "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/flytek8s/config"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/plan"
)

// dropServerDefaults clears what the API server has written into the stored PodTemplate under a pod. Left there, it
// would pass for somebody's choice, and keep out the plugin's own default.
func dropServerDefaults(ctx context.Context, tCtx pluginscore.TaskExecutionContext, pod *plan.BasePod) error {
	stored, err := storedTemplate(ctx, tCtx)
	if stored == nil {
		return err
	}
	ownSpec, _, primary, err := flytek8s.BuildRawPod(ctx, tCtx)
	if err != nil {
		return err
	}
	own := plan.BasePod{Template: corev1.PodTemplateSpec{Spec: *ownSpec}, Primary: primary}
	spec := &pod.Template.Spec
	if ptr.Deref(spec.TerminationGracePeriodSeconds, 0) == corev1.DefaultTerminationGracePeriodSeconds && !wasApplied(stored, "terminationGracePeriodSeconds") {
		spec.TerminationGracePeriodSeconds = ownSpec.TerminationGracePeriodSeconds
	}
	if spec.SchedulerName == corev1.DefaultSchedulerName && !wasApplied(stored, "schedulerName") {
		spec.SchedulerName = cmp.Or(ownSpec.SchedulerName, k8sconfig.GetK8sPluginConfig().SchedulerName)
	}
	// A stored template has no say in this for a plain container either, where Flyte sets it.
	if container := pod.Container(); container.TerminationMessagePolicy == corev1.TerminationMessageReadFile {
		container.TerminationMessagePolicy = own.Container().TerminationMessagePolicy
	}
	return nil
}

// storedTemplate returns the one that Flyte builds the task's pod on, or nil.
func storedTemplate(ctx context.Context, tCtx pluginscore.TaskExecutionContext) (*corev1.PodTemplate, error) {
	task, err := tCtx.TaskReader().Read(ctx)
	if err != nil {
		return nil, err
	}
	name := cmp.Or(task.GetMetadata().GetPodTemplateName(), k8sconfig.GetK8sPluginConfig().DefaultPodTemplateName)
	return flytek8s.DefaultPodTemplateStore.LoadOrDefault(tCtx.TaskExecutionMetadata().GetNamespace(), name), nil
}

// wasApplied reports whether the template's manifest has a field of the pod's spec. Only an apply leaves a trace of
// that: whoever creates or updates an object also becomes the owner of its defaults.
func wasApplied(stored *corev1.PodTemplate, field string) bool {
	return hasField([]byte(stored.Annotations[corev1.LastAppliedConfigAnnotation]), "template", "spec", field) ||
		slices.ContainsFunc(stored.ManagedFields, func(owner metav1.ManagedFieldsEntry) bool {
			return owner.Operation == metav1.ManagedFieldsOperationApply && owner.FieldsV1 != nil &&
				hasField(owner.FieldsV1.Raw, "f:template", "f:spec", "f:"+field)
		})
}

func hasField(text []byte, path ...string) bool {
	var object map[string]any
	if json.Unmarshal(text, &object) != nil {
		return false
	}
	value, _, _ := unstructured.NestedFieldNoCopy(object, path...)
	return value != nil
}
