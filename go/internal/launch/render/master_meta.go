package render

import (
	"maps"
	"slices"
	"strings"

	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/utils"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/utils/secrets"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Labels and annotations that start with one of these ask for something that only a worker has or needs. All others
// reach the Master, since policies, queues and cost reports go by them.
var (
	extraNetworkKeys = []string{"k8s.v1.cni.cncf.io/", "networking.gke.io/interfaces", "networking.gke.io/default-interface"}
	deviceKeys       = []string{"devices.gke.io/", "cdi.k8s.io/", "gpu-fraction", "gpu-memory", "nvidia.com/", "hami.io/", "volcano.sh/vgpu"}
	credentialKeys   = []string{
		secrets.PodLabel, "flyte.secrets/", "vault.hashicorp.com/", "vault.security.banzaicloud.io/", "secrets-webhook.security.bank-vaults.io/",
		"operator.1password.io/", "org.infisical.com/", "akeyless/", "conjur.org/", "iam.amazonaws.com/role", "azure.workload.identity/",
	}
	agentKeys = []string{
		"dapr.io/", "sidecar.opentelemetry.io/", "instrumentation.opentelemetry.io/", "sidecar.jaegertracing.io/", "admission.datadoghq.com/",
		"ad.datadoghq.com/", "telegraf.influxdata.com/", "prometheus.io/", "kubectl.kubernetes.io/default-",
	}
	// groupKeys count the workers, so they are wrong for a pod beside them.
	groupKeys = []string{"kueue.x-k8s.io/podset-slice-", "kueue.x-k8s.io/pod-group-"}
	// volumeKeys inject the sidecar that serves a volume.
	volumeKeys = []string{"gke-gcsfuse/"}

	workerOnlyKeys = slices.Concat(extraNetworkKeys, deviceKeys, credentialKeys, agentKeys, groupKeys)
)

// leaveAlone asks autoscalers not to move the Master. The store's loss ends the attempt, and without a coordinator
// the workers can neither regroup nor finish.
var leaveAlone = map[string]string{
	"karpenter.sh/do-not-disrupt":                    "true",
	"cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
}

func (r renderer) masterMeta(worker *corev1.PodTemplateSpec, master *corev1.PodSpec) metav1.ObjectMeta {
	staysWithWorkers := func(key, value string) bool {
		asksForSomething := hasPrefix(key, workerOnlyKeys) || hasPrefix(key, volumeKeys) && len(master.Volumes) == 0
		return asksForSomething && !optsOut(value) || r.namesAnotherContainer(key)
	}
	meta := metav1.ObjectMeta{Labels: maps.Clone(worker.Labels), Annotations: utils.UnionMaps(leaveAlone, worker.Annotations)}
	maps.DeleteFunc(meta.Labels, staysWithWorkers)
	maps.DeleteFunc(meta.Annotations, staysWithWorkers)
	r.dropRepellingLabels(meta.Labels, worker.Spec.Affinity)
	return meta
}

func hasPrefix(key string, prefixes []string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
}

// optsOut is true for a value that turns off what the namespace may have turned on.
func optsOut(value string) bool {
	return slices.Contains([]string{"false", "disabled", "skip"}, strings.ToLower(value))
}

// namesAnotherContainer is true for a sidecar's AppArmor profile, for which the API server would refuse the Master.
func (r renderer) namesAnotherContainer(key string) bool {
	container, isProfile := strings.CutPrefix(key, corev1.DeprecatedAppArmorBetaContainerAnnotationKeyPrefix)
	return isProfile && container != r.Terms.Container
}

// joinsMesh is true for workers that ask for a mesh's proxy. The Master needs one too, or they might not reach it.
func joinsMesh(worker metav1.ObjectMeta) bool {
	all := utils.UnionMaps(worker.Labels, worker.Annotations)
	keys := []string{"sidecar.istio.io/inject", "linkerd.io/inject", "consul.hashicorp.com/connect-inject", "kuma.io/sidecar-injection"}
	return slices.ContainsFunc(keys, func(key string) bool { return all[key] != "" && !optsOut(all[key]) })
}

// dropRepellingLabels removes the pod template's labels by which workers keep off each other's nodes. With them the
// Master would take a node from the workers.
func (r renderer) dropRepellingLabels(master map[string]string, workers *corev1.Affinity) {
	if workers == nil || workers.PodAntiAffinity == nil {
		return
	}
	for _, term := range workers.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
		selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
		if err != nil || !selector.Matches(labels.Set(master)) {
			continue
		}
		requirements, _ := selector.Requirements()
		for _, requirement := range requirements {
			if _, ofTaskOrExecution := r.Labels[requirement.Key()]; !ofTaskOrExecution {
				delete(master, requirement.Key())
			}
		}
	}
}
