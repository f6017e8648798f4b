// Package python holds the shim, which runs in the task's own interpreter.
package python

import (
	"embed"
	"os"
	"path/filepath"
)

//go:embed sitecustomize.py flyte_elastic.py _flyte_elastic/*.py _flyte_elastic/*/*.py _flyte_elastic/*/*/*.py
var files embed.FS

const (
	// TraceVariable names a folder in which the ranks record their steps.
	TraceVariable = "FLYTE_ELASTIC_TRACE"
	// FlytekitLauncher is the module that runs a flytekit task by its file and its name.
	FlytekitLauncher = "_flyte_elastic.adapters.flytekit_launch"

	subfolder = "python"
)

// Install writes the shim below the runtime's folder.
func Install(folder string) error {
	target := filepath.Join(folder, subfolder)
	if err := os.RemoveAll(target); err != nil {
		return err
	}
	return os.CopyFS(target, files)
}

// SearchPath returns a PYTHONPATH with the shim before the task's own.
func SearchPath(folder, own string) string {
	shim := filepath.Join(folder, subfolder)
	if own == "" {
		return shim
	}
	return shim + string(os.PathListSeparator) + own
}
