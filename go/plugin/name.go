package plugin

import (
	"context"

	pluginscore "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/build"
)

// possibleKeys has more than one entry only where the name depends on the job's size, or on which plugin launched it.
func possibleKeys(execution pluginscore.TaskExecutionMetadata) (keys []types.NamespacedName) {
	for _, name := range build.Names(execution) {
		keys = append(keys, types.NamespacedName{Namespace: execution.GetNamespace(), Name: name})
	}
	return keys
}

// locate points the round at the name under which the attempt has an object, if it has one.
func (r *round) locate(ctx context.Context) error {
	if len(r.possibleKeys) == 1 {
		return nil
	}
	for _, key := range r.possibleKeys {
		if r.watch.lastSeen(key) != nil {
			r.key = key
			return nil
		}
	}
	for _, key := range r.possibleKeys {
		for _, shape := range r.shapes {
			if object, err := r.cluster.get(ctx, shape, key); err != nil {
				return err
			} else if object != nil {
				r.key = key
				return nil
			}
		}
	}
	return nil
}
