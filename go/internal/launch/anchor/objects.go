package anchor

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
func (a *Anchor) Objects(id PodID) []client.Object {
	if id.Replacement > 0 {
		return []client.Object{a.Pod(id)}
	}
	if id.Slot == CoordinatorSlot && a.Gang != nil {
		return []client.Object{a.PodGroup(), a.service(id.Slot), a.Pod(id)}
	}
	return []client.Object{a.service(id.Slot), a.Pod(id)}
}

// Pod returns one of the job's.
func (a *Anchor) Pod(id PodID) *corev1.Pod {
	template := &a.Object.Template
	if id.Slot == CoordinatorSlot {
		template = &a.Coordinator
	}
	pod := &corev1.Pod{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, ObjectMeta: a.owned(a.podName(id)), Spec: *template.Spec.DeepCopy()}
	pod.Labels, pod.Annotations = labels.Merge(template.Labels, a.selector(id.Slot)), maps.Clone(template.Annotations)
	pod.Labels[replacementLabel] = strconv.Itoa(id.Replacement)
	pod.Spec.Hostname = cmp.Or(pod.Spec.Hostname, a.hostname(id.Slot))
	for _, node := range a.AvoidedNodes {
		placement.RuleOut(&pod.Spec, node)
	}
	if a.InKueue() {
		kueue.Join(pod, a.Object.Name, id.Role, a.Workers+1)
	}
	return pod
}

// InKueue reports whether the pods are one of Kueue's groups.
func (a *Anchor) InKueue() bool { return a.Object.Template.Labels[kueue.QueueLabel] != "" }

// service resolves a slot's hostname to its pod that is ready. A service mesh goes by its port.
func (a *Anchor) service(slot Slot) *corev1.Service {
	port := corev1.ServicePort{Name: kubeflowv1.PyTorchJobDefaultPortName, Port: kubeflowv1.PyTorchJobDefaultPort, TargetPort: intstr.FromInt32(kubeflowv1.PyTorchJobDefaultPort)}
	service := &corev1.Service{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Service"}, ObjectMeta: a.owned(a.hostname(slot)),
		Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone, Selector: a.selector(slot), Ports: []corev1.ServicePort{port}},
	}
	service.Labels = a.selector(slot)
	return service
}

// PodGroup is only for a job that has a Gang.
func (a *Anchor) PodGroup() client.Object {
	resources := map[string]any{}
	for name, quantity := range ptr.Deref(a.Gang.MinResources, nil) {
		resources[string(name)] = quantity.String()
	}
	spec := map[string]any{"minMember": int64(ptr.Deref(a.Gang.MinAvailable, 0)), "minResources": resources, "queue": a.Gang.Queue}
	if a.Gang.PriorityClass != "" {
		spec["priorityClassName"] = a.Gang.PriorityClass
	}
	group, meta := &unstructured.Unstructured{Object: map[string]any{"spec": spec}}, a.owned(a.Object.Name)
	group.SetGroupVersionKind(PodGroupKind)
	group.SetNamespace(meta.Namespace)
	group.SetName(meta.Name)
	group.SetOwnerReferences(meta.OwnerReferences)
	return group
}

// owned does not block the anchor's deletion, which would take a right to its finalizers.
func (a *Anchor) owned(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: a.Object.Namespace, Name: name, OwnerReferences: []metav1.OwnerReference{
		{APIVersion: "v1", Kind: Kind, Name: a.Object.Name, UID: a.Object.UID, Controller: new(true)},
	}}
}
