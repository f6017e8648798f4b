//go:build e2e

package e2e

import (
	"flag"
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

var passed = flag.String("passed", "", "a folder in which the scenarios that pass are noted; those noted there are skipped")

// onceOnly lets a run that was cut off go on where it was.
func onceOnly(t *testing.T) {
	t.Helper()
	if *passed == "" {
		return
	}
	note := filepath.Join(*passed, url.PathEscape(t.Name()))
	if _, err := os.Stat(note); err == nil {
		t.Skip("passed in the run that this one resumes")
	}
	t.Cleanup(func() {
		if t.Failed() || t.Skipped() {
			require.NoError(t, os.RemoveAll(note))
			return
		}
		require.NoError(t, os.WriteFile(note, nil, 0o600))
	})
}
