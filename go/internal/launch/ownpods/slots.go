package ownpods

import (
	"fmt"
	"iter"
	"strconv"

	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	corev1 "k8s.io/api/core/v1"
)

const (
	masterRole = "master"
	workerRole = "worker"
	// replacementLabel counts the pods that have had a pod's slot before it.
	replacementLabel = "status.flyte-elastic/replacement"
)

// Slot is a place in the job. Its pods have the labels that the training operator would give them, so that the same
// policies and dashboards apply.
type Slot struct {
	Role  string
	Index int
}

// CoordinatorSlot is the job's first.
var CoordinatorSlot = Slot{Role: masterRole}

// String returns a name such as "worker-1".
func (s Slot) String() string { return s.Role + "-" + strconv.Itoa(s.Index) }

// Slots returns the job's, in the order in which to fill them.
func (j *Job) Slots() iter.Seq[Slot] {
	return func(yield func(Slot) bool) {
		more := yield(CoordinatorSlot)
		for i := 0; more && i < int(j.Workers); i++ {
			more = yield(Slot{Role: workerRole, Index: i})
		}
	}
}

func (j *Job) selector(slot Slot) map[string]string {
	return map[string]string{
		kubeflowv1.JobNameLabel: j.Object.Name, kubeflowv1.ReplicaTypeLabel: slot.Role, kubeflowv1.ReplicaIndexLabel: strconv.Itoa(slot.Index),
	}
}

// PodID decides a pod's name, so that creating it twice makes one pod.
type PodID struct {
	Slot
	// Replacement is 0 for the slot's first pod.
	Replacement int
}

// IDOf reads a pod's labels. A number that is missing counts as 0.
func IDOf(pod *corev1.Pod) PodID {
	index, _ := strconv.Atoi(pod.Labels[kubeflowv1.ReplicaIndexLabel])
	replacement, _ := strconv.Atoi(pod.Labels[replacementLabel])
	return PodID{Slot{Role: pod.Labels[kubeflowv1.ReplicaTypeLabel], Index: index}, replacement}
}

// hostname is that of each of the slot's pods, and the name of its Service.
func (j *Job) hostname(slot Slot) string { return j.Object.Name + "-" + slot.String() }

// podName ends in the replacement's number and the slot, which the runtime reads.
func (j *Job) podName(id PodID) string {
	if id.Replacement == 0 {
		return j.hostname(id.Slot)
	}
	return fmt.Sprintf("%s-r%d-%s", j.Object.Name, id.Replacement, id.Slot)
}
