package config

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	taskconfig "github.com/flyteorg/flyte/flytepropeller/pkg/controller/nodes/task/config"
	flyteconfig "github.com/flyteorg/flyte/flytestdlib/config"
	"github.com/flyteorg/flyte/flytestdlib/config/viper"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/component-helpers/auth/rbac/validation"
)

type propellerValues struct {
	Image          struct{ Repository, Tag string }
	ServiceAccount struct{ RBACRules []rbacv1.PolicyRule }
}

type pluginChoice struct {
	Tasks struct {
		TaskPlugins struct {
			Enabled  []string          `json:"enabled-plugins"`
			Defaults map[string]string `json:"default-for-task-types"`
		} `json:"task-plugins"`
	}
}

type coreValues struct {
	Flytepropeller propellerValues
	Configmap      struct {
		Plugins pluginChoice `json:"enabled_plugins"`
		K8s     map[string]any
	}
}

type inlineValues struct {
	pluginChoice
	Plugins map[string]any
}

type binaryValues struct {
	Flytepropeller propellerValues
	Configuration  struct{ Inline inlineValues }
	RBAC           struct{ ExtraRules []rbacv1.PolicyRule }
	Components     struct{ Propeller struct{ Disabled bool } } `json:"flyte-core-components"`
	Deployment     struct{ InitContainers, Sidecars []corev1.Container }
}

// firstDocument decodes the first YAML document of a file.
func firstDocument[T any](t *testing.T, file string) (document T) {
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	require.NoError(t, yaml.NewYAMLToJSONDecoder(bytes.NewReader(text)).Decode(&document))
	return document
}

func shippedValues(t *testing.T) (coreValues, binaryValues) {
	return firstDocument[coreValues](t, "flyte-core-values.yaml"), firstDocument[binaryValues](t, "flyte-binary-values.yaml")
}

func TestBothChartsDefaultToThePlugins(t *testing.T) {
	core, binary := shippedValues(t)
	choice := core.Configmap.Plugins.Tasks.TaskPlugins
	require.Equal(t, map[string]string{"pytorch": "elastic", "mpi": "elastic-mpi"}, choice.Defaults)
	require.Subset(t, choice.Enabled, []string{"container", "pytorch", "mpi", "elastic", "elastic-mpi"})
	require.Equal(t, core.Configmap.Plugins, binary.Configuration.Inline.pluginChoice)
	require.Equal(t, core.Configmap.K8s["plugins"], binary.Configuration.Inline.Plugins)
}

// helmMerge lays values over others as Helm does: a map goes into a map, and all else is replaced.
func helmMerge(under, over map[string]any) map[string]any {
	for key, value := range over {
		old, wasMap := under[key].(map[string]any)
		if inner, isMap := value.(map[string]any); wasMap && isMap {
			value = helmMerge(old, inner)
		}
		under[key] = value
	}
	return under
}

// pluginsOfFlyteBinary has Flyte's loader read the chart's two files that choose plugins, the second over the first.
func pluginsOfFlyteBinary(t *testing.T, values map[string]any) taskconfig.TaskPluginConfig {
	folder, root, tasks := t.TempDir(), flyteconfig.NewRootSection(), &taskconfig.Config{}
	for name, content := range map[string]any{"001.yaml": values["enabled_plugins"], "100.yaml": values["configuration"].(map[string]any)["inline"]} {
		text, err := json.Marshal(content)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(folder, name), text, 0o600))
	}
	section := root.MustRegisterSection("tasks", tasks)
	loader := viper.NewAccessor(flyteconfig.Options{RootSection: root, SearchPaths: []string{filepath.Join(folder, "*.yaml")}})
	require.NoError(t, loader.UpdateConfig(t.Context()))
	return section.GetConfig().(*taskconfig.Config).TaskPlugins
}

func TestFlyteBinarysPluginsAreOnWhateverValuesCameBefore(t *testing.T) {
	const chart = `enabled_plugins: {tasks: {task-plugins: {enabled-plugins: [container], default-for-task-types: {container_array: k8s-array}}}}`
	inline := func(defaults string) string {
		return `configuration: {inline: {tasks: {task-plugins: {enabled-plugins: [container, sidecar, K8S-ARRAY, connector-service, echo],
  default-for-task-types: ` + defaults + `}}}}`
	}
	parse := func(text string) (values map[string]any) {
		require.NoError(t, yaml.Unmarshal([]byte(text), &values))
		return values
	}
	for name, earlier := range map[string]string{
		"none":                    "{}",
		"as Flyte's, for a cloud": inline("[{container: container}, {container_array: K8S-ARRAY}]"),
		"with the stock plugin":   inline("{pytorch: pytorch}"),
	} {
		t.Run(name, func(t *testing.T) {
			values := helmMerge(helmMerge(parse(chart), parse(earlier)), firstDocument[map[string]any](t, "flyte-binary-values.yaml"))
			plugins, err := pluginsOfFlyteBinary(t, values).GetEnabledPlugins()
			require.NoError(t, err)
			require.Equal(t, map[string][]string{"elastic": {"pytorch"}, "elastic-mpi": {"mpi"}, "k8s-array": {"container_array"}}, plugins.AllDefaultForTaskTypes)
			require.Subset(t, plugins.EnabledPlugins.List(), []string{"container", "sidecar", "k8s-array", "connector-service", "echo"})
		})
	}
}

func TestBothChartsAskForAVersionedImage(t *testing.T) {
	core, binary := shippedValues(t)
	require.NotContains(t, []string{"", "latest"}, core.Flytepropeller.Image.Tag)
	require.Equal(t, core.Flytepropeller.Image, binary.Flytepropeller.Image)
}

func TestBothChartsTurnTheRuntimeOn(t *testing.T) {
	core, _ := shippedValues(t)
	image := core.Flytepropeller.Image
	runtime := map[string]any{"runtime": map[string]any{"image": image.Repository + ":" + image.Tag}}
	require.Equal(t, map[string]any{"elastic": runtime}, core.Configmap.K8s["plugins"])
}

func TestFlyteBinaryIsGrantedTheShippedRole(t *testing.T) {
	_, binary := shippedValues(t)
	role := firstDocument[rbacv1.ClusterRole](t, "rbac.yaml")
	require.NotEmpty(t, role.Rules)
	_, missing := validation.Covers(binary.RBAC.ExtraRules, role.Rules)
	require.Empty(t, missing)
}

func TestFlyteCoreKeepsTheChartsRole(t *testing.T) {
	core, _ := shippedValues(t)
	require.Nil(t, core.Flytepropeller.ServiceAccount.RBACRules, "this list would replace all of propeller's rights")
}

func TestFlyteBinaryRunsOurPropellerAndWebhookInPlaceOfItsOwn(t *testing.T) {
	_, binary := shippedValues(t)
	require.True(t, binary.Components.Propeller.Disabled)
	var commands [][]string
	for _, container := range append(binary.Deployment.InitContainers, binary.Deployment.Sidecars...) {
		command, flags := container.Command[:len(container.Command)-2], container.Command[len(container.Command)-2:]
		commands = append(commands, command)
		require.DirExists(t, filepath.Join("..", "cmd", command[0]))
		require.Contains(t, container.VolumeMounts, corev1.VolumeMount{Name: "config", MountPath: filepath.Dir(flags[1])})
	}
	require.Equal(t, [][]string{{"flytepropeller", "webhook", "init-certs"}, {"flytepropeller"}, {"flytepropeller", "webhook"}}, commands)
}

func TestFlyteBinarysWebhookLeavesTheMetricsPortToPropeller(t *testing.T) {
	_, binary := shippedValues(t)
	port := corev1.EnvVar{Name: "PROPELLER.PROF_PORT", Value: "10255"}
	require.NotContains(t, binary.Deployment.Sidecars[0].Env, port)
	require.Contains(t, binary.Deployment.Sidecars[1].Env, port)
}
