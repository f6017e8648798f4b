// Package offline stands in for an execution, so that a task can be rendered without propeller.
package offline

import (
	"context"
	"fmt"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	pluginscore "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/io"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/ioutils"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/utils/secrets"
	"github.com/flyteorg/flyte/flytestdlib/storage"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// The placeholders for what only a real execution has.
const (
	Namespace = "flyte"
	Name      = "execution-n0-0"
	dataDir   = "s3://bucket/metadata/execution/n0/data"
)

// Task is a context with what building a pod needs. Its other methods panic.
type Task struct {
	pluginscore.TaskExecutionContext
	Template  *core.TaskTemplate
	Execution *Execution
}

// NewTask returns the context of a task's first attempt, with its secrets marked for injection as propeller does.
func NewTask(template *core.TaskTemplate) (*Task, error) {
	execution := &Execution{Name: Name, Labels: map[string]string{}, Annotations: map[string]string{}, template: template}
	if requested := template.GetSecurityContext().GetSecrets(); len(requested) > 0 {
		var err error
		if execution.Annotations, err = secrets.MarshalSecretsToMapStrings(requested); err != nil {
			return nil, fmt.Errorf("securityContext.secrets: %w", err)
		}
		execution.Labels[secrets.PodLabel] = secrets.PodLabelValue
	}
	return &Task{Template: template, Execution: execution}, nil
}

// TaskReader returns the template.
func (t *Task) TaskReader() pluginscore.TaskReader { return files{t.Template} }

// InputReader returns no inputs, which leaves their placeholders in the command.
func (t *Task) InputReader() io.InputReader { return files{} }

// TaskExecutionMetadata returns the execution.
func (t *Task) TaskExecutionMetadata() pluginscore.TaskExecutionMetadata { return t.Execution }

// OutputWriter returns placeholder paths.
func (t *Task) OutputWriter() io.OutputWriter {
	ctx := context.Background()
	raw := ioutils.NewRawOutputPaths(ctx, "s3://bucket/raw/"+Name)
	return ioutils.NewBufferedOutputWriter(ctx, ioutils.NewCheckpointRemoteFilePaths(ctx, storage.URLPathConstructor{}, dataDir+"/0", raw, ""))
}

type files struct{ template *core.TaskTemplate }

func (f files) Read(context.Context) (*core.TaskTemplate, error)  { return f.template, nil }
func (files) Path(context.Context) (storage.DataReference, error) { return dataDir + "/task.pb", nil }
func (files) Get(context.Context) (*core.LiteralMap, error)       { return &core.LiteralMap{}, nil }
func (files) GetInputPrefixPath() storage.DataReference           { return dataDir }
func (files) GetInputPath() storage.DataReference                 { return dataDir + "/inputs.pb" }

// Execution is the metadata of a made-up execution.
type Execution struct {
	pluginscore.TaskExecutionMetadata
	Name                           string
	Labels, Annotations, Variables map[string]string
	template                       *core.TaskTemplate
}

//revive:disable:exported These implement pluginscore.TaskExecutionMetadata.

func (e *Execution) GetNamespace() string                               { return Namespace }
func (e *Execution) GetLabels() map[string]string                       { return e.Labels }
func (e *Execution) GetAnnotations() map[string]string                  { return e.Annotations }
func (e *Execution) GetEnvironmentVariables() map[string]string         { return e.Variables }
func (e *Execution) GetK8sServiceAccount() string                       { return "" }
func (e *Execution) GetConsoleURL() string                              { return "" }
func (e *Execution) GetSecurityContext() core.SecurityContext           { return core.SecurityContext{} }
func (e *Execution) GetPlatformResources() *corev1.ResourceRequirements { return nil }
func (e *Execution) GetOverrides() pluginscore.TaskOverrides            { return noOverrides{} }
func (e *Execution) GetTaskExecutionID() pluginscore.TaskExecutionID    { return attempt{e} }
func (e *Execution) IsInterruptible() bool                              { return e.template.GetMetadata().GetInterruptible() }
func (e *Execution) GetOwnerID() types.NamespacedName {
	return types.NamespacedName{Namespace: Namespace, Name: "execution"}
}

type attempt struct{ execution *Execution }

func (a attempt) GetGeneratedName() string                      { return a.execution.Name }
func (a attempt) GetGeneratedNameWith(int, int) (string, error) { return a.execution.Name, nil }
func (attempt) GetUniqueNodeID() string                         { return "n0" }

func (a attempt) GetID() core.TaskExecutionIdentifier {
	task := a.execution.template.GetId()
	return core.TaskExecutionIdentifier{TaskId: task, NodeExecutionId: &core.NodeExecutionIdentifier{
		NodeId:      "n0",
		ExecutionId: &core.WorkflowExecutionIdentifier{Project: task.GetProject(), Domain: task.GetDomain(), Name: "execution"},
	}}
}

type noOverrides struct{}

func (noOverrides) GetResources() *corev1.ResourceRequirements    { return &corev1.ResourceRequirements{} }
func (noOverrides) GetExtendedResources() *core.ExtendedResources { return nil }
func (noOverrides) GetContainerImage() string                     { return "" }
func (noOverrides) GetPodTemplate() *core.K8SPod                  { return nil }
func (noOverrides) GetConfig() *corev1.ConfigMap                  { return nil }
