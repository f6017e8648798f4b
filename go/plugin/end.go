package plugin

import (
	"context"
	"errors"

	pluginscore "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	"github.com/flyteorg/flyte/flytestdlib/logger"
	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/rules"
)

// Finalize frees the task's machines, and leaves finished pods for their logs.
func (p *plugin) Finalize(ctx context.Context, task pluginscore.TaskExecutionContext) error {
	r := p.newRound(task)
	for _, key := range r.possibleKeys {
		defer p.watch.forget(key)
	}
	var found bool
	err := r.forEachObject(ctx, func(m manager, object client.Object) error {
		found = true
		return errors.Join(r.stop(ctx, object), m.Finalize(ctx, r.managed()))
	})
	if found || err != nil {
		return err
	}
	return r.releaseOrphans(ctx)
}

// forEachObject goes by what exists and not by the state, which may not have been saved after the launch.
func (r *round) forEachObject(ctx context.Context, do func(manager, client.Object) error) error {
	if err := r.locate(ctx); err != nil {
		return err
	}
	var errs []error
	for _, shape := range r.shapes {
		object, err := r.cluster.get(ctx, shape, r.key)
		if object != nil {
			err = do(r.managers[shape], object)
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// stop ends the job, and then its live pods.
func (r *round) stop(ctx context.Context, object client.Object) error {
	job, err := attempt.NewJob(object)
	if err != nil {
		return client.IgnoreNotFound(r.cluster.live.Delete(ctx, object)) // its terms were edited beyond reading
	}
	if object.GetDeletionTimestamp() != nil {
		return r.releaseOrphans(ctx)
	}
	parts := partsOf(object)
	operatorGoesOn, ownPodsGoOn := parts.status != nil && !job.Finished(), job.OwnPods != nil && job.Recorded == nil
	if operatorGoesOn || ownPodsGoOn {
		if err := r.recordEnd(ctx, object, job, aborted().Outcome); err != nil {
			return err
		}
	}
	pods, err := r.cluster.pods(ctx, job)
	if err != nil {
		return err
	}
	cleanup := r.planCleanup(job, pods)
	if parts.policy != nil && !cleanup.KeepsLive && ptr.Deref(parts.policy.CleanPodPolicy, "") != kubeflowv1.CleanPodPolicyAll {
		r.haveOperatorSweep(ctx, object)
	}
	return errors.Join(r.cluster.leaveQueues(ctx, job.OwnPods, pods), r.cluster.cleanUp(ctx, cleanup))
}

func (c *cluster) cleanUp(ctx context.Context, cleanup rules.Cleanup) error {
	remove := func(pods []*corev1.Pod, force bool) error {
		return inParallel(ctx, pods, func(ctx context.Context, pod *corev1.Pod) error {
			return c.deletePod(ctx, rules.Removal{Pod: pod, Force: force})
		})
	}
	return errors.Join(remove(cleanup.Delete, false), remove(cleanup.Stranded, true), inParallel(ctx, cleanup.Stop, c.stopPod))
}

func (r *round) planCleanup(job *attempt.Job, pods []*corev1.Pod) rules.Cleanup {
	return rules.PlanCleanup(attempt.Advance(attempt.Memory{}, attempt.Observation{Job: job, Pods: pods, Now: r.clock.Now()}))
}

// haveOperatorSweep covers a pod that the operator was creating just as the job ended. If the patch fails because the
// operator's webhook is down, so is the operator, and there is no such pod.
func (r *round) haveOperatorSweep(ctx context.Context, job client.Object) {
	patch := client.RawPatch(types.MergePatchType, []byte(`{"spec":{"runPolicy":{"cleanPodPolicy":"Running"}}}`))
	if err := r.cluster.live.Patch(ctx, job, patch); client.IgnoreNotFound(err) != nil {
		logger.Infof(ctx, "Cannot set the clean-pod policy of %s: %v", r.key, err)
	}
}

// stopPod has the kubelet end a pod's containers while the pod, and so its logs, remain.
func (c *cluster) stopPod(ctx context.Context, pod *corev1.Pod) error {
	patch := client.RawPatch(types.MergePatchType, []byte(`{"spec":{"activeDeadlineSeconds":1}}`))
	return unlessGone("stopping pod", pod, c.live.Patch(ctx, pod, patch))
}
