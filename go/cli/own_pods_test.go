package cli_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
)

func TestRenderPrintsAllObjectsOfAJobWithoutAnOperator(t *testing.T) {
	got := runApart(t, "render", "--config", saved(t, "plugins: {elastic: {runtime: {image: 'flyte-elastic:v1'}}}"),
		"--set", "backend=pods", "--set", "queue=research", fixtures.Path("testdata", "templates", "elastic-2-defaults.json"))
	require.Zero(t, got.code, got.stderr)
	fixtures.Golden(t, "own-pods.yaml", []byte(got.stdout))
}

func TestExplainReadsAStoredJobWithoutAnOperator(t *testing.T) {
	got := run(t, "", "explain", "-f", fixtures.Path("testdata", "stored", "own-pods-v2.json"))
	require.Zero(t, got.code, got.stderr)
	fixtures.Golden(t, "own-pods.txt", []byte(got.stdout))
}
