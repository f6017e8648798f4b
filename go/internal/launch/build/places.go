package build

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	pluginscore "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/encoding"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/ioutils"
)

const (
	// snapshotFolder is beside Flyte's _flytecheckpoints, in an attempt's raw output.
	snapshotFolder = "/_flytesnapshots"
	// maxPlaces bounds a variable that every pod has, and the listings of a start.
	maxPlaces = 32
	// attemptNameLength is the longest that propeller generates.
	attemptNameLength = 50
)

// snapshotPlaces returns those of the task execution's attempts, the present one's first.
//
// Flyte names only the previous attempt's raw output, and for a recovered execution that is another execution's. So
// they are worked out as propeller does it, provided that this gives the present one's too.
func snapshotPlaces(ctx context.Context, task pluginscore.TaskExecutionContext) []string {
	present, execution := task.OutputWriter().GetRawOutputPrefix().String(), task.TaskExecutionMetadata()
	if present == "" {
		return nil
	}
	id := execution.GetTaskExecutionID().GetID()
	places, latest := []string{present + snapshotFolder}, int(id.GetRetryAttempt())
	if latest == 0 {
		return places
	}
	base, isAsPropellerDoes := strings.CutSuffix(present, rawOutputOf(ctx, execution, latest))
	for attempt := latest - 1; isAsPropellerDoes && attempt >= 0 && len(places) < maxPlaces; attempt-- {
		places = append(places, base+rawOutputOf(ctx, execution, attempt)+snapshotFolder)
	}
	return places
}

// rawOutputOf returns the end of an attempt's prefix. Flyte's functions fail only for lengths that these are not.
func rawOutputOf(ctx context.Context, execution pluginscore.TaskExecutionMetadata, attempt int) string {
	parts := []string{execution.GetOwnerID().Name, execution.GetTaskExecutionID().GetUniqueNodeID(), strconv.Itoa(attempt)}
	name, _ := encoding.FixedLengthUniqueIDForParts(attemptNameLength, parts)
	shards, _ := ioutils.NewBase36PrefixShardSelector(ctx)
	shard, _ := shards.GetShardPrefix(ctx, []byte(name))
	return fmt.Sprintf("/%s/%s", shard, name)
}
