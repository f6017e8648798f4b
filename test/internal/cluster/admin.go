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

	"github.com/flyte-elastic/flyte-elastic/test/flyteadmin"
)

const adminAddress = Address + ":8089"

// Admin takes FlyteAdmin's place as the receiver of events, and keeps those about tasks that it accepts.
type Admin struct {
	flyteadmin.Admin
	mutex  sync.Mutex
	events map[string][]Event
	hooks  map[string]func(Event)
}

// Event is a task event, with the time it arrived.
type Event struct {
	*event.TaskExecutionEvent
	Received time.Time
}

func startAdmin(ctx context.Context) (*Admin, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", adminAddress)
	if err != nil {
		return nil, err
	}
	receiver, server := &Admin{events: map[string][]Event{}, hooks: map[string]func(Event){}}, grpc.NewServer()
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

// OnEvent calls a function for each of an execution's task events, before propeller gets its answer. Nil stops that.
func (a *Admin) OnEvent(execution string, hook func(Event)) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	a.hooks[execution] = hook
}

// CreateTaskEvent keeps the event, unless FlyteAdmin would refuse it.
func (a *Admin) CreateTaskEvent(ctx context.Context, request *admin.TaskExecutionEventRequest) (*admin.TaskExecutionEventResponse, error) {
	response, err := a.Admin.CreateTaskEvent(ctx, request)
	if err != nil {
		return nil, err
	}
	execution := request.GetEvent().GetParentNodeExecutionId().GetExecutionId().GetName()
	event := Event{request.GetEvent(), time.Now()}
	a.mutex.Lock()
	a.events[execution] = append(a.events[execution], event)
	hook := a.hooks[execution]
	a.mutex.Unlock()
	if hook != nil {
		hook(event)
	}
	return response, nil
}
