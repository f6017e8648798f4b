// Package flyteadmin stands in for what FlyteAdmin 1.16 does with task events, quirks included. The unit tests, the
// simulation and the local cluster all send theirs here.
package flyteadmin

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/admin"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/event"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/service"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/structpb"
)

// Admin is the server. Its zero value has had no event.
type Admin struct {
	service.UnimplementedAdminServiceServer
	mutex    sync.Mutex
	attempts map[attemptID]Attempt
	active   int
}

type attemptID struct {
	execution, node, task string
	retry                 uint32
}

func idOf(e *event.TaskExecutionEvent) attemptID {
	node := e.GetParentNodeExecutionId()
	return attemptID{node.GetExecutionId().GetName(), node.GetNodeId(), e.GetTaskId().GetName(), e.GetRetryAttempt()}
}

// Attempt is what the console can show of one attempt of a task.
type Attempt struct {
	Phase      core.TaskExecution_Phase
	Timeline   []string
	Links      []*core.TaskLog
	CustomInfo map[string]any
	version    uint32
}

// AttemptOf returns the attempt that an event is about, as it is stored now.
func (a *Admin) AttemptOf(e *event.TaskExecutionEvent) Attempt {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	return a.attempts[idOf(e)]
}

// Active is FlyteAdmin's gauge of the tasks that run.
func (a *Admin) Active() int {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	return a.active
}

// CreateTaskEvent stores an event, or refuses it.
func (a *Admin) CreateTaskEvent(_ context.Context, request *admin.TaskExecutionEventRequest) (*admin.TaskExecutionEventResponse, error) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	e := request.GetEvent()
	stored, known := a.attempts[idOf(e)]
	if err := stored.refusal(e); err != nil {
		return nil, err
	}
	if stored = stored.with(e); known {
		stored.Links = shownIn(stored.Phase, stored.Links)
		a.active += changeInActive(e)
	}
	if a.attempts == nil {
		a.attempts = map[attemptID]Attempt{}
	}
	a.attempts[idOf(e)] = stored
	return &admin.TaskExecutionEventResponse{}, nil
}

// CreateNodeEvent accepts the event.
func (*Admin) CreateNodeEvent(context.Context, *admin.NodeExecutionEventRequest) (*admin.NodeExecutionEventResponse, error) {
	return &admin.NodeExecutionEventResponse{}, nil
}

// CreateWorkflowEvent accepts the event.
func (*Admin) CreateWorkflowEvent(context.Context, *admin.WorkflowExecutionEventRequest) (*admin.WorkflowExecutionEventResponse, error) {
	return &admin.WorkflowExecutionEventResponse{}, nil
}

// refusal knows no order among the phases before the end.
func (a Attempt) refusal(e *event.TaskExecutionEvent) error {
	switch {
	case e.GetOccurredAt() == nil:
		return status.Error(codes.InvalidArgument, "the event has no time")
	case e.GetPhase() == a.Phase && e.GetPhaseVersion() <= a.version:
		return status.Errorf(codes.AlreadyExists, "%s is at version %d", a.Phase, a.version)
	case hasEnded(a.Phase):
		ended := &admin.EventFailureReason_AlreadyInTerminalState{AlreadyInTerminalState: &admin.EventErrorAlreadyInTerminalState{CurrentPhase: e.GetPhase().String()}}
		refusal, err := status.New(codes.FailedPrecondition, "the attempt has ended").WithDetails(&admin.EventFailureReason{Reason: ended})
		return cmp.Or(err, refusal.Err())
	default:
		return nil
	}
}

// with never stores a version of 0, since FlyteAdmin's database layer leaves zero values out of an update. So a new
// phase inherits the version of the last.
func (a Attempt) with(e *event.TaskExecutionEvent) Attempt {
	return Attempt{
		Phase: e.GetPhase(), version: cmp.Or(e.GetPhaseVersion(), a.version),
		Timeline:   append(slices.Clip(a.Timeline), newReasons(a.Timeline, e)...),
		Links:      mergeLinks(a.Links, e.GetLogs()),
		CustomInfo: mergeInfo(a.CustomInfo, e.GetCustomInfo()),
	}
}

// newReasons drops a repetition only where it comes in the field for a single reason.
func newReasons(timeline []string, e *event.TaskExecutionEvent) (reasons []string) {
	for _, reason := range e.GetReasons() {
		reasons = append(reasons, reason.GetReason())
	}
	single := e.GetReason() //nolint:staticcheck // an ArrayNode still sends it
	if repeats := len(timeline) > 0 && timeline[len(timeline)-1] == single; len(reasons) == 0 && single != "" && !repeats {
		return []string{single}
	}
	return reasons
}

// mergeLinks keeps an old link unless a new one has its name or its address.
func mergeLinks(old, latest []*core.TaskLog) []*core.TaskLog {
	names, addresses := map[string]bool{}, map[string]bool{}
	for _, link := range latest {
		names[link.GetName()], addresses[link.GetUri()] = link.GetName() != "", true
	}
	return slices.Concat(latest, slices.DeleteFunc(slices.Clone(old), func(link *core.TaskLog) bool {
		return names[link.GetName()] || addresses[link.GetUri()]
	}))
}

// shownIn drops for good the links that a phase does not show.
func shownIn(phase core.TaskExecution_Phase, links []*core.TaskLog) []*core.TaskLog {
	pending := phase == core.TaskExecution_QUEUED || phase == core.TaskExecution_INITIALIZING
	return slices.DeleteFunc(links, func(link *core.TaskLog) bool {
		return pending && !link.GetShowWhilePending() || hasEnded(phase) && link.GetHideOnceFinished()
	})
}

// mergeInfo applies a JSON merge patch, so a key that an event leaves out keeps its old value.
func mergeInfo(old map[string]any, latest *structpb.Struct) map[string]any {
	merged := map[string]any{}
	maps.Copy(merged, old)
	for key, value := range latest.GetFields() {
		if inner := value.GetStructValue(); inner != nil {
			oldInner, _ := old[key].(map[string]any)
			merged[key] = mergeInfo(oldInner, inner)
		} else if merged[key] = value.AsInterface(); merged[key] == nil {
			delete(merged, key)
		}
	}
	return merged
}

func changeInActive(e *event.TaskExecutionEvent) int {
	switch {
	case e.GetPhaseVersion() != 0:
		return 0
	case e.GetPhase() == core.TaskExecution_RUNNING:
		return 1
	case hasEnded(e.GetPhase()):
		return -1
	default:
		return 0
	}
}

func hasEnded(phase core.TaskExecution_Phase) bool {
	return phase == core.TaskExecution_SUCCEEDED || phase == core.TaskExecution_FAILED || phase == core.TaskExecution_ABORTED
}
