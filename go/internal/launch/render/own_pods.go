package render

import (
	"cmp"

	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/ownpods"
)

// ownPods renders the pods of the PyTorchJob, with what the operator would have added to them.
func (r renderer) ownPods() *corev1.PodTemplate {
	job := r.pytorchJob()
	workers := r.asOperatorWould(job.Spec.PyTorchReplicaSpecs[kubeflowv1.PyTorchJobReplicaTypeWorker])
	workers.suggestEnv("PYTHONUNBUFFERED", "1")
	workers.setEnv(r.elasticEnv())
	spec := ownpods.Spec{
		Workers: r.Size.Workers, MaxRestarts: r.Torch.MaxRestarts, ActiveDeadlineSeconds: r.RunPolicy.ActiveDeadlineSeconds,
		Coordinator: r.asOperatorWould(job.Spec.PyTorchReplicaSpecs[kubeflowv1.PyTorchJobReplicaTypeMaster]).Template,
	}
	if r.Queue != "" {
		spec.Gang = job.Spec.RunPolicy.SchedulingPolicy
	}
	return ownpods.New(job.ObjectMeta, workers.Template, spec)
}

func (r renderer) asOperatorWould(replica *kubeflowv1.ReplicaSpec) *taskPod {
	pod := &taskPod{}
	pod.Template, pod.Primary = replica.Template, r.Terms.Container
	pod.Template.Spec.RestartPolicy = corev1.RestartPolicyOnFailure
	if r.Queue != "" {
		pod.Template.Spec.SchedulerName = cmp.Or(pod.Template.Spec.SchedulerName, "volcano")
		metav1.SetMetaDataAnnotation(&pod.Template.ObjectMeta, "scheduling.k8s.io/group-name", r.Name)
	}
	return pod
}
