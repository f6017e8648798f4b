package holder

import (
	"context"
	"io"
	"sync/atomic"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/timing"
)

// restart lasts until the ranks of a pod's next seat have taken a step. The blob store waits for its end, since it would
// take the pod's link and CPUs from the restore.
type restart struct {
	current atomic.Pointer[deadline]
}

type deadline struct {
	passed <-chan struct{}
	cancel context.CancelFunc
}

// begin leaves one that has begun as it is.
func (r *restart) begin(ctx context.Context) {
	if r.current.Load() == nil {
		ctx, cancel := context.WithTimeout(ctx, timing.RestartFirst)
		r.current.Store(&deadline{ctx.Done(), cancel})
	}
}

func (r *restart) end() {
	if ended := r.current.Swap(nil); ended != nil {
		ended.cancel()
	}
}

func (r *restart) await() {
	if current := r.current.Load(); current != nil {
		<-current.passed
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
