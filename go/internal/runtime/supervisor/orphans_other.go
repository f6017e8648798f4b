//go:build !linux

package supervisor

// adoptOrphans lets the module build where the runtime does not run.
func adoptOrphans() {}
