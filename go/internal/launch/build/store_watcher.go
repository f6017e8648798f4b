package build

import (
	"cmp"
	"context"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	pluginscore "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/io"
	"github.com/flyteorg/flyte/flytestdlib/storage"
)

// storeWatcher notes the blob store's errors while Flyte builds a pod. The builder reports those and a bad task
// alike, and only the second is permanent.
type storeWatcher struct {
	pluginscore.TaskExecutionContext
	err error
}

func (w *storeWatcher) InputReader() io.InputReader {
	return watchedInputs{InputReader: w.TaskExecutionContext.InputReader(), watcher: w}
}

func (w *storeWatcher) TaskReader() pluginscore.TaskReader {
	return watchedTask{TaskReader: w.TaskExecutionContext.TaskReader(), watcher: w}
}

type watchedInputs struct {
	io.InputReader
	watcher *storeWatcher
}

func (r watchedInputs) Get(ctx context.Context) (*core.LiteralMap, error) {
	inputs, err := r.InputReader.Get(ctx)
	r.watcher.err = cmp.Or(r.watcher.err, err)
	return inputs, err
}

type watchedTask struct {
	pluginscore.TaskReader
	watcher *storeWatcher
}

func (r watchedTask) Path(ctx context.Context) (storage.DataReference, error) {
	path, err := r.TaskReader.Path(ctx)
	r.watcher.err = cmp.Or(r.watcher.err, err)
	return path, err
}
