package plugin

import (
	"context"
	"errors"
	"fmt"
	"strings"

	pluginscore "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	pluginsk8s "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/k8s"
	"github.com/flyteorg/flyte/flytepropeller/pkg/controller/nodes/task/backoff"
	"github.com/flyteorg/flyte/flytepropeller/pkg/controller/nodes/task/k8s"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/build"
	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/plan"
)

// manager is propeller's PluginManager for one kind. It creates, aborts and finalizes objects as it does for the
// stock plugins, with secrets, owner references, finalizers and quota back-off.
type manager = pluginscore.Plugin

func newManagers(ctx context.Context, setup pluginscore.SetupContext, shapes []plan.Shape, clientset kubernetes.Interface) (map[plan.Shape]manager, error) {
	managers := map[plan.Shape]manager{}
	quotas, monitors := backoff.NewController(ctx), k8s.NewResourceMonitorIndex()
	for _, shape := range shapes {
		entry := pluginsk8s.PluginEntry{ID: strings.ToLower(string(shape)), ResourceToWatch: identity(shape), Plugin: builder{shape}}
		m, err := k8s.NewPluginManagerWithBackOff(ctx, setup, entry, quotas, monitors, clientset)
		if err != nil {
			return nil, fmt.Errorf("setting up for %s: %w", shape, err)
		}
		managers[shape] = m
	}
	return managers, nil
}

// builder is the k8s.Plugin inside a manager. The task has been planned by the time it is asked, since the manager
// would make a permanent failure of any error.
type builder struct {
	shape plan.Shape
}

type draftKey struct{}

// order is what the context holds under draftKey.
type order struct {
	draft        *build.Draft
	suspectNodes []string
}

func (b builder) BuildIdentityResource(context.Context, pluginscore.TaskExecutionMetadata) (client.Object, error) {
	return identity(b.shape), nil
}

func (builder) BuildResource(ctx context.Context, task pluginscore.TaskExecutionContext) (client.Object, error) {
	order, planned := ctx.Value(draftKey{}).(order)
	if !planned {
		return nil, errors.New("the task has not been planned")
	}
	object := order.draft.Object(task.TaskExecutionMetadata())
	preferOtherNodes(object, order.suspectNodes)
	return object, nil
}

// GetTaskPhase only gives the manager something to attach Kubernetes events to.
func (builder) GetTaskPhase(context.Context, pluginsk8s.PluginContext, client.Object) (pluginscore.PhaseInfo, error) {
	return pluginscore.PhaseInfoRunning(0, nil), nil
}

func (builder) GetProperties() pluginsk8s.PluginProperties { return pluginsk8s.PluginProperties{} }

// managed is the task as a manager sees it: under the object's name, and with a state of its own, since
// propeller's can be read only once in a round.
type managed struct {
	pluginscore.TaskExecutionContext
	name  string
	state k8s.PluginState
}

func (r *round) managed() *managed {
	return &managed{
		TaskExecutionContext: r.task, name: r.key.Name,
		state: k8s.PluginState{Phase: r.state.Phase, LastEventUpdate: r.state.LastEventUpdate},
	}
}

func (m *managed) PluginStateReader() pluginscore.PluginStateReader { return m }
func (m *managed) PluginStateWriter() pluginscore.PluginStateWriter { return m }
func (m *managed) GetStateVersion() uint8                           { return stateVersion }
func (m *managed) Reset() error                                     { return nil }

func (m *managed) Get(target any) (uint8, error) {
	state, ok := target.(*k8s.PluginState)
	if !ok {
		return 0, fmt.Errorf("the manager's state is a %T", target)
	}
	*state = m.state
	return stateVersion, nil
}

func (m *managed) Put(_ uint8, value any) error {
	state, ok := value.(*k8s.PluginState)
	if !ok {
		return fmt.Errorf("the manager's state is a %T", value)
	}
	m.state = *state
	return nil
}

func (m *managed) TaskExecutionMetadata() pluginscore.TaskExecutionMetadata {
	return renamedExecution{m.TaskExecutionContext.TaskExecutionMetadata(), m.name}
}

type renamedExecution struct {
	pluginscore.TaskExecutionMetadata
	name string
}

func (e renamedExecution) GetTaskExecutionID() pluginscore.TaskExecutionID {
	return renamedID{e.TaskExecutionMetadata.GetTaskExecutionID(), e.name}
}

type renamedID struct {
	pluginscore.TaskExecutionID
	name string
}

func (id renamedID) GetGeneratedName() string { return id.name }
