package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/flyteorg/flyte/flytestdlib/logger"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-elastic/flyte-elastic/go/internal/assess"
	"github.com/flyte-elastic/flyte-elastic/go/internal/inspect"
	"github.com/flyte-elastic/flyte-elastic/go/internal/plan"
)

// errStale means that the informer cache cannot be trusted yet. The task stays as it is, with nothing to tell.
var errStale = errors.New("the informer cache is behind")

// observe judges a launched task from the cache. Only an ending is checked against the API server.
func (r *round) observe(ctx context.Context) (*assess.Verdict, error) {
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
	r.watch.remember(r.key, object)
	job, err := assess.NewJob(object)
	if err != nil {
		return assess.Fail(assess.InvalidSpec, fmt.Sprintf("%s has been edited: %v", r.key.Name, err)), nil
	}
	if pod, single := object.(*corev1.Pod); single {
		view.pods = []*corev1.Pod{pod}
	}
	verdict, err := r.assess(ctx, job, view)
	if err != nil {
		return nil, err
	}
	if verdict.Phase.IsTerminal() && job.Recorded == nil {
		return r.conclude(ctx)
	}
	r.makeRoom(ctx, verdict.Remove)
	if verdict.Reopen {
		return verdict, unavailable(apiServer, r.cluster.reopen(ctx, object))
	}
	return verdict, nil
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

// assess gathers evidence until there is a verdict. Each kind is asked for at most once.
func (r *round) assess(ctx context.Context, job *assess.Job, view view) (*assess.Verdict, error) {
	template, err := r.task.TaskReader().Read(ctx)
	if err != nil {
		return nil, unavailable(blobStore, err)
	}
	r.seen = &assess.Observation{
		Job: job, Pods: view.pods, Departures: view.departures,
		DeclaresOutputs: len(template.GetInterface().GetOutputs().GetVariables()) > 0,
		Memory:          r.state.Memory, Limits: inspect.Limits(), Now: r.clock.Now(),
	}
	for {
		verdict := assess.Assess(*r.seen)
		if !verdict.Needs.Any() {
			return &verdict, nil
		}
		if err := r.gather(ctx, verdict.Needs); err != nil {
			return nil, err
		}
	}
}

func (r *round) gather(ctx context.Context, needs assess.Needs) (err error) {
	evidence, results := &r.seen.Evidence, results{r.task.DataStore(), r.task.OutputWriter()}
	if needs.Files {
		if evidence.Files, err = results.files(ctx); err != nil {
			return unavailable(blobStore, err)
		}
	}
	if needs.Checkpoint {
		evidence.Checkpoint = new(findCheckpoint(ctx, cmp.Or(r.rawData, r.task.DataStore()), r.task.OutputWriter().GetCheckpointPrefix()))
	}
	return unavailable(apiServer, inspect.Gather(ctx, r.cluster.clientset, r.seen, needs))
}

// conclude judges again, from the API server, and records the ending if it holds.
func (r *round) conclude(ctx context.Context) (*assess.Verdict, error) {
	object, err := r.cluster.get(ctx, r.state.Shape, r.key)
	if err != nil {
		return nil, err
	}
	if object == nil {
		return r.concludeGone(ctx)
	}
	job, err := assess.NewJob(object)
	if err != nil {
		return nil, err
	}
	verdict, err := r.assessLive(ctx, job)
	switch {
	case err != nil:
		return nil, err
	case !verdict.Phase.IsTerminal():
		return nil, errStale
	case job.Recorded != nil:
		return verdict, nil
	default:
		return verdict, unavailable(apiServer, r.cluster.record(ctx, object, verdict.Outcome, r.clock.Now()))
	}
}

// concludeGone judges an object that no longer exists by the last that was seen of it.
func (r *round) concludeGone(ctx context.Context) (*assess.Verdict, error) {
	last := r.watch.lastSeen(r.key)
	if last == nil && r.state.Shape == plan.ShapePod {
		return assess.Fail(assess.Preempted, "Pod "+r.key.Name+" was deleted"), nil
	}
	if last != nil {
		if job, err := assess.NewJob(last); err == nil {
			job.Gone = true
			if verdict, err := r.assessLive(ctx, job); err != nil || verdict.Phase.IsTerminal() {
				return verdict, err
			}
		}
	}
	return assess.Vanished(r.key.Name, r.state.Memory), nil
}

func (r *round) assessLive(ctx context.Context, job *assess.Job) (*assess.Verdict, error) {
	pods, err := r.cluster.pods(ctx, job)
	if err != nil {
		return nil, err
	}
	return r.assess(ctx, job, r.watch.view(r.key).correctedBy(pods, r.clock.Now()))
}

// makeRoom deletes the pods that stand in the way of their replacements. The next round tries again if it must.
func (r *round) makeRoom(ctx context.Context, removals []assess.Removal) {
	for _, removal := range removals {
		if err := r.cluster.deletePod(ctx, removal); err != nil {
			logger.Warnf(ctx, "Task %s cannot replace a worker yet: %v", r.key, err)
		}
	}
}
