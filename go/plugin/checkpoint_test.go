package plugin

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flytestdlib/storage"
	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
)

// withBuckets configures propeller as Flyte's cloud values do: for the bucket "metadata" alone.
func withBuckets(t *testing.T, buckets ...string) (root string) {
	root = t.TempDir()
	for _, bucket := range append(buckets, "metadata") {
		require.NoError(t, os.Mkdir(filepath.Join(root, bucket), 0o700))
	}
	before := *storage.GetConfig()
	t.Cleanup(func() { *storage.GetConfig() = before })
	*storage.GetConfig() = storage.Config{
		Type: storage.TypeStow, InitContainer: "metadata", Limits: before.Limits,
		Stow: storage.StowConfig{Kind: "local", Config: map[string]string{"path": root}},
	}
	return root
}

func TestOnlyACheckpointThatWasSeenEndsTheAttempt(t *testing.T) {
	fixed := fixtures.Custom("elasticConfig: {minReplicas: 2, maxReplicas: 2, maxRestarts: 3}")
	for name, edits := range map[string][]fixtures.Edit{
		"a range": nil, "a spare": {fixed, fixtures.Options("spares=1")}, "hot-spare": {fixed, fixtures.Options("retry-policy=hot-spare")},
	} {
		t.Run(name+", and none is saved", func(t *testing.T) {
			withBuckets(t, "raw")
			a := launch(t, elastic, edits...).training()
			a.evict("worker-1")
			require.Equal(t, core.TaskExecution_RUNNING, a.settle().last().GetPhase())
			require.NotContains(t, describe(a.last()), "checkpoint")
			a.finish().succeeds()
		})
		t.Run(name+", and one is saved", func(t *testing.T) {
			root := withBuckets(t, "raw")
			a := launch(t, elastic, edits...).training()
			folder := filepath.Join(root, strings.TrimPrefix(a.task.OutputWriter().GetCheckpointPrefix().String(), "s3://"))
			require.NoError(t, os.MkdirAll(folder, 0o700))
			require.NoError(t, os.WriteFile(filepath.Join(folder, "checkpoint"), []byte("x"), 0o600))
			a.evict("worker-1")
			require.Contains(t, a.settle().failure().GetMessage(), "resumes from its Flyte checkpoint")
		})
		t.Run(name+", and the bucket cannot be listed", func(t *testing.T) {
			withBuckets(t)
			a := launch(t, elastic, edits...).training()
			a.evict("worker-1")
			require.Regexp(t, "^RUNNING .* Cannot check for a Flyte checkpoint", describe(a.settle().last()))
			a.finish().succeeds()
		})
	}
}

func TestAStoreForAllBucketsFindsTheCheckpointItself(t *testing.T) {
	withBuckets(t)
	storage.GetConfig().MultiContainerEnabled = true
	a := launch(t, elastic).training()
	require.NoError(t, a.store.WriteRaw(t.Context(), a.task.OutputWriter().GetCheckpointPrefix()+"/data", 1, storage.Options{}, strings.NewReader("x")))
	a.evict("worker-1")
	require.Contains(t, a.settle().failure().GetMessage(), "resumes from its Flyte checkpoint")
}
