package plugin

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/event"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/logs"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery"
	pluginscore "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	_ "github.com/flyteorg/flyte/flyteplugins/go/tasks/plugins/k8s/kfoperators/mpi"
	_ "github.com/flyteorg/flyte/flyteplugins/go/tasks/plugins/k8s/kfoperators/pytorch"
	_ "github.com/flyteorg/flyte/flyteplugins/go/tasks/plugins/k8s/pod"
	"github.com/flyteorg/flyte/flytepropeller/events"
	"github.com/flyteorg/flyte/flytepropeller/pkg/apis/flyteworkflow/v1alpha1"
	propellerconfig "github.com/flyteorg/flyte/flytepropeller/pkg/controller/config"
	"github.com/flyteorg/flyte/flytepropeller/pkg/controller/executors"
	"github.com/flyteorg/flyte/flytepropeller/pkg/controller/nodes"
	"github.com/flyteorg/flyte/flytepropeller/pkg/controller/nodes/catalog"
	"github.com/flyteorg/flyte/flytepropeller/pkg/controller/nodes/factory"
	"github.com/flyteorg/flyte/flytepropeller/pkg/controller/nodes/subworkflow/launchplan"
	"github.com/flyteorg/flyte/flytepropeller/pkg/controller/nodes/task/backoff"
	taskconfig "github.com/flyteorg/flyte/flytepropeller/pkg/controller/nodes/task/config"
	"github.com/flyteorg/flyte/flytepropeller/pkg/controller/nodes/task/k8s"
	"github.com/flyteorg/flyte/flytepropeller/pkg/controller/workflow"
	"github.com/flyteorg/flyte/flytepropeller/pkg/controller/workflowstore"
	"github.com/flyteorg/flyte/flytestdlib/contextutils"
	"github.com/flyteorg/flyte/flytestdlib/logger"
	"github.com/flyteorg/flyte/flytestdlib/promutils"
	"github.com/flyteorg/flyte/flytestdlib/promutils/labeled"
	"github.com/flyteorg/flyte/flytestdlib/storage"
	"github.com/golang/mock/gomock"
	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/runtime/protoiface"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/record"

	"github.com/flyte-elastic/flyte-elastic/config"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
	"github.com/flyte-elastic/flyte-elastic/mocks"
	"github.com/flyte-elastic/flyte-elastic/test/flyteadmin"
	"github.com/flyte-elastic/flyte-elastic/test/workflows"
)

// TestMain registers our plugins, and the stock ones as stock-pytorch and so on, for whichever propeller loads them.
func TestMain(m *testing.M) {
	runtime.Must(kubeflowv1.AddToScheme(scheme.Scheme))
	runtime.Must(logger.SetConfig(&logger.Config{Mute: true}))
	runtime.Must(logs.SetLogConfig(&logs.LogConfig{IsKubernetesEnabled: true, KubernetesTemplateURI: "https://logs.example.com/{{.podName}}/{{.podUID}}"}))
	labeled.SetMetricKeys(contextutils.ProjectKey)
	propellerconfig.GetConfig().NodeExecutionWorkerCount = 1 // map subtasks would race for the task handler's metrics
	for i, entry := range Entries() {
		register(entry.ID, entry.RegisteredTaskTypes, func(ctx context.Context, setup pluginscore.SetupContext, c *fakeCluster) (pluginscore.Plugin, error) {
			return entries(c.connect, c.clock)[i].LoadPlugin(ctx, setup)
		})
	}
	for _, entry := range pluginmachinery.PluginRegistry().GetK8sPlugins() {
		entry.ID = "stock-" + entry.ID
		register(entry.ID, entry.RegisteredTaskTypes, func(ctx context.Context, setup pluginscore.SetupContext, _ *fakeCluster) (pluginscore.Plugin, error) {
			return k8s.NewPluginManagerWithBackOff(ctx, setup, entry, backoff.NewController(ctx), k8s.NewResourceMonitorIndex(), nil)
		})
	}
	taskconfig.GetConfig().TaskPlugins = taskconfig.TaskPluginConfig{
		EnabledPlugins:      []string{"elastic", "elastic-mpi", "stock-pytorch", "stock-mpi", "stock-container"},
		DefaultForTaskTypes: map[string]string{"pytorch": "elastic", "mpi": "elastic-mpi"},
	}
	os.Exit(m.Run())
}

type propellerKey struct{}

func register(id string, types []string, load func(context.Context, pluginscore.SetupContext, *fakeCluster) (pluginscore.Plugin, error)) {
	pluginmachinery.PluginRegistry().RegisterCorePlugin(pluginscore.PluginEntry{
		ID: id, RegisteredTaskTypes: types,
		LoadPlugin: func(ctx context.Context, setup pluginscore.SetupContext) (pluginscore.Plugin, error) {
			p := ctx.Value(propellerKey{}).(*propeller)
			loaded, err := load(ctx, setup, p.fakeCluster)
			if ours, is := loaded.(*plugin); is && err == nil {
				ours.config = p.config
			}
			return spy{loaded, p}, err
		},
	})
}

// spy keeps the arguments of the latest Handle, so that a test can call the plugin as propeller did.
type spy struct {
	pluginscore.Plugin
	propeller *propeller
}

func (s spy) Handle(ctx context.Context, task pluginscore.TaskExecutionContext) (pluginscore.Transition, error) {
	s.propeller.plugin, s.propeller.task = s.Plugin, task
	return s.Plugin.Handle(ctx, task)
}

// propeller is Flyte's own workflow executor, node executor and task handler, over a fake cluster.
type propeller struct {
	*fakeCluster
	config      config.Config
	blobs       *blobs
	store       *storage.DataStore
	scope       promutils.Scope
	executor    executors.Workflow
	workflow    *v1alpha1.FlyteWorkflow
	admin       flyteadmin.Admin
	adminIsDown bool
	sink        events.EventSink
	// events are those that FlyteAdmin has accepted, and dropped the others.
	events, dropped []*event.TaskExecutionEvent
	deck            string
	woken           []string
	plugin          pluginscore.Plugin
	task            pluginscore.TaskExecutionContext
}

func newPropeller(c *fakeCluster) *propeller {
	memory, err := storage.NewDataStore(&storage.Config{Type: storage.TypeMemory}, fixtures.Scope())
	require.NoError(c.t, err)
	p := &propeller{fakeCluster: c, blobs: &blobs{RawStore: memory}}
	p.store = storage.NewCompositeDataStore(storage.URLPathConstructor{}, storage.NewDefaultProtobufStore(p.blobs, fixtures.Scope()))
	return p
}

// restart forgets all that a process holds in memory.
func (p *propeller) restart() error {
	p.cache, p.scope = &fakeCache{}, fixtures.Scope()
	ctx, cfg := context.WithValue(p.t.Context(), propellerKey{}, p), propellerconfig.GetConfig()
	var err error
	p.sink, err = p.admin.NewSink(ctx)
	require.NoError(p.t, err)
	kube := mocks.NewMockKubeClient(gomock.NewController(p.t))
	kube.EXPECT().GetCache().Return(p.cache).AnyTimes()
	kube.EXPECT().GetClient().Return(cacheFirst{p.client(), p.cache}).AnyTimes()
	wake := func(workflow v1alpha1.WorkflowID) { p.woken = append(p.woken, workflow) }

	plans := launchplan.NewFailFastLaunchPlanExecutor()
	handlers, err := factory.NewHandlerFactory(ctx, plans, plans, kube, nil, catalog.NOOPCatalog{}, nil, &cfg.EventConfig, cfg.LiteralOffloadingConfig, "", nil, p.scope)
	require.NoError(p.t, err)
	nodeExecutor, err := nodes.NewExecutor(ctx, cfg.NodeConfig, p.store, wake, p, plans, plans, "s3://raw/data", kube,
		catalog.NOOPCatalog{}, nil, cfg.LiteralOffloadingConfig, &cfg.EventConfig, "", nil, handlers, p.scope)
	require.NoError(p.t, err)
	stats, err := workflowstore.NewExecutionStatsHolder()
	require.NoError(p.t, err)
	p.executor, err = workflow.NewExecutor(ctx, p.store, wake, p, &record.FakeRecorder{}, "s3://bucket/metadata", nodeExecutor, &cfg.EventConfig, "", p.scope, stats)
	require.NoError(p.t, err)
	return p.executor.Initialize(ctx)
}

func (p *propeller) submit(execution workflows.Execution) *propeller {
	require.NoError(p.t, p.restart())
	execution.Namespace, execution.Name = "flyte", "execution"
	if execution.Inputs == nil && execution.Task.GetInterface().GetInputs().GetVariables()["epochs"] != nil {
		execution.Inputs = map[string]any{"epochs": 1}
	}
	var err error
	p.workflow, err = execution.Workflow()
	require.NoError(p.t, err)
	// FlyteAdmin would give these. They are the defaults of Flyte's pod builder, which render falls back on.
	p.workflow.ExecutionConfig.TaskResources.Requests = v1alpha1.TaskResourceSpec{CPU: resource.MustParse("1"), Memory: resource.MustParse("1Gi")}
	return p
}

// round handles the workflow once, with the cache as it is. The status goes through JSON, as it does to etcd.
func (p *propeller) round() {
	require.NoError(p.t, p.executor.HandleFlyteWorkflow(p.t.Context(), p.workflow))
	p.workflow.Status = p.savedStatus()
}

func (p *propeller) firstEvent() *propeller {
	for range 10 {
		if len(p.events) == 0 {
			p.round()
		}
	}
	require.NotEmpty(p.t, p.events)
	return p
}

func (p *propeller) savedStatus() (status v1alpha1.WorkflowStatus) {
	text, err := json.Marshal(p.workflow.Status)
	require.NoError(p.t, err)
	require.NoError(p.t, json.Unmarshal(text, &status))
	return status
}

// settle runs rounds on a fresh cache until the workflow's status stands still.
func (p *propeller) settle() *propeller {
	p.t.Helper()
	for range 40 {
		before := p.savedStatus()
		p.sync()
		if before.IsTerminated() {
			return p
		}
		if p.round(); before.Equals(&p.workflow.Status) {
			return p
		}
	}
	require.Fail(p.t, "the workflow keeps changing although nothing happens")
	return p
}

func (p *propeller) node() *v1alpha1.NodeStatus {
	return p.workflow.Status.NodeStatus[workflows.NodeID]
}

// Sink receives propeller's events.
func (p *propeller) Sink(ctx context.Context, message protoiface.MessageV1) error {
	if node, ok := message.(*event.NodeExecutionEvent); ok && node.GetId().GetNodeId() == workflows.NodeID {
		p.deck = node.GetDeckUri()
	}
	task, ok := message.(*event.TaskExecutionEvent)
	if !ok {
		return nil
	}
	if p.adminIsDown {
		return errDown
	}
	if err := p.sink.Sink(ctx, task); err != nil {
		p.dropped = append(p.dropped, task)
		return err
	}
	p.events = append(p.events, task)
	return nil
}

func (p *propeller) Close() error { return nil }

func (p *propeller) last() *event.TaskExecutionEvent { return p.events[len(p.events)-1] }

func describe(e *event.TaskExecutionEvent) string {
	parts := []string{e.GetPhase().String()}
	for _, reason := range e.GetReasons() {
		parts = append(parts, reason.GetReason())
	}
	if failure := e.GetError(); failure != nil {
		parts = append(parts, failure.GetCode(), failure.GetKind().String())
	}
	return strings.Join(parts, " | ")
}

func (p *propeller) timeline() (lines []string) {
	for _, e := range p.events {
		lines = append(lines, describe(e))
	}
	return lines
}

// failure returns the first attempt's error.
func (p *propeller) failure() *core.ExecutionError {
	p.t.Helper()
	i := slices.IndexFunc(p.events, func(e *event.TaskExecutionEvent) bool { return e.GetError() != nil })
	require.GreaterOrEqual(p.t, i, 0, "no failure in %q", p.timeline())
	return p.events[i].GetError()
}

// blobs counts reads of the blob store, and fails them during an outage.
type blobs struct {
	storage.RawStore
	reads atomic.Int64
	fail  error
}

func (b *blobs) Head(ctx context.Context, file storage.DataReference) (storage.Metadata, error) {
	if b.reads.Add(1); b.fail != nil {
		return nil, b.fail
	}
	return b.RawStore.Head(ctx, file)
}

func (b *blobs) ReadRaw(ctx context.Context, file storage.DataReference) (io.ReadCloser, error) {
	if b.reads.Add(1); b.fail != nil {
		return nil, b.fail
	}
	return b.RawStore.ReadRaw(ctx, file)
}

func (b *blobs) List(ctx context.Context, prefix storage.DataReference, items int, cursor storage.Cursor) ([]storage.DataReference, storage.Cursor, error) {
	if b.reads.Add(1); b.fail != nil {
		return nil, cursor, b.fail
	}
	return b.RawStore.List(ctx, prefix, items, cursor)
}
