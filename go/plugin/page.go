package plugin

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flytestdlib/logger"
	"github.com/flyteorg/flyte/flytestdlib/storage"
	"github.com/flyteorg/stow"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/flyte-elastic/flyte-elastic/go/internal/timing"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/judge"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/page"
)

// The page is no Deck: propeller links to only one, which is the task's own, and to none for a task that has Decks off.
const pageFile, pageLink = "flyte-elastic.html", "Story of the run"

// leavePage writes an ended attempt's page beside its outputs, and returns the link to it. It gives up on a store that
// does not answer, whose writes ignore their context.
func (r *round) leavePage(ctx context.Context, verdict *judge.Judgment) []*core.TaskLog {
	ctx, cancel := context.WithTimeout(ctx, timing.PageWrite)
	defer cancel()
	id, store := r.task.TaskExecutionMetadata().GetTaskExecutionID().GetID(), r.task.DataStore()
	file, job := results{store, r.task.OutputWriter()}.file(pageFile), page.Of(id.GetTaskId().GetName(), r.key.Name, verdict)
	written, isSigned := make(chan []*core.TaskLog, 1), !r.config.UnsignedPageLink
	go func() {
		defer close(written)
		if err := writePage(ctx, store, file, job); err != nil {
			logger.Warnf(ctx, "Task %s leaves no page: %v", job.Name, err)
			return
		}
		written <- []*core.TaskLog{linkToPage(ctx, store, file, isSigned)}
	}()
	select {
	case links := <-written:
		return links
	case <-ctx.Done():
		return nil
	}
}

func writePage(ctx context.Context, store *storage.DataStore, file storage.DataReference, job page.Job) error {
	var content bytes.Buffer
	if err := page.Write(&content, []page.Job{job}); err != nil {
		return err
	}
	err := store.WriteRaw(ctx, file, int64(content.Len()), storage.Options{}, bytes.NewReader(content.Bytes()))
	if err == nil && strings.HasPrefix(file.String(), "s3://") {
		if err := writeAsHTML(ctx, store, file, &content); err != nil {
			logger.Infof(ctx, "The page %s has no content type: %v", file, err)
		}
	}
	return err
}

func linkToPage(ctx context.Context, store *storage.DataStore, file storage.DataReference, isSigned bool) *core.TaskLog {
	link := &core.TaskLog{Name: pageLink, Uri: file.String()}
	if !isSigned {
		return link
	}
	if signed, err := store.CreateSignedURL(ctx, file, storage.SignedURLProperties{Scope: stow.ClientMethodGet, ExpiresIn: timing.PageLink}); err == nil {
		link.Uri, link.Ttl = signed.URL.String(), durationpb.New(timing.PageLink)
	}
	return link
}

// writeAsHTML gives a file the type without which a browser would only save it. Flyte's store cannot, and S3 guesses none.
func writeAsHTML(ctx context.Context, store *storage.DataStore, file storage.DataReference, content io.Reader) error {
	ctx, cancel := context.WithTimeout(ctx, timing.PageType)
	defer cancel()
	signed, err := store.CreateSignedURL(ctx, file, storage.SignedURLProperties{Scope: stow.ClientMethodPut, ExpiresIn: time.Minute})
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPut, signed.URL.String(), content)
	if err != nil {
		return errors.Unwrap(err) // without the signature
	}
	request.Header.Set("Content-Type", "text/html; charset=utf-8")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return errors.Unwrap(err)
	}
	if response.StatusCode != http.StatusOK {
		err = errors.New(response.Status)
	}
	return errors.Join(err, response.Body.Close())
}
