package plugin

import (
	"context"
	"errors"
	"fmt"
	goio "io"
	"os"
	"path"
	"regexp"
	"strings"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/io"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/ioutils"
	stderrors "github.com/flyteorg/flyte/flytestdlib/errors"
	"github.com/flyteorg/flyte/flytestdlib/logger"
	"github.com/flyteorg/flyte/flytestdlib/storage"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/flyte-elastic/flyte-elastic/go/internal/assess"
)

const (
	listPage        = 1000
	parallelReads   = 16
	maxErrorFileLen = 8 << 20
)

var errorFileName = regexp.MustCompile(`^error(-[^/]*)?\.pb$`)

// results reads what an attempt has left in the blob store.
type results struct {
	store *storage.DataStore
	paths io.OutputFilePaths
}

func (r results) files(ctx context.Context) (*assess.Files, error) {
	files := &assess.Files{}
	for _, name := range []string{ioutils.OutputsSuffix, ioutils.FuturesSuffix} {
		head, err := r.store.Head(ctx, r.file(name))
		if err != nil {
			return nil, fmt.Errorf("looking for %s: %w", name, err)
		}
		files.Outputs = files.Outputs || head.Exists()
	}
	names, err := r.errorFiles(ctx)
	if err != nil {
		return nil, err
	}
	files.Errors = make([]*core.ContainerError, len(names))
	readers, ctx := errgroup.WithContext(ctx)
	readers.SetLimit(parallelReads)
	for i, name := range names {
		readers.Go(func() (err error) {
			files.Errors[i], err = r.readError(ctx, name)
			return err
		})
	}
	return files, readers.Wait()
}

func (r results) file(name string) storage.DataReference {
	return storage.DataReference(strings.TrimSuffix(r.paths.GetOutputPrefixPath().String(), "/") + "/" + name)
}

// errorFiles returns bare names, because some stores list their files under URLs that they cannot read back.
func (r results) errorFiles(ctx context.Context) ([]string, error) {
	var names []string
	directory := r.paths.GetOutputPrefixPath()
	err := r.list(ctx, directory, func(file string) bool {
		parent, name := path.Split(file)
		if errorFileName.MatchString(name) && path.Base(parent) == path.Base(directory.String()) {
			names = append(names, name)
		}
		return true
	})
	return names, err
}

// list visits the files under a prefix until visit returns false.
func (r results) list(ctx context.Context, prefix storage.DataReference, visit func(string) bool) error {
	for cursor := storage.NewCursorAtStart(); !storage.IsCursorEnd(cursor); {
		files, next, err := r.store.List(ctx, prefix, listPage, cursor)
		if err == os.ErrNotExist { //nolint:errorlint // the in-memory store's word for "none"; a wrapped one is a real fault
			return nil
		}
		if err != nil {
			return fmt.Errorf("listing %s: %w", prefix, err)
		}
		for _, file := range files {
			if !visit(file.String()) {
				return nil
			}
		}
		cursor = next
	}
	return nil
}

// readError takes a file that is too large or malformed for an error all the same: waiting would not mend it.
func (r results) readError(ctx context.Context, name string) (*core.ContainerError, error) {
	unreadable := &core.ContainerError{Kind: core.ContainerError_RECOVERABLE, Message: "its error file " + name + " is too large or malformed"}
	reader, err := r.store.ReadRaw(ctx, r.file(name))
	if stderrors.IsCausedBy(err, storage.ErrExceedsLimit) {
		return unreadable, nil
	}
	if err != nil && !storage.IsFailedWriteToCache(err) {
		return nil, fmt.Errorf("reading %s: %w", name, err)
	}
	content, err := goio.ReadAll(goio.LimitReader(reader, maxErrorFileLen))
	if err := errors.Join(err, reader.Close()); err != nil {
		return nil, fmt.Errorf("reading %s: %w", name, err)
	}
	var document core.ErrorDocument
	if malformed := proto.Unmarshal(content, &document) != nil; malformed || document.GetError() == nil {
		return unreadable, nil
	}
	return document.GetError(), nil
}

// mayHaveCheckpoint says yes when it cannot tell: propeller need not have access to the task's raw data.
func (r results) mayHaveCheckpoint(ctx context.Context) bool {
	found := false
	err := r.list(ctx, r.paths.GetCheckpointPrefix(), func(string) bool {
		found = true
		return false
	})
	if err != nil {
		logger.Warnf(ctx, "Cannot tell whether the task has saved a checkpoint: %v", err)
	}
	return found || err != nil
}

// judgedOutputs reads the outputs of a task that has been found to succeed. Error files, such as a spare's, have
// been weighed by then, and Flyte's own reader would let any of them win.
type judgedOutputs struct {
	io.OutputReader
}

func (judgedOutputs) IsError(context.Context) (bool, error) { return false, nil }

func (r results) outputs(ctx context.Context) io.OutputReader {
	return judgedOutputs{ioutils.NewRemoteFileOutputReader(ctx, r.store, r.paths, 0)}
}
