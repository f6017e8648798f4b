package plugin

import (
	"io"
	"slices"
	"testing"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flytestdlib/storage"
	"github.com/stretchr/testify/require"
)

// page follows the link in the last event.
func (p *propeller) page() string {
	p.t.Helper()
	links := p.last().GetLogs()
	i := slices.IndexFunc(links, func(link *core.TaskLog) bool { return link.GetName() == pageLink })
	require.GreaterOrEqual(p.t, i, 0, "the link to the page")
	file, err := p.store.ReadRaw(p.t.Context(), storage.DataReference(links[i].GetUri()))
	require.NoError(p.t, err)
	content, err := io.ReadAll(file)
	require.NoError(p.t, err)
	return string(content)
}

func TestAFailedAttemptLeavesItsPageBesideItsOutputs(t *testing.T) {
	a := launch(t, elastic).training()
	a.raise("worker-1", "ValueError: <b>no labels</b>")
	a.at(100)
	a.settle().failure()
	found, err := a.store.Head(t.Context(), a.outputs+"/"+pageFile)
	require.NoError(t, err)
	require.True(t, found.Exists())
	require.Contains(t, a.page(), "ValueError: &lt;b&gt;no labels")
}
