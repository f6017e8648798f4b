// Package plugins registers the plugins elastic and elastic-mpi with FlytePropeller. Import it for that effect:
//
//	import _ "github.com/flyte-elastic/flyte-elastic/plugins"
package plugins

import (
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery"
	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	"k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/flyte-elastic/flyte-elastic/go/plugin"
)

func init() {
	runtime.Must(kubeflowv1.AddToScheme(scheme.Scheme))
	for _, entry := range plugin.Entries() {
		pluginmachinery.PluginRegistry().RegisterCorePlugin(entry)
	}
}
