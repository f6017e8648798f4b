//go:build !linux

package supervisor

// These let the module build where the runtime does not run.

func adoptOrphans() {}

func signalThread(_, _, _ int) {}
