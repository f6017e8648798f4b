package assess

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/flyte-elastic/flyte-elastic/go/internal/command"
	"github.com/flyte-elastic/flyte-elastic/go/internal/terms"
)

// Job is a Pod, PyTorchJob or MPIJob, seen alike.
type Job struct {
	metav1.Object
	Kind  string
	Terms terms.Terms
	// Recorded is the outcome that an earlier round wrote on the object, or nil.
	Recorded *Outcome
	Status   kubeflowv1.JobStatus
	// Gone marks an object that no longer exists, and is known from an earlier look.
	Gone bool

	workers int32
	// led is true where a master or launcher runs the task's code and decides the result.
	led       bool
	runPolicy kubeflowv1.RunPolicy
}

const kindPod = "Pod"

// NewJob reads a *Pod, *PyTorchJob or *MPIJob. It keeps references into the object.
func NewJob(object metav1.Object) (*Job, error) {
	job := &Job{Object: object}
	switch object := object.(type) {
	case *corev1.Pod:
		job.Kind, job.workers, job.Recorded = kindPod, 1, decodeOutcome(object.Annotations[OutcomeAnnotation])
		job.inferPodTerms(object)
	case *kubeflowv1.PyTorchJob:
		job.Kind, job.Status, job.runPolicy = kubeflowv1.PyTorchJobKind, object.Status, object.Spec.RunPolicy
		job.readReplicas(object.Spec.PyTorchReplicaSpecs, kubeflowv1.PyTorchJobReplicaTypeMaster, kubeflowv1.PyTorchJobDefaultContainerName)
		job.inferElasticTerms(object.Spec.ElasticPolicy)
	case *kubeflowv1.MPIJob:
		job.Kind, job.Status, job.runPolicy = kubeflowv1.MPIJobKind, object.Status, object.Spec.RunPolicy
		job.readReplicas(object.Spec.MPIReplicaSpecs, kubeflowv1.MPIJobReplicaTypeLauncher, kubeflowv1.MPIJobDefaultContainerName)
	default:
		return nil, fmt.Errorf("a %T is not a training job", object)
	}
	if annotation, ours := object.GetAnnotations()[terms.Annotation]; ours {
		var err error
		if job.Terms, err = terms.Decode(annotation); err != nil {
			return nil, err
		}
	}
	if record := job.condition(OutcomeCondition); record != nil {
		job.Recorded = decodeOutcome(record.Message)
	}
	job.led = job.led && !job.Terms.Store
	return job, nil
}

// readReplicas also infers the terms of a job that the stock plugin launched.
func (j *Job) readReplicas(specs map[kubeflowv1.ReplicaType]*kubeflowv1.ReplicaSpec, leaderType kubeflowv1.ReplicaType, container string) {
	leader, workers := specs[leaderType], specs[kubeflowv1.PyTorchJobReplicaTypeWorker]
	if workers != nil {
		j.workers = ptr.Deref(workers.Replicas, 1)
	}
	j.led = leader != nil
	if _, ours := j.GetAnnotations()[terms.Annotation]; ours {
		return
	}
	j.Terms = terms.Terms{Container: container, MinWorkers: j.workers, MaxWorkers: j.workers, MaxReplacements: terms.DefaultMaxReplacements(j.workers)}
	for _, spec := range []*kubeflowv1.ReplicaSpec{leader, workers} {
		if spec != nil {
			j.Terms.Flytekit = j.Terms.Flytekit || runsFlytekit(spec.Template.Spec.Containers)
			j.Terms.RestartInPlace = j.Terms.RestartInPlace || cmp.Or(spec.RestartPolicy, kubeflowv1.RestartPolicyNever) != kubeflowv1.RestartPolicyNever
		}
	}
	j.Terms.QuorumTimeoutSeconds = int64(terms.DefaultQuorumTimeout.Seconds())
}

func (j *Job) inferElasticTerms(policy *kubeflowv1.ElasticPolicy) {
	if policy == nil || j.led {
		return
	}
	j.Terms.MinWorkers = cmp.Or(ptr.Deref(policy.MinReplicas, 0), j.workers)
	j.Terms.MaxWorkers = cmp.Or(ptr.Deref(policy.MaxReplicas, 0), j.workers)
	j.Terms.FirstWorkerHosts = policy.RDZVHost == nil
}

func (j *Job) inferPodTerms(pod *corev1.Pod) {
	j.runPolicy.ActiveDeadlineSeconds = pod.Spec.ActiveDeadlineSeconds
	j.Status.StartTime = pod.Status.StartTime
	if _, ours := j.GetAnnotations()[terms.Annotation]; ours || len(pod.Spec.Containers) == 0 {
		return
	}
	j.Terms = terms.Terms{Container: pod.Spec.Containers[0].Name, Flytekit: runsFlytekit(pod.Spec.Containers), MinWorkers: 1, MaxWorkers: 1}
}

func runsFlytekit(containers []corev1.Container) bool {
	return slices.ContainsFunc(containers, func(c corev1.Container) bool { return command.Of(&c).Flytekit() })
}

// Owns reports whether the pod is one of this very job's, and not of an earlier job with the same name.
func (j *Job) Owns(pod *corev1.Pod) bool {
	if j.Kind == kindPod {
		return pod.UID == j.GetUID() && pod.Name == j.GetName()
	}
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && owner.UID == j.GetUID() && owner.Name == j.GetName()
}

// Finished reports whether the operator has stopped looking after the job.
func (j *Job) Finished() bool {
	return j.holds(kubeflowv1.JobSucceeded) || j.holds(kubeflowv1.JobFailed)
}

func (j *Job) condition(kind kubeflowv1.JobConditionType) *kubeflowv1.JobCondition {
	for i := range j.Status.Conditions {
		if j.Status.Conditions[i].Type == kind {
			return &j.Status.Conditions[i]
		}
	}
	return nil
}

func (j *Job) holds(kind kubeflowv1.JobConditionType) bool {
	condition := j.condition(kind)
	return condition != nil && condition.Status == corev1.ConditionTrue
}

// failure returns the operator's reason for failing the job, if it has.
func (j *Job) failure() (string, bool) {
	if !j.holds(kubeflowv1.JobFailed) {
		return "", false
	}
	return j.condition(kubeflowv1.JobFailed).Message, true
}

func (j *Job) suspended() bool {
	return !j.Finished() && (ptr.Deref(j.runPolicy.Suspend, false) || j.holds(kubeflowv1.JobSuspended))
}

// resumedAt is zero for a job that was never suspended.
func (j *Job) resumedAt() time.Time {
	if condition := j.condition(kubeflowv1.JobSuspended); condition != nil && condition.Status == corev1.ConditionFalse {
		return condition.LastTransitionTime.Time
	}
	return time.Time{}
}

// acknowledged reports whether the operator has written anything.
func (j *Job) acknowledged() bool {
	return len(j.Status.Conditions) > 0 || j.Status.StartTime != nil || j.Status.LastReconcileTime != nil
}

func (j *Job) pods() int32 {
	if j.led || j.Terms.Store {
		return j.workers + 1
	}
	return j.workers
}

func (j *Job) mpi() bool { return j.Kind == kubeflowv1.MPIJobKind }
