// Package render turns a Plan into the Pod, PyTorchJob, MPIJob or PodTemplate that runs it. It does no I/O.
package render

import (
	"cmp"
	"maps"
	"slices"

	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/flytek8s"
	k8sconfig "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/flytek8s/config"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/k8s"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/utils"
	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-elastic/flyte-elastic/config"
	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/plan"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/terms"
)

// Setting is what the object takes from the execution and the cluster.
type Setting struct {
	Namespace, Name string
	// Labels and Annotations are the task's and the execution's. They win over the pod template's.
	Labels, Annotations map[string]string
	Cluster             *k8sconfig.K8sPluginConfig
	StorePod            config.RendezvousPod
	// PublicToken is what the runtime's pods ask of each other. If it is empty, they take that from their Secret.
	PublicToken string
	// Places are those of the task's attempts for their snapshots, the present one's first.
	Places []string
}

// Object returns the object that runs the plan. It leaves the plan as it is.
func Object(p *plan.Plan, setting Setting) client.Object {
	r := renderer{Plan: p, Setting: setting}
	switch p.Shape {
	case plan.ShapePyTorchJob:
		return r.pytorchJob()
	case plan.ShapeMPIJob:
		return r.mpiJob()
	case plan.ShapeOwnPods:
		return r.ownPods()
	default:
		return r.pod()
	}
}

type renderer struct {
	*plan.Plan
	Setting
}

// taskPod is a copy of a base pod that is being made ready.
type taskPod struct {
	plan.BasePod
}

func (r renderer) taskPod(role plan.Role) *taskPod {
	pod := &taskPod{plan.BasePod{Template: *role.Pod.Template.DeepCopy(), Primary: role.Pod.Primary}}
	pod.Container().Name, pod.Primary = r.Terms.Container, r.Terms.Container
	meta := &pod.Template.ObjectMeta
	meta.Labels = utils.UnionMaps(r.Cluster.DefaultLabels, meta.Labels, r.Labels)
	meta.Annotations = utils.UnionMaps(r.Cluster.DefaultAnnotations, meta.Annotations, r.Annotations)

	container := pod.Container()
	container.TerminationMessagePolicy = cmp.Or(container.TerminationMessagePolicy, corev1.TerminationMessageFallbackToLogsOnError)
	pod.suggestEnv(flytek8s.FlyteInternalDistErrorStrategyEnvVarKey, k8s.EarliestErrorAggregationStrategy.String())
	return pod
}

// nameErrorFiles makes flytekit sign its error files with the pod's name.
func (p *taskPod) nameErrorFiles() {
	p.Container().Env = append(p.Container().Env, podNameEnv(flytek8s.FlyteInternalWorkerNameEnvVarKey))
}

func podNameEnv(name string) corev1.EnvVar { return podFieldEnv(name, "metadata.name") }

func podFieldEnv(name, field string) corev1.EnvVar {
	return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: field}}}
}

// suggestEnv sets a variable unless the task has.
func (p *taskPod) suggestEnv(name, value string) {
	container := p.Container()
	if !slices.ContainsFunc(container.Env, func(v corev1.EnvVar) bool { return v.Name == name }) {
		container.Env = append(container.Env, corev1.EnvVar{Name: name, Value: value})
	}
}

// setEnv puts variables first, so that the task's own can refer to them, and lets them win, as the operator's do.
func (p *taskPod) setEnv(values map[string]string) {
	var env []corev1.EnvVar
	for _, name := range slices.Sorted(maps.Keys(values)) {
		env = append(env, corev1.EnvVar{Name: name, Value: values[name]})
	}
	container := p.Container()
	container.Env = slices.Concat(env, slices.DeleteFunc(container.Env, func(v corev1.EnvVar) bool { return values[v.Name] != "" }))
}

func (p *taskPod) replicas(count int32, restart kubeflowv1.RestartPolicy) *kubeflowv1.ReplicaSpec {
	return &kubeflowv1.ReplicaSpec{Replicas: &count, Template: p.Template, RestartPolicy: restart}
}

// objectMeta gives the object its pods' labels and annotations, since queues and cost reports read them there.
func (r renderer) objectMeta(pod *taskPod) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace:   r.Namespace,
		Name:        r.Name,
		Labels:      maps.Clone(pod.Template.Labels),
		Annotations: utils.UnionMaps(pod.Template.Annotations, map[string]string{terms.Annotation: r.Terms.Encode()}),
	}
}

func (r renderer) jobType() metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: kubeflowv1.SchemeGroupVersion.String(), Kind: string(r.Shape)}
}
