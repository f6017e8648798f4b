package plugin

import (
	"context"
	"errors"
	"fmt"
	goio "io"
	"regexp"
	"strings"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/io"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/ioutils"
	stderrors "github.com/flyteorg/flyte/flytestdlib/errors"
	"github.com/flyteorg/flyte/flytestdlib/storage"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
)

const (
	parallelReads   = 16
	maxErrorFileLen = 8 << 20
)

var errorFileName = regexp.MustCompile(`^error(-[^/]*)?\.pb$`)

// results reads what an attempt has left in the blob store.
type results struct {
	store *storage.DataStore
	paths io.OutputFilePaths
}

func (r results) files(ctx context.Context) (*attempt.Files, error) {
	files := &attempt.Files{}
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
	directory := r.paths.GetOutputPrefixPath()
	_, _, key, err := directory.Split()
	if err != nil {
		return nil, fmt.Errorf("reading the location %s: %w", directory, err)
	}
	var names []string
	for file, err := range list(ctx, r.store, directory) {
		if err != nil {
			return nil, err
		}
		if name := nameIn(key, file); errorFileName.MatchString(name) {
			names = append(names, name)
		}
	}
	return names, nil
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

// judgedOutputs reads the outputs and the Deck of a task that has ended. Error files, such as a spare's, have been
// weighed by then, and Flyte's own reader would let any of them win.
type judgedOutputs struct {
	io.OutputReader
}

func (judgedOutputs) IsError(context.Context) (bool, error) { return false, nil }

func (r results) outputs(ctx context.Context) io.OutputReader {
	return judgedOutputs{ioutils.NewRemoteFileOutputReader(ctx, r.store, r.paths, 0)}
}
