//go:build !linux

package cluster

import (
	"context"
	"errors"
)

// checkHost turns other systems away before any of these is called.

const cgroup = ""

func lock(string) (func(), error)                      { return nil, errors.ErrUnsupported }
func runSandbox(context.Context, folders) (int, error) { return 1, errors.ErrUnsupported }
func runInit(folders, Options) (int, error)            { return 1, errors.ErrUnsupported }
