package cli_test

import (
	"encoding/json"
	"strings"
	"testing"

	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/outcome"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
)

func endedWith(t *testing.T, record string) string {
	job, _ := runningJob(t, "elastic-2-to-4-gpu")
	status := &job.(*kubeflowv1.PyTorchJob).Status
	status.Conditions = append(status.Conditions, kubeflowv1.JobCondition{Type: outcome.Condition, Status: corev1.ConditionTrue, Message: record})
	return dump(job, nil)
}

func storedVerdict(t *testing.T) string {
	return string(fixtures.Read(t, "testdata", "stored", "verdict-v2.json"))
}

func TestExplainTellsTheStoredStory(t *testing.T) {
	ended := endedWith(t, storedVerdict(t))
	fixtures.Golden(t, "story.txt", []byte(run(t, ended, "explain", "-f", "-").stdout))
	fixtures.Golden(t, "story.html", []byte(run(t, ended, "explain", "-f", "-", "-o", "html").stdout))
}

func TestExplainTellsOfEachPauseAndItsSteps(t *testing.T) {
	ended := endedWith(t, string(fixtures.Read(t, "testdata", "stored", "verdict-v3.json")))
	fixtures.Golden(t, "pauses.txt", []byte(run(t, ended, "explain", "-f", "-").stdout))
	fixtures.Golden(t, "pauses.html", []byte(run(t, ended, "explain", "-f", "-", "-o", "html").stdout))
}

func TestWorkersThatDidTheSameShareALane(t *testing.T) {
	wide := strings.NewReplacer(`"1-2"`, `"1-255"`, `"0,2"`, `"0,2-255"`, `"workers":2,`, `"workers":255,`)
	page := run(t, endedWith(t, wide.Replace(string(fixtures.Read(t, "testdata", "stored", "verdict-v3.json")))), "explain", "-f", "-", "-o", "html").stdout
	require.Contains(t, page, "<b>workers 2–255</b>")
}

func TestTextFromATaskStaysTextOnThePage(t *testing.T) {
	attack := strings.Trim(text(json.Marshal(`"><script>alert(1)</script><img src=x>`)), `"`)
	record := strings.NewReplacer("ValueError", attack, "worker-0", attack+"-0", `"phase"`, `"message":"`+attack+`","phase"`).Replace(storedVerdict(t))
	got := run(t, endedWith(t, record), "explain", "-f", "-", "-o", "html")
	require.Zero(t, got.code, got.stderr)
	require.Greater(t, strings.Count(got.stdout, "&lt;script&gt;"), 3)
	require.NotRegexp(t, `<script|<img|https?://|ZgotmplZ`, got.stdout)
}

func TestAStoryWithImpossibleTimesStillPrints(t *testing.T) {
	for _, story := range []string{`{}`, `{"generations":[{}]}`, `{"until":"9999-01-01T00:00:00Z","generations":[{"slots":"0-99999999999"},{"pause":-5}]}`} {
		got := run(t, endedWith(t, `{"phase":"PhaseSuccess","story":`+story+`}`), "explain", "-f", "-", "-o", "html")
		require.Zero(t, got.code, got.stderr)
		require.Contains(t, got.stdout, "In all")
	}
}
