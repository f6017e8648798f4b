package cluster

import (
	"context"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/admin"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/event"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/service"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const adminAddress = Address + ":8089"

// Admin takes FlyteAdmin's place as the receiver of events, and keeps those about tasks.
type Admin struct {
	service.UnimplementedAdminServiceServer
	mutex  sync.Mutex
	events map[string][]Event
	hook   func(Event)
}

// Event is a task event, with the time it arrived.
type Event struct {
	*event.TaskExecutionEvent
	Received time.Time
}

func (e Event) repeats(last Event) bool {
	return e.GetRetryAttempt() == last.GetRetryAttempt() && e.GetPhase() == last.GetPhase() && e.GetPhaseVersion() <= last.GetPhaseVersion()
}

func startAdmin(ctx context.Context) (*Admin, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", adminAddress)
	if err != nil {
		return nil, err
	}
	receiver, server := &Admin{events: map[string][]Event{}}, grpc.NewServer()
	service.RegisterAdminServiceServer(server, receiver)
	go server.Serve(listener) //nolint:errcheck // it serves until the process ends
	return receiver, nil
}

// Events returns an execution's task events, oldest first.
func (a *Admin) Events(execution string) []Event {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	return slices.Clone(a.events[execution])
}

// OnEvent calls a function for each task event, before propeller gets its answer. Nil stops that.
func (a *Admin) OnEvent(hook func(Event)) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	a.hook = hook
}

// CreateTaskEvent keeps the event, unless FlyteAdmin would drop it as one that it has seen.
func (a *Admin) CreateTaskEvent(_ context.Context, request *admin.TaskExecutionEventRequest) (*admin.TaskExecutionEventResponse, error) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	execution := request.GetEvent().GetParentNodeExecutionId().GetExecutionId().GetName()
	event := Event{request.GetEvent(), time.Now()}
	if earlier := a.events[execution]; len(earlier) > 0 && event.repeats(earlier[len(earlier)-1]) {
		return nil, status.Error(codes.AlreadyExists, "this phase and version are recorded")
	}
	a.events[execution] = append(a.events[execution], event)
	if a.hook != nil {
		a.hook(event)
	}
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
