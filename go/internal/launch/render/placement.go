package render

import (
	"maps"
	"reflect"
	"regexp"
	"slices"

	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/utils"
	corev1 "k8s.io/api/core/v1"
)

// place lets a small pod beside the workers run on any node that suits it, and the workers' nodes always do. A pool,
// which is the administrator's selector for such pods, leaves only the constraints on where the image can run.
func (r renderer) place(pod, worker *corev1.PodSpec, pool map[string]string) {
	binds := r.bindsEveryPod
	switch {
	case slices.ContainsFunc(pod.Volumes, func(v corev1.Volume) bool { return v.HostPath != nil }):
		// Other nodes may lack the folder, and no node need be both a worker's and in the pool.
		binds, pool = func(corev1.NodeSelectorRequirement) bool { return true }, nil
	case len(pool) > 0:
		binds = namesPlatform
	}
	selector := maps.Clone(worker.NodeSelector)
	maps.DeleteFunc(selector, func(key, value string) bool {
		return !binds(corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{value}})
	})
	nodes := &corev1.NodeAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution:  loosen(requiredTerms(worker.Affinity), binds),
		PreferredDuringSchedulingIgnoredDuringExecution: r.stableNodePreferences(),
	}
	pod.NodeSelector = utils.UnionMaps(r.Cluster.DefaultNodeSelector, selector, pool)
	if reflect.ValueOf(*nodes).IsZero() {
		nodes = nil
	}
	if pod.Affinity == nil && nodes != nil {
		pod.Affinity = &corev1.Affinity{}
	}
	if pod.Affinity != nil {
		pod.Affinity.NodeAffinity = nodes
	}
}

func (r renderer) bindsEveryPod(rule corev1.NodeSelectorRequirement) bool {
	return namesPlatform(rule) || namesLocation(rule) || excludesSpot(rule) || r.setByCluster(rule)
}

func namesPlatform(rule corev1.NodeSelectorRequirement) bool {
	return slices.Contains([]string{corev1.LabelArchStable, corev1.LabelOSStable, "beta.kubernetes.io/arch", "beta.kubernetes.io/os"}, rule.Key)
}

func namesLocation(rule corev1.NodeSelectorRequirement) bool {
	return rule.Key == corev1.LabelTopologyZone || rule.Key == corev1.LabelTopologyRegion
}

// spotLabels are the labels that clouds put on spot nodes.
var spotLabels = map[string]string{
	"karpenter.sh/capacity-type":            "spot",
	"eks.amazonaws.com/capacityType":        "SPOT",
	"cloud.google.com/gke-spot":             "true",
	"cloud.google.com/gke-preemptible":      "true",
	"cloud.google.com/gke-provisioning":     "spot",
	"kubernetes.azure.com/scalesetpriority": "spot",
}

func excludesSpot(rule corev1.NodeSelectorRequirement) bool {
	spot, known := spotLabels[rule.Key]
	switch rule.Operator {
	case corev1.NodeSelectorOpIn:
		return known && !slices.Contains(rule.Values, spot)
	case corev1.NodeSelectorOpNotIn:
		return known && slices.Contains(rule.Values, spot)
	default:
		return known && rule.Operator == corev1.NodeSelectorOpDoesNotExist
	}
}

// setByCluster is true for Flyte's default affinity, and for its rule for tasks that are not interruptible.
func (r renderer) setByCluster(rule corev1.NodeSelectorRequirement) bool {
	var rules []corev1.NodeSelectorRequirement
	if stable := r.Cluster.NonInterruptibleNodeSelectorRequirement; stable != nil {
		rules = append(rules, *stable)
	}
	for _, term := range requiredTerms(r.Cluster.DefaultAffinity) {
		rules = append(rules, term.MatchExpressions...)
	}
	return slices.ContainsFunc(rules, func(own corev1.NodeSelectorRequirement) bool {
		return own.Key == rule.Key && own.Operator == rule.Operator && slices.Equal(own.Values, rule.Values)
	})
}

func requiredTerms(affinity *corev1.Affinity) []corev1.NodeSelectorTerm {
	if affinity == nil || affinity.NodeAffinity == nil || affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return nil
	}
	return affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
}

// loosen keeps the rules that bind. Terms are alternatives, so one that is left without rules allows every node.
func loosen(terms []corev1.NodeSelectorTerm, binds func(corev1.NodeSelectorRequirement) bool) *corev1.NodeSelector {
	if len(terms) == 0 {
		return nil
	}
	loose := func(rule corev1.NodeSelectorRequirement) bool { return !binds(rule) }
	selector := (&corev1.NodeSelector{NodeSelectorTerms: terms}).DeepCopy()
	for i := range selector.NodeSelectorTerms {
		term := &selector.NodeSelectorTerms[i]
		term.MatchExpressions, term.MatchFields = slices.DeleteFunc(term.MatchExpressions, loose), slices.DeleteFunc(term.MatchFields, loose)
		if len(term.MatchExpressions)+len(term.MatchFields) == 0 {
			return nil
		}
	}
	return selector
}

// stableNodePreferences are for nodes that will not be taken away, by every means that Flyte has of naming them.
func (r renderer) stableNodePreferences() (preferences []corev1.PreferredSchedulingTerm) {
	prefer := func(rule corev1.NodeSelectorRequirement) {
		term := corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{rule}}
		preferences = append(preferences, corev1.PreferredSchedulingTerm{Weight: 100, Preference: term})
	}
	if stable := r.Cluster.NonInterruptibleNodeSelectorRequirement; stable != nil {
		prefer(*stable)
	}
	if spot := r.Cluster.InterruptibleNodeSelectorRequirement; spot != nil && opposites[spot.Operator] != "" {
		prefer(corev1.NodeSelectorRequirement{Key: spot.Key, Operator: opposites[spot.Operator], Values: spot.Values})
	}
	for _, key := range slices.Sorted(maps.Keys(r.Cluster.InterruptibleNodeSelector)) {
		prefer(corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpNotIn, Values: []string{r.Cluster.InterruptibleNodeSelector[key]}})
	}
	return preferences
}

var opposites = map[corev1.NodeSelectorOperator]corev1.NodeSelectorOperator{
	corev1.NodeSelectorOpIn:           corev1.NodeSelectorOpNotIn,
	corev1.NodeSelectorOpNotIn:        corev1.NodeSelectorOpIn,
	corev1.NodeSelectorOpExists:       corev1.NodeSelectorOpDoesNotExist,
	corev1.NodeSelectorOpDoesNotExist: corev1.NodeSelectorOpExists,
}

// withGPUToleration lets a pod run wherever a worker can, since a cluster may have no other nodes. Clusters often
// add the GPU toleration on admission, and only to pods that ask for a GPU.
func (r renderer) withGPUToleration(workers []corev1.Toleration) []corev1.Toleration {
	gpu := corev1.Toleration{Key: string(r.Cluster.GpuResourceName), Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule}
	if slices.Contains(workers, gpu) {
		return workers
	}
	return append(workers, gpu)
}

var gpuRuntime = regexp.MustCompile(`nvidia|gpu|rocm|habana|ascend|neuron`)

// runtimeWithoutGPU keeps a sandbox such as gVisor, and drops a runtime that only GPU nodes have.
func runtimeWithoutGPU(class *string) *string {
	if class == nil || gpuRuntime.MatchString(*class) {
		return nil
	}
	return class
}
