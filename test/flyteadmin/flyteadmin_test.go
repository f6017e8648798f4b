package flyteadmin

import (
	"testing"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/event"
	eventerrors "github.com/flyteorg/flyte/flytepropeller/events/errors"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"
)

const (
	waiting   = core.TaskExecution_WAITING_FOR_RESOURCES
	queued    = core.TaskExecution_QUEUED
	running   = core.TaskExecution_RUNNING
	succeeded = core.TaskExecution_SUCCEEDED
)

func at(phase core.TaskExecution_Phase, version uint32, links ...*core.TaskLog) *event.TaskExecutionEvent {
	return &event.TaskExecutionEvent{Phase: phase, PhaseVersion: version, Logs: links, OccurredAt: timestamppb.Now()}
}

// send returns the attempt, and the answer to the last event. All before it must be accepted.
func send(t *testing.T, sequence ...*event.TaskExecutionEvent) (_ Attempt, answer error) {
	admin := &Admin{}
	sink, err := admin.NewSink(t.Context())
	require.NoError(t, err)
	for _, e := range sequence {
		require.NoError(t, answer)
		answer = sink.Sink(t.Context(), e)
	}
	return admin.AttemptOf(sequence[0]), answer
}

func TestWhichEventsAreRefused(t *testing.T) {
	accepted := func(err error) bool { return err == nil }
	for name, c := range map[string]struct {
		sequence []*event.TaskExecutionEvent
		answer   func(error) bool
	}{
		"a version of the last phase": {[]*event.TaskExecutionEvent{at(queued, 2), at(running, 0), at(running, 2)}, eventerrors.IsAlreadyExists},
		"the one after":               {[]*event.TaskExecutionEvent{at(queued, 2), at(running, 0), at(running, 3)}, accepted},
		"a phase that comes again":    {[]*event.TaskExecutionEvent{at(queued, 0), at(waiting, 0), at(queued, 0)}, eventerrors.IsAlreadyExists},
		"a step back":                 {[]*event.TaskExecutionEvent{at(running, 0), at(queued, 0)}, accepted},
		"anything after the end":      {[]*event.TaskExecutionEvent{at(succeeded, 0), at(succeeded, 1)}, eventerrors.IsEventAlreadyInTerminalStateError},
	} {
		_, answer := send(t, c.sequence...)
		require.True(t, c.answer(answer), "%s: %v", name, answer)
	}
}

func TestWhichLinksAreKept(t *testing.T) {
	link := func(name, address string) *core.TaskLog { return &core.TaskLog{Name: name, Uri: address} }
	stored, err := send(t, at(queued, 0), at(queued, 1, link("early", "0")),
		at(running, 0, link("a", "1"), link("b", "2"), link("c", "3"), &core.TaskLog{Name: "live", HideOnceFinished: true}),
		at(succeeded, 0, link("a", "4"), link("d", "2")))
	require.NoError(t, err)
	var kept []string
	for _, link := range stored.Links {
		kept = append(kept, link.GetName()+link.GetUri())
	}
	require.Equal(t, []string{"a4", "d2", "c3"}, kept)
}

func TestReasonsAddUpAndCustomInfoIsMerged(t *testing.T) {
	saying := func(version uint32, key string) (e *event.TaskExecutionEvent) {
		info, err := structpb.NewStruct(map[string]any{"workers": map[string]any{key: true}})
		require.NoError(t, err)
		e = at(running, version)
		e.Reasons, e.CustomInfo = []*event.EventReason{{Reason: "same"}}, info
		return e
	}
	stored, err := send(t, saying(0, "active"), saying(1, "failed"))
	require.NoError(t, err)
	require.Equal(t, []string{"same", "same"}, stored.Timeline)
	require.Equal(t, map[string]any{"workers": map[string]any{"active": true, "failed": true}}, stored.CustomInfo)
}
