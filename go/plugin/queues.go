package plugin

import (
	"context"
	"slices"

	"github.com/flyteorg/flyte/flytestdlib/logger"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/kueue"
	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/ownpods"
	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/plan"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/inspect"
)

func (c *cluster) canCreatePodGroups(ctx context.Context) (bool, error) {
	if served, err := c.serves(ownpods.PodGroupKind); !served {
		return false, err
	}
	allowed, err := c.allows(ctx, "create", toOwnPodGroups)
	return allowed, unavailable(apiServer, err)
}

// leaveQueues frees what a job without an operator has been granted. That is nil for any other job.
func (c *cluster) leaveQueues(ctx context.Context, job *ownpods.Job, pods []*corev1.Pod) error {
	if job == nil {
		return nil
	}
	if job.Gang != nil {
		if err := c.live.Delete(ctx, job.PodGroup()); client.IgnoreNotFound(err) != nil {
			logger.Warnf(ctx, "The PodGroup of %s stays until its PodTemplate goes: %v", job.Object.Name, err)
		}
	}
	return c.leaveKueue(ctx, pods)
}

// leaveKueue passes over any pod that is not one of the plugin's own.
func (c *cluster) leaveKueue(ctx context.Context, pods []*corev1.Pod) error {
	held := slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return !kueue.Holds(pod) || !ownpods.IsOwnerOf(pod) })
	return c.patchPods(ctx, held, kueue.Finish)
}

func (c *cluster) patchPods(ctx context.Context, pods []*corev1.Pod, patch string) error {
	return unavailable(apiServer, inParallel(ctx, pods, func(ctx context.Context, pod *corev1.Pod) error {
		err := c.live.Patch(ctx, pod.DeepCopy(), client.RawPatch(types.StrategicMergePatchType, []byte(patch)))
		return unlessGone("patching pod", pod, err)
	}))
}

// releaseOrphans frees the pods of a job's PodTemplate that was deleted, which Kueue would hold for ever.
func (r *round) releaseOrphans(ctx context.Context) error {
	if !slices.Contains(r.shapes, plan.ShapeOwnPods) {
		return nil
	}
	pods, err := inspect.PodsByJobName(ctx, r.cluster.clientset, r.key.Namespace, r.key.Name)
	if err != nil {
		return unavailable(apiServer, err)
	}
	return r.cluster.leaveKueue(ctx, pods)
}
