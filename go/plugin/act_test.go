package plugin

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
)

func TestANodeThatRejectsPodsIsRuledOut(t *testing.T) {
	pools := []corev1.NodeSelectorTerm{
		{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: "a", Operator: corev1.NodeSelectorOpExists}}},
		{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: "b", Operator: corev1.NodeSelectorOpExists}}},
	}
	a := launch(t, elastic).training()
	job := a.object(firstAttempt)
	workerPod(job).Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: pools}}}
	a.put(job)
	a.evict("worker-3")
	events := len(a.settle().events)
	for second := 20; second < 23; second++ {
		pod := fixtures.NewPod(job, "worker-3", second)
		pod.Spec.NodeName, pod.Status.Phase, pod.Status.Reason = "broken", corev1.PodFailed, "UnexpectedAdmissionError"
		a.put(pod.Pod)
		a.at(second)
		a.settle()
	}
	require.LessOrEqual(t, len(a.events)-events, 3, "%q", a.timeline())

	terms := workerPod(a.object(firstAttempt)).Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
	require.Len(t, terms, 2)
	for i, term := range terms {
		require.Equal(t, pools[i].MatchExpressions, term.MatchExpressions)
		require.Equal(t, []corev1.NodeSelectorRequirement{{Key: "metadata.name", Operator: corev1.NodeSelectorOpNotIn, Values: []string{"broken"}}}, term.MatchFields)
	}
	a.finish().succeeds()
}

func TestARetryPrefersOtherNodesAfterANodesFault(t *testing.T) {
	for _, name := range []string{elastic, "elastic-1-str"} {
		a := launch(t, name).training()
		a.raise(fixtures.PodNames(a.object(firstAttempt))[len(a.pods)-1], fixtures.BadMemory)
		require.Equal(t, "NodeFault", a.settle().failure().GetCode())
		elsewhere := corev1.PreferredSchedulingTerm{Weight: 100, Preference: corev1.NodeSelectorTerm{MatchFields: []corev1.NodeSelectorRequirement{{Key: "metadata.name", Operator: corev1.NodeSelectorOpNotIn, Values: []string{"node-a"}}}}}
		retry := podSpecs(a.object("execution-n0-1"))
		require.NotEmpty(t, retry)
		for _, pod := range retry {
			require.Contains(t, pod.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution, elsewhere)
		}
	}
}
