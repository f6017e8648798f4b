package plugin

import (
	"cmp"
	"context"
	"time"

	"github.com/flyteorg/flyte/flytestdlib/logger"
	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/placement"
	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/plan"
	"github.com/flyte-elastic/flyte-elastic/go/internal/timing"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/rules"
)

// act only logs what fails to keep workers coming: the next round tries again.
func (r *round) act(ctx context.Context, object client.Object, job *attempt.Job, actions rules.Actions) error {
	if len(actions.Avoid) > 0 {
		r.avoid(ctx, object, actions.Avoid)
	}
	for _, removal := range actions.Remove {
		if err := r.cluster.deletePod(ctx, removal); err != nil {
			logger.Warnf(ctx, "Task %s cannot replace a worker yet: %v", r.key, err)
		}
	}
	if actions.Reopen {
		return unavailable(apiServer, r.cluster.reopen(ctx, object))
	}
	if job.OwnPods != nil {
		return r.managePods(ctx, job.OwnPods, actions)
	}
	return nil
}

func (r *round) avoid(ctx context.Context, job client.Object, nodes []string) {
	var notBefore time.Time
	if r.watch.with(r.key, func(f *jobPods) { notBefore = f.task.avoidAfter }); r.clock.Now().Before(notBefore) {
		return
	}
	if err := r.cluster.avoidNodes(ctx, r.state.Shape, client.ObjectKeyFromObject(job), nodes); err != nil {
		logger.Warnf(ctx, "Task %s cannot avoid the nodes %v: %v", r.key, nodes, err)
		r.watch.with(r.key, func(f *jobPods) { f.task.avoidAfter = r.clock.Now().Add(timing.AvoidRetry) })
		return
	}
	r.countAvoided(nodes)
}

// avoidNodes rules nodes out in the template of a job's workers.
func (c *cluster) avoidNodes(ctx context.Context, shape plan.Shape, key client.ObjectKey, nodes []string) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		job, err := c.get(ctx, shape, key)
		if job == nil {
			return err
		}
		original, _ := job.DeepCopyObject().(client.Object)
		for _, node := range nodes {
			placement.RuleOut(workerPod(job), node)
		}
		return c.live.Patch(ctx, job, client.MergeFromWithOptions(original, client.MergeFromWithOptimisticLock{}))
	})
}

// workerPod returns the spec in the workers' template, or one of no consequence if the job has no workers.
func workerPod(object client.Object) *corev1.PodSpec {
	return &cmp.Or(partsOf(object).replicas[kubeflowv1.PyTorchJobReplicaTypeWorker], &kubeflowv1.ReplicaSpec{}).Template.Spec
}
