package outcome

import "github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"

// Code names the cause of a failure. An error that the task's own code wrote keeps its own code instead.
type Code string

// The codes. They are a promise: add to them, and never rename one.
const (
	InvalidSpec          Code = "InvalidSpec"
	OperatorMissing      Code = "OperatorMissing"
	OperatorUnresponsive Code = "OperatorUnresponsive"
	PodRefused           Code = "PodRefused"
	PodPendingTimeout    Code = "PodPendingTimeout"
	ImagePullFailed      Code = "ImagePullFailed"
	ContainerStartFailed Code = "ContainerStartFailed"
	OOMKilled            Code = "OOMKilled"
	WorkerFailed         Code = "WorkerFailed"
	NoResult             Code = "NoResult"
	DeadlineExceeded     Code = "DeadlineExceeded"
	Preempted            Code = "Preempted"
	QuorumLost           Code = "QuorumLost"
	RendezvousLost       Code = "RendezvousLost"
	TooManyReplacements  Code = "TooManyReplacements"
	JobDeleted           Code = "JobDeleted"
	NodeFault            Code = "NodeFault"
	Hung                 Code = "Hung"
	Aborted              Code = "Aborted"
)

// Meaning says who usually pays for a code, and what to do about it.
type Meaning struct {
	Code      Code
	Kind      core.ExecutionError_ErrorKind
	Retryable bool
	Advice    string
}

const (
	user   = core.ExecutionError_USER
	system = core.ExecutionError_SYSTEM
)

// Meanings lists every code.
var Meanings = []Meaning{
	{InvalidSpec, user, false, "Correct the listed fields. `flyte-elastic render` checks a task without a cluster."},
	{OperatorMissing, system, false, "Turn the runtime on, with which an elastic task needs no operator. Or install the Kubeflow training operator, 1.8.1 or later."},
	{OperatorUnresponsive, system, true, "Check that the operator and its webhook run, and that it has this kind of job enabled."},
	{PodRefused, user, false, "Change the task to meet the quoted admission rule or quota."},
	{PodPendingTimeout, user, true, "Ask for resources that the cluster has, or raise `pod-pending-timeout`."},
	{ImagePullFailed, user, true, "Check the image's name and the pull secrets."},
	{ContainerStartFailed, user, false, "Provide the Secret, ConfigMap or setting that the message names."},
	{OOMKilled, user, true, "Raise the task's memory limit, or use less. Shared memory counts too."},
	{WorkerFailed, user, true, "Fix the error in the traceback. The named pod's log has the rest."},
	{Hung, user, true, "Fix what holds the rank up in the named line. If it is only slow, raise `hang-timeout` or torch's timeout."},
	{NoResult, user, true, "Make sure that rank 0 returns, and writes the declared outputs."},
	{DeadlineExceeded, user, true, "Raise `active_deadline_seconds` in the run policy, or the pod template's deadline."},
	{Preempted, system, true, "Save checkpoints. With the runtime, an elastic task on several nodes outlives a lost worker."},
	{NodeFault, system, true, "Have the named node checked, and cordon it meanwhile."},
	{QuorumLost, system, true, "Add capacity, lower `min_replicas`, or raise `quorum-timeout`."},
	{RendezvousLost, system, true, "Keep the store on stable nodes with `rendezvous-pod`. After a timeout, raise `read_timeout`."},
	{TooManyReplacements, system, true, "Look for a bad node, or raise `max-replacements`."},
	{JobDeleted, system, true, "Find what deletes the job, such as a short `ttl_seconds_after_finished`."},
	{Aborted, user, true, "If nobody aborted the execution, raise the task's `timeout`."},
}

// MeaningOf returns the meaning of a code. One of the task's own means what WorkerFailed does.
func MeaningOf(code Code) Meaning {
	for _, meaning := range Meanings {
		if meaning.Code == code {
			return meaning
		}
	}
	return MeaningOf(WorkerFailed)
}
