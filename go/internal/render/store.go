package render

import (
	_ "embed"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/utils"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/utils/secrets"
	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/flyte-elastic/flyte-elastic/go/internal/plan"
)

const (
	storePort = kubeflowv1.PyTorchJobDefaultPort
	// secretAnnotationPrefix starts the annotations from which Flyte's webhook injects a task's secrets.
	secretAnnotationPrefix = "flyte.secrets/" //nolint:gosec // a key prefix, not a credential
)

//go:embed store.py
var storeScript string

// store renders the Master replica that holds the rendezvous. It is built from an allow-list, so that the task's
// GPUs, volumes, sidecars and secrets stay with the workers.
func (r renderer) store(workers *taskPod) *kubeflowv1.ReplicaSpec {
	worker := workers.Template.DeepCopy()
	delete(worker.Labels, secrets.PodLabel)
	maps.DeleteFunc(worker.Annotations, func(key, _ string) bool { return strings.HasPrefix(key, secretAnnotationPrefix) })
	return &kubeflowv1.ReplicaSpec{
		Replicas:      new(int32(1)),
		RestartPolicy: kubeflowv1.RestartPolicyNever,
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: worker.Labels, Annotations: worker.Annotations},
			Spec: corev1.PodSpec{
				Containers:                   []corev1.Container{r.storeContainer(workers.Container())},
				ImagePullSecrets:             worker.Spec.ImagePullSecrets,
				ServiceAccountName:           worker.Spec.ServiceAccountName,
				AutomountServiceAccountToken: new(false),
				SecurityContext:              worker.Spec.SecurityContext,
				SchedulerName:                worker.Spec.SchedulerName,
				PriorityClassName:            worker.Spec.PriorityClassName,
				NodeSelector:                 r.storeSelector(worker.Spec.NodeSelector),
				Tolerations:                  r.storeTolerations(worker.Spec.Tolerations),
				Affinity:                     r.storeAffinity(),
			},
		},
	}
}

func (r renderer) storeContainer(task *corev1.Container) corev1.Container {
	if r.Torch.StoreImage != "" {
		task = &corev1.Container{Image: r.Torch.StoreImage, SecurityContext: task.SecurityContext}
	}
	if r.Torch.Layout != plan.LayoutDedicated {
		placeholder := pythonContainer(r.Terms.Container, task, storeScript, "0")
		placeholder.Resources = r.storeResources()
		return placeholder
	}
	container := pythonContainer(r.Terms.Container, task, storeScript, strconv.Itoa(storePort))
	container.Resources = r.storeResources()
	// Readiness publishes the name that workers wait for. It must not flap, or a replacement would not find the store.
	container.ReadinessProbe = &corev1.Probe{
		ProbeHandler:  corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(storePort)}},
		PeriodSeconds: 1, FailureThreshold: 60,
	}
	return container
}

func (r renderer) storeResources() corev1.ResourceRequirements {
	requests := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("512Mi")}
	limits := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1"), corev1.ResourceMemory: resource.MustParse("2Gi")}
	configured := r.StorePod.Resources.DeepCopy()
	maps.Copy(requests, configured.Requests)
	maps.Copy(limits, configured.Limits)
	// Where a request ends up above its limit, the built-in one of the two gives way.
	for name, limit := range limits {
		if request := requests[name]; request.Cmp(limit) <= 0 {
			continue
		}
		if _, chosen := configured.Limits[name]; chosen {
			requests[name] = limit
		} else {
			limits[name] = requests[name]
		}
	}
	return corev1.ResourceRequirements{Requests: requests, Limits: limits}
}

// storeSelector keeps only what the workers' selector says about where their image can run.
func (r renderer) storeSelector(workers map[string]string) map[string]string {
	maps.DeleteFunc(workers, func(key, _ string) bool { return key != corev1.LabelArchStable && key != corev1.LabelOSStable })
	return utils.UnionMaps(r.Cluster.DefaultNodeSelector, workers, r.StorePod.NodeSelector)
}

// storeTolerations let the store run wherever a worker can, since a cluster may have no other nodes. Clusters often
// add the GPU toleration on admission, and only to pods that ask for a GPU.
func (r renderer) storeTolerations(workers []corev1.Toleration) []corev1.Toleration {
	gpu := corev1.Toleration{Key: string(r.Cluster.GpuResourceName), Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule}
	if !slices.Contains(workers, gpu) {
		workers = append(workers, gpu)
	}
	return append(workers, r.StorePod.Tolerations...)
}

// storeAffinity prefers nodes that will not be taken away, by every means that Flyte has of naming them.
func (r renderer) storeAffinity() *corev1.Affinity {
	var wishes []corev1.NodeSelectorRequirement
	if stable := r.Cluster.NonInterruptibleNodeSelectorRequirement; stable != nil {
		wishes = append(wishes, *stable)
	}
	if spot := r.Cluster.InterruptibleNodeSelectorRequirement; spot != nil && opposites[spot.Operator] != "" {
		wishes = append(wishes, corev1.NodeSelectorRequirement{Key: spot.Key, Operator: opposites[spot.Operator], Values: spot.Values})
	}
	for _, key := range slices.Sorted(maps.Keys(r.Cluster.InterruptibleNodeSelector)) {
		values := []string{r.Cluster.InterruptibleNodeSelector[key]}
		wishes = append(wishes, corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpNotIn, Values: values})
	}
	if len(wishes) == 0 {
		return nil
	}
	affinity := &corev1.NodeAffinity{}
	for _, wish := range wishes {
		affinity.PreferredDuringSchedulingIgnoredDuringExecution = append(affinity.PreferredDuringSchedulingIgnoredDuringExecution,
			corev1.PreferredSchedulingTerm{Weight: 100, Preference: corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{wish}}})
	}
	return &corev1.Affinity{NodeAffinity: affinity}
}

var opposites = map[corev1.NodeSelectorOperator]corev1.NodeSelectorOperator{
	corev1.NodeSelectorOpIn:           corev1.NodeSelectorOpNotIn,
	corev1.NodeSelectorOpNotIn:        corev1.NodeSelectorOpIn,
	corev1.NodeSelectorOpExists:       corev1.NodeSelectorOpDoesNotExist,
	corev1.NodeSelectorOpDoesNotExist: corev1.NodeSelectorOpExists,
}
