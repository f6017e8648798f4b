package cli_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
)

func TestExplainSaysWhatKeepsAPodFromBeingCreated(t *testing.T) {
	const (
		raise   = "Next: Raise the quota team-a, free some of it, or ask for less. It must hold the job's 3 pods, the coordinator among them: "
		command = "kubectl describe resourcequota team-a -n flyte\n"
	)
	for answer, want := range map[string]string{
		"exceeded quota: team-a, requested: limits.memory=1000Mi, used: limits.memory=1128Mi, limited: limits.memory=2000Mi": raise + command,
		"status unknown for quota: team-a, resources: limits.cpu":                                                            raise + command,
		"": "Next: Wait, or see whether a quota or a queue holds pods back: kubectl describe pytorchjob execution-n0-0 -n flyte\n",
	} {
		job := fixtures.ObjectUnder(t, fixtures.WithRuntime, fixtures.Template(t, "elastic-2-defaults"))
		items := []any{job}
		for _, name := range []string{"master-0", "worker-0"} {
			pod := fixtures.NewPod(job, name, 1).Running(20)
			pod.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}
			items = append(items, pod.Pod)
		}
		if answer != "" {
			items = append(items, corev1.Event{
				TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Event"}, InvolvedObject: corev1.ObjectReference{UID: job.GetUID()},
				LastTimestamp: fixtures.At(30), Message: `Error creating: pods "x" is forbidden: ` + answer,
			})
		}
		got := run(t, text(json.Marshal(map[string]any{"kind": "List", "items": items})), "explain", "-f", "-")
		require.Contains(t, got.stdout, want, got.stderr)
	}
}
