package input

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPropellersFilesAreCheckedForAMisspeltSection(t *testing.T) {
	folder := t.TempDir()
	write := func(name, content string) {
		require.NoError(t, os.WriteFile(filepath.Join(folder, name), []byte(content), 0o600))
	}
	pattern := filepath.Join(folder, "*.yaml")
	write("a.yaml", "plugins: {Elastic: {}, k8s: {}, elasticsearch: {}, athena: {}}\ntasks: {}")
	write("b.yaml", "")
	require.NoError(t, CheckConfigFlag([]string{"--config", pattern}))

	write("c.yaml", "plugins: {elastc: {}}")
	for _, args := range [][]string{{"--config", pattern}, {"-v", "--config=" + pattern}} {
		require.ErrorContains(t, CheckConfigFlag(args), "c.yaml: plugins.elastc: unknown section; did you mean plugins.elastic?")
	}
	require.NoError(t, CheckConfigFlag([]string{pattern}))
}
