package plugin

import (
	"context"

	"github.com/flyteorg/flyte/flytestdlib/logger"
	"github.com/flyteorg/flyte/flytestdlib/promutils"
	"github.com/flyteorg/flyte/flytestdlib/storage"

	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
)

// openRawData returns a store that takes propeller's credentials to any bucket, or nil if propeller's own has to do.
// Checkpoints are raw output, which a standard install keeps in a bucket that propeller's store refuses to open.
func openRawData(ctx context.Context, config storage.Config, scope promutils.Scope) *storage.DataStore {
	if config.MultiContainerEnabled || config.Type == storage.TypeMemory {
		return nil
	}
	config.MultiContainerEnabled, config.Cache = true, storage.CachingConfig{}
	store, err := storage.NewDataStoreWithContext(ctx, &config, scope.NewSubScope("raw_data"))
	if err != nil {
		logger.Warnf(ctx, "Checkpoints will be looked for only in propeller's own bucket: %v", err)
		return nil
	}
	return store
}

func findCheckpoint(ctx context.Context, store storage.RawStore, folder storage.DataReference) attempt.Checkpoint {
	for _, err := range list(ctx, store, folder) {
		if err != nil {
			logger.Warnf(ctx, "Cannot tell whether the task has saved a checkpoint: %v", err)
			return attempt.CheckpointUnknown
		}
		return attempt.CheckpointSeen
	}
	return attempt.NoCheckpoint
}
