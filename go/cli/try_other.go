//go:build !linux

package cli

import (
	"context"
	"errors"
	"io"
)

func runRuntime(context.Context, []string) int { return 2 }

func (f *tryFlags) rehearse(context.Context, []string, io.Writer, io.Writer) error {
	return errors.New("try needs Linux")
}
