// Package placement keeps pods away from named nodes. It does no I/O.
package placement

import (
	"cmp"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// RuleOut adds to every term, since a node has to match only one of them.
func RuleOut(pod *corev1.PodSpec, node string) {
	affinity := nodeAffinity(pod)
	required := cmp.Or(affinity.RequiredDuringSchedulingIgnoredDuringExecution, &corev1.NodeSelector{})
	affinity.RequiredDuringSchedulingIgnoredDuringExecution = required
	if len(required.NodeSelectorTerms) == 0 {
		required.NodeSelectorTerms = []corev1.NodeSelectorTerm{{}}
	}
	other := otherThan(node)
	for i := range required.NodeSelectorTerms {
		term := &required.NodeSelectorTerms[i]
		if !slices.ContainsFunc(term.MatchFields, func(field corev1.NodeSelectorRequirement) bool { return reflect.DeepEqual(field, other) }) {
			term.MatchFields = append(term.MatchFields, other)
		}
	}
}

// RuledOut returns the nodes that a pod rules out by name.
func RuledOut(pod *corev1.PodSpec) (nodes []string) {
	required := ptr.Deref(ptr.Deref(pod.Affinity, corev1.Affinity{}).NodeAffinity, corev1.NodeAffinity{}).RequiredDuringSchedulingIgnoredDuringExecution
	if required == nil || len(required.NodeSelectorTerms) == 0 {
		return nil
	}
	for _, field := range required.NodeSelectorTerms[0].MatchFields {
		if field.Operator == corev1.NodeSelectorOpNotIn {
			nodes = append(nodes, field.Values...)
		}
	}
	return nodes
}

// PreferOthers leaves the nodes to a pod that fits nowhere else.
func PreferOthers(pod *corev1.PodSpec, nodes []string) {
	if len(nodes) == 0 {
		return
	}
	others := corev1.PreferredSchedulingTerm{Weight: 100}
	for _, node := range nodes {
		others.Preference.MatchFields = append(others.Preference.MatchFields, otherThan(node))
	}
	affinity := nodeAffinity(pod)
	affinity.PreferredDuringSchedulingIgnoredDuringExecution = append(affinity.PreferredDuringSchedulingIgnoredDuringExecution, others)
}

func otherThan(node string) corev1.NodeSelectorRequirement {
	return corev1.NodeSelectorRequirement{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpNotIn, Values: []string{node}}
}

// nodeAffinity returns a pod's, which it adds if need be.
func nodeAffinity(pod *corev1.PodSpec) *corev1.NodeAffinity {
	pod.Affinity = cmp.Or(pod.Affinity, &corev1.Affinity{})
	pod.Affinity.NodeAffinity = cmp.Or(pod.Affinity.NodeAffinity, &corev1.NodeAffinity{})
	return pod.Affinity.NodeAffinity
}
