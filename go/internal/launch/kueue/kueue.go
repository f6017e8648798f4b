// Package kueue holds what the plugin knows of Kueue's queueing of plain pods. It does no I/O.
package kueue

import (
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	prefix = "kueue.x-k8s.io/"
	// QueueLabel names the queue of the object that carries it.
	QueueLabel = prefix + "queue-name"
	finalizer  = prefix + "managed"
	serving    = prefix + "pod-group-serving"
)

// Join makes a pod one of a group, which Kueue admits as a whole. The role is named, since Kueue would otherwise take
// a replacement with another affinity for a stranger. Only a serving group keeps the quota of a lost pod that exits 0.
func Join(pod *corev1.Pod, group, role string, size int32) {
	metav1.SetMetaDataLabel(&pod.ObjectMeta, prefix+"pod-group-name", group)
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, prefix+"pod-group-total-count", strconv.Itoa(int(size)))
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, prefix+"role-hash", role)
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, serving, "true")
}

// Strategic merge patches for a pod of a group.
const (
	// Release lets a deleted pod go.
	Release = `{"metadata":{"$deleteFromPrimitiveList/finalizers":["` + finalizer + `"]}}`
	// Finish does that too, and has Kueue free the quota once no pod runs.
	Finish = `{"metadata":{"$deleteFromPrimitiveList/finalizers":["` + finalizer + `"],` +
		`"annotations":{"` + serving + `":null,"` + prefix + `retriable-in-group":"false"}}}`
)

// Holds reports whether Kueue keeps the pod from going.
func Holds(pod *corev1.Pod) bool { return slices.Contains(pod.Finalizers, finalizer) }

// Counts reports whether Kueue takes the pod for an active one, and so would delete its replacement as one too many.
func Counts(pod *corev1.Pod) bool {
	deletedUnplaced := pod.DeletionTimestamp != nil && pod.Spec.NodeName == ""
	return Holds(pod) && pod.Status.Phase != corev1.PodFailed && !deletedUnplaced
}

// Gates reports whether the pod waits to be admitted.
func Gates(pod *corev1.Pod) bool {
	return slices.Contains(pod.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: prefix + "admission"})
}

// Eviction returns the condition with which Kueue takes a pod's quota back, or nil.
func Eviction(pod *corev1.Pod) *corev1.PodCondition {
	for i := range pod.Status.Conditions {
		if c := &pod.Status.Conditions[i]; c.Type == "TerminationTarget" && strings.HasPrefix(c.Reason, "WorkloadEvicted") {
			return c
		}
	}
	return nil
}
