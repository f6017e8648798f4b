package plugin

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/ownpods"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/outcome"
)

// jobParts are what the operator's two kinds have in common.
type jobParts struct {
	status   *kubeflowv1.JobStatus
	policy   *kubeflowv1.RunPolicy
	replicas map[kubeflowv1.ReplicaType]*kubeflowv1.ReplicaSpec
}

// partsOf returns none for a Pod or a job's PodTemplate.
func partsOf(object client.Object) jobParts {
	switch job := object.(type) {
	case *kubeflowv1.PyTorchJob:
		return jobParts{&job.Status, &job.Spec.RunPolicy, job.Spec.PyTorchReplicaSpecs}
	case *kubeflowv1.MPIJob:
		return jobParts{&job.Status, &job.Spec.RunPolicy, job.Spec.MPIReplicaSpecs}
	default:
		return jobParts{}
	}
}

// record writes a terminal outcome on the object. For a job that also ends it: the operator recreates deleted pods
// until it sees a terminal condition.
func (c *cluster) record(ctx context.Context, object client.Object, ending outcome.Outcome, now time.Time) error {
	const doing = "recording the verdict on"
	switch object := object.(type) {
	case *corev1.Pod:
		original := object.DeepCopy()
		metav1.SetMetaDataAnnotation(&object.ObjectMeta, outcome.Annotation, ending.Encode())
		return unlessGone(doing, object, c.live.Patch(ctx, object, client.MergeFrom(original)))
	case *corev1.PodTemplate:
		return unlessGone(doing, object, c.recordOnTemplate(ctx, object, ending, now))
	}
	fresh := true
	return unlessGone(doing, object, retry.RetryOnConflict(retry.DefaultRetry, func() error {
		if !fresh {
			if err := c.live.Get(ctx, client.ObjectKeyFromObject(object), object); err != nil {
				return err
			}
		}
		fresh = false
		markEnded(partsOf(object).status, ending, metav1.NewTime(now))
		return c.live.Status().Update(ctx, object)
	}))
}

func (c *cluster) recordOnTemplate(ctx context.Context, object *corev1.PodTemplate, ending outcome.Outcome, now time.Time) error {
	job, err := ownpods.Read(object)
	if err != nil {
		return err
	}
	job.EndedAt = now.Truncate(time.Second) // as a pod's deletion is timed
	ended := job.With(job.Status)
	metav1.SetMetaDataAnnotation(&ended.ObjectMeta, outcome.Annotation, ending.Encode())
	return c.live.Patch(ctx, ended, client.MergeFrom(object))
}

// reopen clears a job's ending. It leaves a job that has changed since to the next round.
func (c *cluster) reopen(ctx context.Context, cached client.Object) error {
	job, _ := cached.DeepCopyObject().(client.Object)
	status := partsOf(job).status
	status.Conditions, status.CompletionTime = lastingConditions(status), nil
	if err := c.live.Status().Update(ctx, job); client.IgnoreNotFound(err) != nil && !apierrors.IsConflict(err) {
		return fmt.Errorf("reopening %s: %w", job.GetName(), err)
	}
	return nil
}

func lastingConditions(status *kubeflowv1.JobStatus) []kubeflowv1.JobCondition {
	return slices.DeleteFunc(status.Conditions, func(c kubeflowv1.JobCondition) bool {
		return c.Type != kubeflowv1.JobCreated && c.Type != kubeflowv1.JobSuspended
	})
}

// markEnded makes the job's own conditions agree with the outcome. The last one is what kubectl shows.
func markEnded(status *kubeflowv1.JobStatus, ending outcome.Outcome, now metav1.Time) {
	status.Conditions = lastingConditions(status)
	add := func(kind kubeflowv1.JobConditionType, reason, message string) {
		status.Conditions = append(status.Conditions, kubeflowv1.JobCondition{
			Type: kind, Status: corev1.ConditionTrue, Reason: reason, Message: message, LastUpdateTime: now, LastTransitionTime: now,
		})
	}
	add(outcome.Condition, ending.Phase.String(), ending.Encode())
	if ending.Phase.IsSuccess() {
		add(kubeflowv1.JobSucceeded, "TaskSucceeded", "The Flyte task has succeeded.")
	} else {
		headline, _, _ := strings.Cut(ending.Message, "\n")
		add(kubeflowv1.JobFailed, string(ending.Code), headline)
	}
	if status.CompletionTime == nil {
		status.CompletionTime = &now
	}
	if status.ReplicaStatuses == nil {
		status.ReplicaStatuses = map[kubeflowv1.ReplicaType]*kubeflowv1.ReplicaStatus{}
	}
}
