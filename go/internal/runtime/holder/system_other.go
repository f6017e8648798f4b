//go:build !linux

package holder

import "time"

// These let the module build where the runtime does not run.

func mapPages(size int) ([]byte, error) { return make([]byte, size), nil }

func unmapPages([]byte) {}

func lendPages([]byte) error { return nil }

func threadTime() time.Duration { return 0 }
