package ownpods

import (
	"cmp"
	"maps"
	"strconv"

	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/kueue"
	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/placement"
)

// PodGroupKind is Volcano's.
var PodGroupKind = schema.GroupVersionKind{Group: "scheduling.volcano.sh", Version: "v1beta1", Kind: "PodGroup"}

// Objects returns a pod, after those that it needs and has not inherited from a predecessor. These may exist already.
func (j *Job) Objects(id PodID) []client.Object {
	if id.Replacement > 0 {
		return []client.Object{j.Pod(id)}
	}
	if id.Slot == CoordinatorSlot && j.Gang != nil {
		return []client.Object{j.PodGroup(), j.service(id.Slot), j.Pod(id)}
	}
	return []client.Object{j.service(id.Slot), j.Pod(id)}
}

// Pod returns one of the job's.
func (j *Job) Pod(id PodID) *corev1.Pod {
	template := &j.Object.Template
	if id.Slot == CoordinatorSlot {
		template = &j.Coordinator
	}
	pod := &corev1.Pod{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, ObjectMeta: j.owned(j.podName(id)), Spec: *template.Spec.DeepCopy()}
	pod.Labels, pod.Annotations = labels.Merge(template.Labels, j.selector(id.Slot)), maps.Clone(template.Annotations)
	pod.Labels[replacementLabel] = strconv.Itoa(id.Replacement)
	pod.Spec.Hostname = cmp.Or(pod.Spec.Hostname, j.hostname(id.Slot))
	for _, node := range j.AvoidedNodes {
		placement.RuleOut(&pod.Spec, node)
	}
	if j.InKueue() {
		kueue.Join(pod, j.Object.Name, id.Role, j.Workers+1)
	}
	return pod
}

// InKueue reports whether the pods are one of Kueue's groups.
func (j *Job) InKueue() bool { return j.Object.Template.Labels[kueue.QueueLabel] != "" }

// service resolves a slot's hostname to its pod that is ready. A service mesh goes by its port.
func (j *Job) service(slot Slot) *corev1.Service {
	port := corev1.ServicePort{Name: kubeflowv1.PyTorchJobDefaultPortName, Port: kubeflowv1.PyTorchJobDefaultPort, TargetPort: intstr.FromInt32(kubeflowv1.PyTorchJobDefaultPort)}
	service := &corev1.Service{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Service"}, ObjectMeta: j.owned(j.hostname(slot)),
		Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone, Selector: j.selector(slot), Ports: []corev1.ServicePort{port}},
	}
	service.Labels = j.selector(slot)
	return service
}

// PodGroup is only for a job that has a Gang.
func (j *Job) PodGroup() client.Object {
	resources := map[string]any{}
	for name, quantity := range ptr.Deref(j.Gang.MinResources, nil) {
		resources[string(name)] = quantity.String()
	}
	spec := map[string]any{"minMember": int64(ptr.Deref(j.Gang.MinAvailable, 0)), "minResources": resources, "queue": j.Gang.Queue}
	if j.Gang.PriorityClass != "" {
		spec["priorityClassName"] = j.Gang.PriorityClass
	}
	group, meta := &unstructured.Unstructured{Object: map[string]any{"spec": spec}}, j.owned(j.Object.Name)
	group.SetGroupVersionKind(PodGroupKind)
	group.SetNamespace(meta.Namespace)
	group.SetName(meta.Name)
	group.SetOwnerReferences(meta.OwnerReferences)
	return group
}

// owned does not block the PodTemplate's deletion, which would take a right to its finalizers.
func (j *Job) owned(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: j.Object.Namespace, Name: name, OwnerReferences: []metav1.OwnerReference{
		{APIVersion: "v1", Kind: Kind, Name: j.Object.Name, UID: j.Object.UID, Controller: new(true)},
	}}
}
