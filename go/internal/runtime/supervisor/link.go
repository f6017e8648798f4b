package supervisor

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"sync/atomic"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/timing"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
)

var errSilent = fmt.Errorf("it has been silent for %s", timing.Silence)

// link keeps a coordinator told of the worker's status, whichever coordinator there is.
type link struct {
	target, token string
	status        atomic.Pointer[wire.Status]
	changed       chan struct{}
	orders        chan wire.Order
}

func newLink(target, token string, status wire.Status) *link {
	l := &link{target: target, token: token, changed: make(chan struct{}, 1), orders: make(chan wire.Order)}
	l.status.Store(&status)
	return l
}

func (l *link) tell(status wire.Status) {
	if last := l.status.Swap(&status); !status.CanWait(last) {
		select {
		case l.changed <- struct{}{}:
		default:
		}
	}
}

// keep connects again and again, until the context ends. It says why when it is cut off, and then once in a while.
func (l *link) keep(ctx context.Context) {
	for quietSince := time.Now(); ctx.Err() == nil; time.Sleep(timing.Redial) {
		heard, err := l.converse(ctx)
		if worthTelling := heard || time.Since(quietSince) >= timing.Complain; worthTelling && ctx.Err() == nil {
			log.Printf("looking for the coordinator at %s: %v", l.target, err)
			quietSince = time.Now()
		}
	}
}

// converse returns when the connection breaks or falls silent, and says whether the coordinator had answered on it.
func (l *link) converse(ctx context.Context) (heard bool, err error) {
	ctx, hangUp := context.WithCancelCause(ctx)
	defer hangUp(nil)
	stream, err := wire.Join(ctx, l.target, l.token)
	if err != nil {
		return false, err
	}
	silence := time.AfterFunc(timing.Silence, func() { hangUp(errSilent) })
	defer silence.Stop()
	go l.speak(ctx, stream)
	for {
		silence.Reset(timing.Silence)
		order, err := stream.Receive()
		if err != nil {
			return heard, cmp.Or(context.Cause(ctx), err)
		}
		select {
		case l.orders <- *order:
			heard = true
		case <-ctx.Done():
		}
	}
}

// stamped leaves a status with no times as it is, so that the coordinator need not decode its heartbeats.
func (l *link) stamped() *wire.Status {
	status := *l.status.Load()
	if status.Progress.BeganAt != 0 {
		status.Progress.SentAt = unixSeconds(time.Now())
	}
	return &status
}

func (l *link) speak(ctx context.Context, stream wire.ClientStream) {
	for beats := time.Tick(timing.Heartbeat); stream.Send(l.stamped()) == nil; {
		select {
		case <-ctx.Done():
			return
		case <-l.changed:
		case <-beats:
		}
	}
}
