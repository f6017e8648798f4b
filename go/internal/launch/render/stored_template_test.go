package render_test

import (
	"testing"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/flytek8s"
	k8sconfig "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/flytek8s/config"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/offline"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
)

// storeTemplate gives propeller the PodTemplate "base", with what the API server adds to a manifest.
func storeTemplate(t *testing.T, metadata string, grace int64) {
	stored := parsed[corev1.PodTemplate](t, `{metadata: `+metadata+`, template: {spec: {schedulerName: default-scheduler, restartPolicy: Always,
  dnsPolicy: ClusterFirst, containers: [{name: default, image: none, terminationMessagePath: /dev/termination-log, terminationMessagePolicy: File}]}}}`)
	stored.Namespace, stored.Name, stored.Template.Spec.TerminationGracePeriodSeconds = offline.Namespace, "base", &grace
	flytek8s.DefaultPodTemplateStore.Store(&stored)
	t.Cleanup(func() { flytek8s.DefaultPodTemplateStore.Delete(&stored) })
}

func onBase(_ testing.TB, task *core.TaskTemplate) { task.Metadata.PodTemplateName = "base" }

func TestOnlyAChosenGracePeriodStands(t *testing.T) {
	const owned = `fieldsV1: {"f:template": {"f:spec": {"f:terminationGracePeriodSeconds": {}}}}`
	applied := func(spec string) string {
		return `{annotations: {kubectl.kubernetes.io/last-applied-configuration: '{"template": {"spec": {` + spec + `}}}'}}`
	}
	for name, c := range map[string]struct {
		metadata     string
		stored, want int64
		task         string
	}{
		"created without one":      {`{managedFields: [{operation: Update, ` + owned + `}]}`, 30, 120, "{}"},
		"applied without one":      {applied(""), 30, 120, "{}"},
		"applied with 30":          {applied(`"terminationGracePeriodSeconds": 30`), 30, 30, "{}"},
		"applied by the server":    {`{managedFields: [{operation: Apply, ` + owned + `}]}`, 30, 30, "{}"},
		"another in the template":  {"{}", 20, 20, "{}"},
		"the task asks for 30":     {"{}", 30, 30, "{terminationGracePeriodSeconds: 30}"},
		"the task asks for longer": {"{}", 30, 600, "{terminationGracePeriodSeconds: 600}"},
	} {
		t.Run(name, func(t *testing.T) {
			storeTemplate(t, c.metadata, c.stored)
			withCluster(t, func(c *k8sconfig.K8sPluginConfig) { c.DefaultPodTemplateName = "base" })
			workers, coordinator := runtimePods(t, podFields(t, c.task))
			require.Equal(t, []int64{c.want, c.want}, []int64{*workers.Spec.TerminationGracePeriodSeconds, *coordinator.Spec.TerminationGracePeriodSeconds})
		})
	}
}

func TestTheServersDefaultsInANamedTemplateAreNoChoice(t *testing.T) {
	storeTemplate(t, "{}", 30)
	template := fixtures.Template(t, "elastic-2-to-4-gpu", onBase, fixtures.Options("backend=pods"))
	workers := fixtures.ObjectUnder(t, fixtures.WithRuntime, template).(*corev1.PodTemplate).Template.Spec
	require.EqualValues(t, 120, *workers.TerminationGracePeriodSeconds)
	require.Empty(t, workers.SchedulerName, "a gang scheduler takes only a pod that names no other")
	require.Equal(t, corev1.TerminationMessageFallbackToLogsOnError, workers.Containers[0].TerminationMessagePolicy)
}
