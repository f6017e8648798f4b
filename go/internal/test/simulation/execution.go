package simulation

import (
	"reflect"
	"sync"
	"testing"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	pluginscore "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	"github.com/flyteorg/flyte/flytestdlib/storage"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/runtime/protoiface"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/offline"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
)

// execution is what outlasts a propeller: the task, its saved state and its files.
type execution struct {
	*offline.Task
	t              *testing.T
	store          *storage.DataStore
	saved, written any
}

var inMemory = &storage.Config{Type: storage.TypeMemory}

// firstStore lends its metrics to all others, since Prometheus would keep each one's for good.
var firstStore = sync.OnceValues(func() (*storage.DataStore, error) { return storage.NewDataStore(inMemory, fixtures.Scope()) })

func newExecution(t *testing.T, template *core.TaskTemplate) *execution {
	first, err := firstStore()
	require.NoError(t, err)
	empty := *first
	require.NoError(t, empty.RefreshConfig(t.Context(), inMemory))
	return &execution{Task: fixtures.Task(t, template), t: t, store: &empty}
}

func (e *execution) upload(name string, message protoiface.MessageV1) {
	file := e.OutputWriter().GetOutputPrefixPath() + storage.DataReference("/"+name)
	require.NoError(e.t, e.store.WriteProtobuf(e.t.Context(), file, storage.Options{}, message))
}

func (e *execution) DataStore() *storage.DataStore                    { return e.store }
func (e *execution) PluginStateReader() pluginscore.PluginStateReader { return e }
func (e *execution) PluginStateWriter() pluginscore.PluginStateWriter { return e }
func (e *execution) GetStateVersion() uint8                           { return 0 }
func (e *execution) Reset() error                                     { return nil }

func (e *execution) Get(into any) (uint8, error) {
	if e.saved != nil {
		reflect.ValueOf(into).Elem().Set(reflect.ValueOf(e.saved))
	}
	return 0, nil
}

func (e *execution) Put(_ uint8, state any) error {
	e.written = reflect.ValueOf(state).Elem().Interface()
	return nil
}
