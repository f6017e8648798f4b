package plugin

import (
	"context"
	"slices"

	"github.com/flyteorg/flyte/flytestdlib/logger"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/kueue"
	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/ownpods"
	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/plan"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/outcome"
	"github.com/flyte-elastic/flyte-elastic/go/internal/timing"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/narrate"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/rules"
)

// managePods acts on a job without an operator. It goes by the job's PodTemplate as the API server has it, so that no
// pod is created after the verdict, or for a node that has just been blamed.
func (r *round) managePods(ctx context.Context, cached *ownpods.Job, actions rules.Actions) error {
	if err := r.cluster.patchPods(ctx, actions.Release, kueue.Release); err != nil {
		return err
	}
	if len(actions.Create)+len(actions.Blame) == 0 && !actions.ClearAvoided {
		return nil
	}
	job, err := r.liveOwnPods(ctx, cached)
	if job == nil {
		return err
	}
	actions.ClearAvoided = actions.ClearAvoided && job.ClearedAt.Equal(cached.ClearedAt) // or else it has been done
	if err := r.reviseAvoidedNodes(ctx, job, actions); err != nil {
		return err
	}
	if err := r.createPods(ctx, job, actions.Create); err != nil {
		logger.Warnf(ctx, "Task %s cannot create a pod yet: %v", r.key, err)
		r.cluster.events.Event(job.Object, corev1.EventTypeWarning, "FailedCreate", "Error creating: "+err.Error())
	}
	return nil
}

// liveOwnPods returns nil if the job has ended.
func (r *round) liveOwnPods(ctx context.Context, cached *ownpods.Job) (*ownpods.Job, error) {
	found, err := r.cluster.get(ctx, plan.ShapeOwnPods, r.key)
	object, exists := found.(*corev1.PodTemplate)
	if !exists || object.UID != cached.Object.UID || object.DeletionTimestamp != nil || object.Annotations[outcome.Annotation] != "" {
		return nil, err
	}
	return ownpods.Read(object)
}

func (r *round) reviseAvoidedNodes(ctx context.Context, job *ownpods.Job, actions rules.Actions) error {
	blamed := actions.Blame.Where(func(f *attempt.Fact) bool { return !slices.Contains(job.AvoidedNodes, f.Node) })
	if len(blamed) == 0 && !actions.ClearAvoided {
		return nil
	}
	if actions.ClearAvoided {
		job.AvoidedNodes, job.ClearedAt = nil, r.clock.Now()
	}
	for _, fault := range blamed {
		job.AvoidedNodes = append(job.AvoidedNodes, fault.Node)
	}
	if err := r.cluster.live.Patch(ctx, job.With(job.Status), client.MergeFrom(job.Object)); err != nil {
		return unavailable(apiServer, err)
	}
	for _, fault := range blamed {
		r.blame(fault)
	}
	return nil
}

// blame tells the platform team of a node, which the plugin itself leaves as it is.
func (r *round) blame(fault *attempt.Fact) {
	r.cluster.events.Event(fault.Member.Pod, corev1.EventTypeWarning, "NodeAvoided", narrate.NodeAvoided(fault))
	r.countAvoided([]string{fault.Node})
}

// createPods tries one pod first, so that a full quota or an admission rule costs one refusal a round.
func (r *round) createPods(ctx context.Context, job *ownpods.Job, ids []ownpods.PodID) error {
	if len(ids) == 0 {
		return nil
	}
	began := r.clock.Now()
	ctx, cancel := context.WithTimeout(ctx, timing.CreatingPods+timing.Admission)
	defer cancel()
	if err := r.createPod(ctx, job, ids[0]); err != nil {
		return err
	}
	return inParallel(ctx, ids[1:], func(ctx context.Context, id ownpods.PodID) error {
		if r.clock.Since(began) > timing.CreatingPods {
			return nil
		}
		return r.createPod(ctx, job, id)
	})
}

func (r *round) createPod(ctx context.Context, job *ownpods.Job, id ownpods.PodID) error {
	r.watch.with(r.key, func(f *jobPods) { f.task.expected[id] = r.clock.Now() })
	for _, object := range job.Objects(id) {
		if err := r.cluster.live.Create(ctx, object); client.IgnoreAlreadyExists(err) != nil {
			r.watch.with(r.key, func(f *jobPods) { delete(f.task.expected, id) })
			return err
		}
	}
	return nil
}
