package attempt

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/command"
	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/ownpods"
	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/placement"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/outcome"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/terms"
)

// Layout is which pods a job has.
type Layout uint8

// The layouts.
const (
	SinglePod Layout = iota
	// Peers are workers that meet in one of them, or in a store outside the job.
	Peers
	// PeersAndStore have their rendezvous in the Master replica, which does not train.
	PeersAndStore
	MasterAndWorkers
	// LauncherAndHosts is MPI: the launcher starts the ranks, and the workers only host them.
	LauncherAndHosts
	// PeersAndCoordinator have the runtime's coordinator as the Master replica. They outlive it.
	PeersAndCoordinator
)

// HasLeader reports whether a master or a launcher decides the result.
func (l Layout) HasLeader() bool { return l == MasterAndWorkers || l == LauncherAndHosts }

// Recovery is what becomes of a worker that stops.
type Recovery uint8

// The kinds of recovery.
const (
	// NoRecovery ends the attempt.
	NoRecovery Recovery = iota
	// Replacement has a lost pod replaced, while the others go on.
	Replacement
	// RestartInPlace has the kubelet restart a crashed container, because the template asked for that.
	RestartInPlace
)

// Job is a Pod, PyTorchJob, MPIJob or set of the plugin's own pods, seen alike.
type Job struct {
	metav1.Object
	Kind     string
	Layout   Layout
	Recovery Recovery
	Terms    terms.Terms
	Workers  int32
	// MaxRestarts is torch's allowance for each agent.
	MaxRestarts int32
	// OwnPods is nil unless the plugin creates the job's pods itself.
	OwnPods *ownpods.Job
	// AvoidedNodes are those that new workers rule out by name.
	AvoidedNodes []string
	RunPolicy    kubeflowv1.RunPolicy
	Status       kubeflowv1.JobStatus
	// Recorded is the outcome that an earlier round wrote on the object, or nil.
	Recorded *outcome.Outcome
	// recordedAt is zero for a single Pod.
	recordedAt time.Time
	// Gone marks an object that no longer exists, and is known from an earlier look.
	Gone bool
}

// NewJob reads a *Pod, *PyTorchJob, *MPIJob or *PodTemplate. It keeps references into the object.
func NewJob(object metav1.Object) (*Job, error) {
	job := &Job{Object: object}
	switch object := object.(type) {
	case *corev1.Pod:
		job.readPod(object)
	case *kubeflowv1.PyTorchJob:
		job.readPyTorchJob(object)
	case *kubeflowv1.MPIJob:
		job.Kind, job.Layout, job.Status, job.RunPolicy = kubeflowv1.MPIJobKind, LauncherAndHosts, object.Status, object.Spec.RunPolicy
		job.readReplicas(object.Spec.MPIReplicaSpecs, kubeflowv1.MPIJobDefaultContainerName)
	case *corev1.PodTemplate:
		if err := job.readOwnPods(object); err != nil {
			return nil, err
		}
	default:
		return nil, fmt.Errorf("a %T is not a training job", object)
	}
	if record := job.condition(outcome.Condition); record != nil {
		job.Recorded, job.recordedAt = outcome.Decode(record.Message), record.LastTransitionTime.Time
	}
	return job, job.readTerms()
}

// LaunchedByStock is true for an object without the plugin's terms.
func (j *Job) LaunchedByStock() bool {
	_, ours := j.GetAnnotations()[terms.Annotation]
	return !ours
}

func (j *Job) readTerms() (err error) {
	if !j.LaunchedByStock() {
		j.Terms, err = terms.Decode(j.GetAnnotations()[terms.Annotation])
	}
	if j.Terms.Store {
		j.Layout = PeersAndStore
	}
	if j.Terms.Coordinator {
		j.Layout = PeersAndCoordinator
	}
	if j.Terms.Replace {
		j.Recovery = Replacement
	} else if j.Terms.RestartInPlace {
		j.Recovery = RestartInPlace
	}
	return err
}

func (j *Job) readPod(pod *corev1.Pod) {
	j.Kind, j.Workers, j.Recorded = "Pod", 1, outcome.Decode(pod.Annotations[outcome.Annotation])
	j.RunPolicy.ActiveDeadlineSeconds, j.Status.StartTime = pod.Spec.ActiveDeadlineSeconds, pod.Status.StartTime
	if j.LaunchedByStock() && len(pod.Spec.Containers) > 0 {
		j.Terms = terms.Terms{Container: pod.Spec.Containers[0].Name, Flytekit: runsFlytekit(pod.Spec.Containers), MinWorkers: 1, MaxWorkers: 1}
	}
}

func (j *Job) readOwnPods(object *corev1.PodTemplate) (err error) {
	if j.OwnPods, err = ownpods.Read(object); err != nil {
		return err
	}
	j.Kind, j.Workers, j.MaxRestarts, j.AvoidedNodes = ownpods.Kind, j.OwnPods.Workers, j.OwnPods.MaxRestarts, j.OwnPods.AvoidedNodes
	j.RunPolicy.ActiveDeadlineSeconds, j.Status.StartTime = j.OwnPods.ActiveDeadlineSeconds, &object.CreationTimestamp
	j.Recorded, j.recordedAt = outcome.Decode(object.Annotations[outcome.Annotation]), j.OwnPods.EndedAt
	return nil
}

func (j *Job) readPyTorchJob(job *kubeflowv1.PyTorchJob) {
	j.Kind, j.Layout, j.Status, j.RunPolicy = kubeflowv1.PyTorchJobKind, Peers, job.Status, job.Spec.RunPolicy
	j.readReplicas(job.Spec.PyTorchReplicaSpecs, kubeflowv1.PyTorchJobDefaultContainerName)
	policy := job.Spec.ElasticPolicy
	if policy != nil {
		j.MaxRestarts = ptr.Deref(policy.MaxRestarts, 0)
	}
	if job.Spec.PyTorchReplicaSpecs[kubeflowv1.PyTorchJobReplicaTypeMaster] != nil {
		j.Layout = MasterAndWorkers
	} else if policy != nil {
		j.Terms.MinWorkers = cmp.Or(ptr.Deref(policy.MinReplicas, 0), j.Workers)
		j.Terms.MaxWorkers = cmp.Or(ptr.Deref(policy.MaxReplicas, 0), j.Workers)
		j.Terms.FirstWorkerHosts = policy.RDZVHost == nil
	}
}

// readReplicas also infers the terms of a job that the stock plugin launched.
func (j *Job) readReplicas(specs map[kubeflowv1.ReplicaType]*kubeflowv1.ReplicaSpec, container string) {
	if workers := specs[kubeflowv1.PyTorchJobReplicaTypeWorker]; workers != nil {
		j.Workers, j.AvoidedNodes = ptr.Deref(workers.Replicas, 1), placement.RuledOut(&workers.Template.Spec)
	}
	if !j.LaunchedByStock() {
		return
	}
	j.Terms = terms.Terms{
		Container: container, MinWorkers: j.Workers, MaxWorkers: j.Workers,
		MaxReplacements: terms.DefaultMaxReplacements(j.Workers), QuorumTimeoutSeconds: int64(terms.DefaultQuorumTimeout.Seconds()),
	}
	for _, spec := range specs {
		if spec != nil {
			restarts := cmp.Or(spec.RestartPolicy, kubeflowv1.RestartPolicyNever) != kubeflowv1.RestartPolicyNever
			j.Terms.RestartInPlace = j.Terms.RestartInPlace || restarts
			j.Terms.Flytekit = j.Terms.Flytekit || runsFlytekit(spec.Template.Spec.Containers)
		}
	}
}

func runsFlytekit(containers []corev1.Container) bool {
	return slices.ContainsFunc(containers, func(c corev1.Container) bool { return command.Of(&c).Flytekit() })
}

// Owns reports whether the pod is one of this very job's, and not of an earlier job with the same name.
func (j *Job) Owns(pod *corev1.Pod) bool {
	if j.Layout == SinglePod {
		return pod.UID == j.GetUID() && pod.Name == j.GetName()
	}
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && owner.UID == j.GetUID() && owner.Name == j.GetName()
}

// OnlyHosts reports whether a member has no result or error of the task's to tell: a store, a coordinator or an MPI worker.
func (j *Job) OnlyHosts(m *Member) bool {
	return !m.Role.RunsTask() || j.Layout == LauncherAndHosts && m.Role == Worker
}

// Pods returns how many pods the job should have.
func (j *Job) Pods() int32 {
	if j.Layout == SinglePod || j.Layout == Peers {
		return j.Workers
	}
	return j.Workers + 1
}

// FullWorld returns how many workers train when none is missing.
func (j *Job) FullWorld() int32 { return min(j.Terms.MaxWorkers, j.Workers) }

// Quorum returns the fewest workers that can train.
func (j *Job) Quorum() int32 { return max(j.Terms.MinWorkers, 1) }

// ReplacesWorkers is false once the operator has stopped creating pods.
func (j *Job) ReplacesWorkers() bool { return j.Recovery == Replacement && !j.Finished() }

// Finished reports whether the operator has stopped looking after the job.
func (j *Job) Finished() bool { return j.MarkedSucceeded() || j.MarkedFailed() }

// MarkedSucceeded gives the operator's view, which one pod that exits 0 can bring about.
func (j *Job) MarkedSucceeded() bool { return j.holds(kubeflowv1.JobSucceeded) }

// MarkedFailed gives the operator's view.
func (j *Job) MarkedFailed() bool { return j.holds(kubeflowv1.JobFailed) }

// FailureMessage returns the operator's reason for failing the job, or "".
func (j *Job) FailureMessage() string {
	if !j.MarkedFailed() {
		return ""
	}
	return j.condition(kubeflowv1.JobFailed).Message
}

// Acknowledged reports whether the operator has written anything.
func (j *Job) Acknowledged() bool {
	return len(j.Status.Conditions) > 0 || j.Status.StartTime != nil || j.Status.LastReconcileTime != nil
}

// Deadline returns the run policy's limit and when it passes. Both are zero if there is none, or the job has not started.
func (j *Job) Deadline() (time.Duration, time.Time) {
	limit := time.Duration(ptr.Deref(j.RunPolicy.ActiveDeadlineSeconds, 0)) * time.Second
	if j.RunPolicy.ActiveDeadlineSeconds == nil || j.Status.StartTime == nil {
		return limit, time.Time{}
	}
	return limit, j.Status.StartTime.Add(limit)
}

// ResumedAt is zero for a job that was never suspended.
func (j *Job) ResumedAt() time.Time {
	if condition := j.condition(kubeflowv1.JobSuspended); condition != nil && condition.Status == corev1.ConditionFalse {
		return condition.LastTransitionTime.Time
	}
	return time.Time{}
}

func (j *Job) suspended() bool {
	asked := ptr.Deref(j.RunPolicy.Suspend, false) || j.holds(kubeflowv1.JobSuspended)
	return asked && !j.Finished()
}

// sweptByOperator reports whether the operator deletes the job's pods because it has ended.
func (j *Job) sweptByOperator() bool {
	return j.Finished() && ptr.Deref(j.RunPolicy.CleanPodPolicy, kubeflowv1.CleanPodPolicyNone) != kubeflowv1.CleanPodPolicyNone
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
