package render

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/flytek8s"
	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/plan"
)

// pod renders a single node, with the variables that the operator would have set.
func (r renderer) pod() *corev1.Pod {
	role := *cmp.Or(r.Leader, &r.Workers)
	pod := r.taskPod(role)
	pod.nameErrorFiles()
	pod.suggestEnv("PYTHONUNBUFFERED", "1")
	if r.Torch != nil {
		pod.setEnv(r.elasticEnv())
		pod.suggestEnv(unsharedStoreEnv, "1")
	} else {
		pod.setEnv(masterEnv())
	}
	if r.Runtime != nil {
		r.addSupervisor(pod)
	}
	pod.Template.Annotations[flytek8s.PrimaryContainerKey] = pod.Primary

	spec := pod.Template.Spec
	spec.ActiveDeadlineSeconds = cmp.Or(r.RunPolicy.ActiveDeadlineSeconds, spec.ActiveDeadlineSeconds)
	spec.RestartPolicy = corev1.RestartPolicyNever
	if role.Restart != kubeflowv1.RestartPolicyNever {
		spec.RestartPolicy = corev1.RestartPolicyOnFailure
	}
	return &corev1.Pod{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, ObjectMeta: r.objectMeta(pod), Spec: spec}
}

func (r renderer) elasticEnv() map[string]string {
	env := map[string]string{
		"PET_NNODES":         fmt.Sprintf("%d:%d", r.Terms.MinWorkers, r.Terms.MaxWorkers),
		"PET_NPROC_PER_NODE": cmp.Or(r.processesPerNode(), kubeflowv1.DefaultNprocPerNode),
		"PET_MAX_RESTARTS":   strconv.Itoa(int(r.Torch.MaxRestarts)),
		"PET_RDZV_BACKEND":   r.Torch.Backend,
		"PET_RDZV_ENDPOINT":  "localhost:0",
	}
	if r.Torch.Layout == plan.LayoutFirstWorker {
		env["PET_RDZV_ENDPOINT"] = fmt.Sprintf("%s-worker-0:%d", r.Name, storePort)
	}
	if r.Torch.Layout == plan.LayoutOutside {
		env["PET_RDZV_ENDPOINT"] = fmt.Sprintf("%s:%d", r.Torch.Host, r.Torch.Port)
		env["PET_RDZV_ID"] = r.Name
	}
	var pairs []string
	for _, conf := range r.rendezvousConf() {
		pairs = append(pairs, conf.Key+"="+conf.Value)
	}
	if len(pairs) > 0 {
		env["PET_RDZV_CONF"] = strings.Join(pairs, ",")
	}
	return env
}

func masterEnv() map[string]string {
	port := strconv.Itoa(storePort)
	return map[string]string{
		"MASTER_ADDR": "localhost", "MASTER_PORT": port, "WORLD_SIZE": "1", "RANK": "0",
		"PET_MASTER_ADDR": "localhost", "PET_MASTER_PORT": port, "PET_NNODES": "1", "PET_NODE_RANK": "0",
		"PET_NPROC_PER_NODE": kubeflowv1.DefaultNprocPerNode,
	}
}
