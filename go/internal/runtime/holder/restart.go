package holder

import (
	"context"
	"io"
	"sync"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/timing"
)

// restart is the time from a seat to its ranks' first step. The blob store waits for its end, since it would take the
// pod's link and CPUs from the restore.
type restart struct {
	mutex  sync.Mutex
	ended  <-chan struct{}
	cancel context.CancelFunc
}

func (r *restart) begin(ctx context.Context) {
	r.end()
	r.mutex.Lock()
	defer r.mutex.Unlock()
	ctx, r.cancel = context.WithTimeout(ctx, timing.RestartFirst)
	r.ended = ctx.Done()
}

func (r *restart) end() {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.cancel != nil {
		r.cancel()
	}
}

func (r *restart) await() {
	r.mutex.Lock()
	ended := r.ended
	r.mutex.Unlock()
	if ended != nil {
		<-ended
	}
}

// yielding writes nothing during a restart.
type yielding struct {
	io.Writer
	to *restart
}

func (y yielding) Write(p []byte) (int, error) {
	y.to.await()
	return y.Writer.Write(p)
}
