package plugin

import (
	"bufio"
	"context"

	"github.com/flyteorg/flyte/flytestdlib/logger"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/flyte-elastic/flyte-elastic/go/internal/timing"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
)

// listener waits on one coordinator's log.
type listener struct {
	member attempt.ID
	stop   context.CancelFunc
}

// listenForReports has each of the coordinator's reports wake the task, as a change to a pod does. Much happens in a
// job with no such change, and so a quiet round need not ask.
func (r *round) listenForReports(ctx context.Context, a *attempt.Attempt) {
	coordinator := a.RunningCoordinator()
	if coordinator == nil {
		return
	}
	r.watch.with(r.key, func(f *jobPods) {
		if f.task.listener.member == coordinator.ID {
			return
		}
		f.task.stopListening()
		ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
		f.task.listener = listener{member: coordinator.ID, stop: stop}
		go r.listen(ctx, coordinator, f.task)
	})
}

func (r *round) listen(ctx context.Context, coordinator *attempt.Member, task *followed) {
	options := &corev1.PodLogOptions{Container: coordinator.Container.Name, Follow: true, TailLines: new(int64(1))}
	log, err := r.cluster.clientset.CoreV1().Pods(r.key.Namespace).GetLogs(coordinator.Pod.Name, options).Stream(ctx)
	if err == nil {
		for lines := bufio.NewScanner(log); lines.Scan(); {
			r.watch.with(r.key, func(f *jobPods) { f.changes++ })
			r.watch.wake(ctx, task.workflow)
		}
		err = log.Close()
	}
	if apierrors.IsForbidden(err) {
		logger.Infof(ctx, "Task %s is judged by its pods alone: %v", r.key, err)
		refused, cancel := context.WithTimeout(ctx, timing.LogRefused)
		defer cancel()
		<-refused.Done()
	}
	// The next round listens again. This does not bring it on, since the log may fail each time.
	r.watch.with(r.key, func(f *jobPods) {
		if ctx.Err() == nil {
			f.task.stopListening()
			f.changes++
		}
	})
}

func (t *followed) stopListening() {
	if t != nil && t.listener.stop != nil {
		t.listener.stop()
		t.listener = listener{}
	}
}
