package plugin

import (
	"bytes"
	"context"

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

// leavePage writes an ended attempt's page beside its outputs, and returns the link to it. Nothing waits for that to work.
func (r *round) leavePage(ctx context.Context, verdict *judge.Judgment) []*core.TaskLog {
	ctx, cancel := context.WithTimeout(ctx, timing.PageWrite)
	defer cancel()
	id, store := r.task.TaskExecutionMetadata().GetTaskExecutionID().GetID(), r.task.DataStore()
	file := results{store, r.task.OutputWriter()}.file(pageFile)
	var content bytes.Buffer
	err := page.Write(&content, []page.Job{page.Of(id.GetTaskId().GetName(), r.key.Name, verdict)})
	if err == nil {
		err = store.WriteRaw(ctx, file, int64(content.Len()), storage.Options{}, bytes.NewReader(content.Bytes()))
	}
	if err != nil {
		logger.Warnf(ctx, "Task %s leaves no page: %v", r.key, err)
		return nil
	}
	link := &core.TaskLog{Name: pageLink, Uri: file.String()}
	if signed, err := store.CreateSignedURL(ctx, file, storage.SignedURLProperties{Scope: stow.ClientMethodGet, ExpiresIn: timing.PageLink}); err == nil {
		link.Uri, link.Ttl = signed.URL.String(), durationpb.New(timing.PageLink)
	}
	return []*core.TaskLog{link}
}
