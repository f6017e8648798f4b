package flyteadmin

import (
	"context"
	"math"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/admin"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/service"
	"github.com/flyteorg/flyte/flytepropeller/events"
	"google.golang.org/grpc"
)

// NewSink returns propeller's own way to FlyteAdmin, as a process that has just started has it. It drops each task
// event whose phase and version it has delivered before. It is for one goroutine.
func (a *Admin) NewSink(ctx context.Context) (events.EventSink, error) {
	return events.NewAdminEventSink(ctx, client{admin: a}, &events.Config{Rate: math.MaxInt32, Capacity: math.MaxInt32}, delivered{})
}

// client passes on only task events.
type client struct {
	service.AdminServiceClient
	admin *Admin
}

func (c client) CreateTaskEvent(ctx context.Context, request *admin.TaskExecutionEventRequest, _ ...grpc.CallOption) (*admin.TaskExecutionEventResponse, error) {
	return c.admin.CreateTaskEvent(ctx, request)
}

// delivered forgets nothing, which is the worst that propeller's filter does.
type delivered map[string]bool

func (d delivered) Contains(_ context.Context, id []byte) bool { return d[string(id)] }

func (d delivered) Add(_ context.Context, id []byte) (evicted bool) {
	d[string(id)] = true
	return false
}
