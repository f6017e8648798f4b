package plugin

import (
	"context"
	"fmt"

	pluginscore "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	"github.com/flyteorg/flyte/flytestdlib/logger"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/outcome"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/inspect"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/judge"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/narrate"
)

// Abort deletes the task's object, unless that would take a verdict or a finished pod's log with it. Propeller calls it
// for an abort, for a timeout and after every retryable failure, and always goes on to Finalize, which stops whatever
// is left.
func (p *plugin) Abort(ctx context.Context, task pluginscore.TaskExecutionContext) error {
	r := p.newRound(task)
	var found bool
	err := r.forEachObject(ctx, func(m manager, object client.Object) error {
		found = true
		return r.abort(ctx, m, object)
	})
	if !found && err == nil && r.watch.noteEnd(r.possibleKeys[0]) {
		r.metrics.observe(aborted())
	}
	return err
}

func aborted() *judge.Judgment {
	return failed(outcome.Aborted, "The Flyte task was aborted, or has timed out")
}

func (r *round) abort(ctx context.Context, m manager, object client.Object) error {
	job, err := attempt.NewJob(object)
	if err != nil {
		return m.Abort(ctx, r.managed())
	}
	if job.Recorded != nil && job.Recorded.Code != outcome.Aborted {
		return r.stop(ctx, object)
	}
	pods, err := r.cluster.pods(ctx, job)
	if err != nil {
		return err
	}
	if err := r.concludeAborted(ctx, object, job, pods); err != nil {
		return err
	}
	if r.planCleanup(job, pods).Keeps {
		return nil
	}
	if err := r.cluster.leaveQueues(ctx, job.OwnPods, pods); err != nil {
		return err
	}
	return m.Abort(ctx, r.managed())
}

func (r *round) concludeAborted(ctx context.Context, object client.Object, job *attempt.Job, pods []*corev1.Pod) error {
	verdict := r.lastLook(ctx, job, pods)
	r.countTime(verdict)
	if job.Recorded == nil {
		if err := r.recordEnd(ctx, object, job, verdict.Outcome); err != nil {
			return err
		}
	}
	return r.tellAborted(ctx, verdict)
}

// recordEnd keeps to a verdict that the job has. It counts an abort as it records it, and so once, however often
// propeller has to try.
func (r *round) recordEnd(ctx context.Context, object client.Object, job *attempt.Job, abort outcome.Outcome) error {
	if err := r.cluster.record(ctx, object, ptr.Deref(job.Recorded, abort), r.clock.Now()); err != nil || job.Recorded != nil {
		return err
	}
	r.watch.noteEnd(r.possibleKeys[0])
	r.metrics.observe(aborted())
	return nil
}

// lastLook does without whatever cannot be read, since nothing may hold an abort up.
func (r *round) lastLook(ctx context.Context, job *attempt.Job, pods []*corev1.Pod) *judge.Judgment {
	if err := r.loadState(); err != nil {
		logger.Warnf(ctx, "Task %s ends without its story: %v", r.key, err)
	}
	now := r.clock.Now()
	o := attempt.Observation{Job: job, Pods: pods, Departures: r.watch.view(r.key).correctedBy(pods, now).departures, Now: now}
	a := attempt.Advance(r.state.Memory, o)
	if report := a.Needs().Report; report != nil && inspect.Gather(ctx, r.cluster.clientset, job, &o.Evidence, attempt.Needs{Report: report}) == nil {
		a = attempt.Advance(r.state.Memory, o)
	}
	verdict := aborted()
	verdict.Attempt, verdict.Lines = a, append(r.saved.untoldLines(), narrate.Timeline(a)...)
	return judge.WithStory(verdict)
}

// tellAborted sends an event only with a story or a page. Propeller gives it a version above 0, so FlyteAdmin's
// metrics miss that the task has ended.
func (r *round) tellAborted(ctx context.Context, verdict *judge.Judgment) error {
	toPage := r.leavePage(ctx, verdict)
	if len(verdict.Lines) == 0 && toPage == nil {
		return nil
	}
	now := r.clock.Now()
	r.state.K8sPluginState.Phase = pluginscore.PhaseAborted
	info := &pluginscore.TaskInfo{OccurredAt: &now, AdditionalReasons: reasons(now, verdict.Lines...), Logs: append(r.links(ctx, verdict.Attempt), toPage...)}
	if err := r.task.EventsRecorder().RecordRaw(ctx, pluginscore.PhaseInfoFailed(pluginscore.PhaseAborted, nil, info)); err != nil {
		return fmt.Errorf("telling the story of %s: %w", r.key, err)
	}
	return nil
}
