package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/plan"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/outcome"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/inspect"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/judge"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/narrate"
)

// errStale means that the informer cache cannot be trusted yet. The task stays as it is, with nothing to tell.
var errStale = errors.New("the informer cache is behind")

// observe judges a launched task from the cache. Only an ending is checked against the API server.
func (r *round) observe(ctx context.Context) (*judge.Judgment, error) {
	if !r.watch.synced() {
		return nil, errStale
	}
	if err := r.locate(ctx); err != nil {
		return nil, err
	}
	view := r.watch.view(r.key)
	object, err := r.find(ctx, view)
	if err != nil {
		return nil, err
	}
	if object == nil {
		return r.concludeGone(ctx)
	}
	r.watch.with(r.key, func(f *jobPods) { f.task.object = object })
	if r.memo = r.memoFor(view, object); r.memo.stillHolds(r.saved, r.clock.Now()) {
		return waiting(r.saved.K8sPluginState.Phase, r.saved.K8sPluginState.Reason), nil
	}
	return r.judgeCached(ctx, view, object)
}

func (r *round) judgeCached(ctx context.Context, view view, object client.Object) (*judge.Judgment, error) {
	job, err := attempt.NewJob(object)
	if err != nil {
		return failed(outcome.InvalidSpec, fmt.Sprintf("%s has been edited: %v", r.key.Name, err)), nil
	}
	if pod, single := object.(*corev1.Pod); single {
		view.pods = []*corev1.Pod{pod}
	}
	verdict, err := r.judge(ctx, job, view, r.memo.reusableEvidence(r.clock.Now()))
	switch {
	case err != nil:
		return nil, err
	case verdict.Phase.IsTerminal() && job.Recorded == nil:
		return r.conclude(ctx)
	default:
		r.memo.note(verdict)
		r.listenForReports(ctx, verdict.Attempt)
		return verdict, r.act(ctx, object, job, verdict.Actions)
	}
}

// find returns the task's object, or nil if the API server has none. Without a saved shape, whichever exists tells.
func (r *round) find(ctx context.Context, view view) (client.Object, error) {
	shapes := r.shapes
	if r.state.Shape != "" {
		shapes = []plan.Shape{r.state.Shape}
	}
	if len(view.pods) == 1 && view.pods[0].Name == r.key.Name && slices.Contains(shapes, plan.ShapePod) {
		r.state.Shape = plan.ShapePod
		return view.pods[0], nil
	}
	for _, shape := range shapes {
		var object client.Object
		if shape != plan.ShapePod {
			object = r.cluster.cached(ctx, shape, r.key)
		}
		if object == nil {
			var err error
			if object, err = r.cluster.get(ctx, shape, r.key); err != nil {
				return nil, err
			}
		}
		if object != nil {
			r.state.Shape = shape
			return object, nil
		}
	}
	return nil, nil
}

func (r *round) judge(ctx context.Context, job *attempt.Job, view view, known attempt.Evidence) (*judge.Judgment, error) {
	template, err := r.task.TaskReader().Read(ctx)
	if err != nil {
		return nil, unavailable(blobStore, err)
	}
	return judge.Round(r.state.Memory, attempt.Observation{
		Job: job, Pods: view.pods, Departures: view.departures, Requested: view.requested, Evidence: known,
		DeclaresOutputs: len(template.GetInterface().GetOutputs().GetVariables()) > 0, Limits: inspect.Limits(), Now: r.clock.Now(),
	}, func(evidence *attempt.Evidence, needs attempt.Needs) error {
		return r.gather(ctx, job, evidence, needs)
	})
}

func (r *round) gather(ctx context.Context, job *attempt.Job, evidence *attempt.Evidence, needs attempt.Needs) (err error) {
	if needs.Files {
		if evidence.Files, err = (results{r.task.DataStore(), r.task.OutputWriter()}).files(ctx); err != nil {
			return unavailable(blobStore, err)
		}
	}
	if needs.Checkpoint {
		evidence.Checkpoint = new(findCheckpoint(ctx, cmp.Or(r.rawData, r.task.DataStore()), r.task.OutputWriter().GetCheckpointPrefix()))
	}
	return unavailable(apiServer, inspect.Gather(ctx, r.cluster.clientset, job, evidence, needs))
}

// conclude judges again, from the API server, and records the ending if it holds.
func (r *round) conclude(ctx context.Context) (*judge.Judgment, error) {
	object, err := r.cluster.get(ctx, r.state.Shape, r.key)
	if err != nil {
		return nil, err
	}
	if object == nil {
		return r.concludeGone(ctx)
	}
	job, err := attempt.NewJob(object)
	if err != nil {
		return nil, err
	}
	verdict, err := r.judgeLive(ctx, job)
	switch {
	case err != nil:
		return nil, err
	case !verdict.Phase.IsTerminal():
		return nil, errStale
	case job.Recorded != nil:
		return verdict, nil
	default:
		for _, fault := range verdict.Blame {
			r.blame(fault)
		}
		return verdict, unavailable(apiServer, r.cluster.record(ctx, object, verdict.Outcome, r.clock.Now()))
	}
}

// concludeGone judges an object that no longer exists by the last that was seen of it.
func (r *round) concludeGone(ctx context.Context) (*judge.Judgment, error) {
	last := r.watch.lastSeen(r.key)
	if last == nil && r.state.Shape == plan.ShapePod {
		return failed(outcome.Preempted, "Pod "+r.key.Name+" was deleted"), nil
	}
	if last != nil {
		if job, err := attempt.NewJob(last); err == nil {
			job.Gone = true
			if verdict, err := r.judgeLive(ctx, job); err != nil || verdict.Phase.IsTerminal() {
				return verdict, err
			}
		}
	}
	return failed(outcome.JobDeleted, narrate.Deleted(r.key.Name)), nil
}

func (r *round) judgeLive(ctx context.Context, job *attempt.Job) (*judge.Judgment, error) {
	pods, err := r.cluster.pods(ctx, job)
	if err != nil {
		return nil, err
	}
	return r.judge(ctx, job, r.watch.view(r.key).correctedBy(pods, r.clock.Now()), attempt.Evidence{})
}
