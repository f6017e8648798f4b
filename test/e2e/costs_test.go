//go:build e2e

package e2e

import (
	"encoding/json"
	"html"
	"io"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/flyteorg/flyte/flytestdlib/storage"
	prometheus "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/test/internal/training"
)

// tellsWhatFaultsCost holds every place to the task's own record of its steps. A save and a load each take 5 s.
func tellsWhatFaultsCost(t *testing.T, on platform) {
	task := training.Saving("loop", 2, 2, 200)
	task.Options, task.Env = spares("1"), map[string]string{"E2E_STORE_SECONDS": "5"}
	s := on.prepare(t, nil)
	server, stop, err := s.Propeller.StartPrometheus(t.Context())
	require.NoError(t, err)
	defer stop()
	began := time.Now()
	s.submit(task).awaitReason("and 1 spare")
	evicted := s.awaitStep(5).Pod
	saved := s.outlivesRankZero(s.evict, "was told to stop. The ranks saved first")
	s.awaitStep(saved.Step + 15)
	survivor := s.outlivesRankZero(s.kill, "was lost").Pod
	s.awaitStep(s.LastStep().Step + 100)
	printed := s.logs(survivor)
	s.release().succeeds(0)

	var pauses []float64
	restarts := training.Restarts(s.Steps(), began)
	for _, restart := range restarts {
		pauses = append(pauses, restart.After.Time-restart.Before.Time)
	}
	t.Logf("the task's own log has pauses of %.1f s", pauses)
	require.Len(t, pauses, 2)
	require.Greater(t, pauses[0], 10.0)
	page := s.page()
	for place, text := range map[string]string{"timeline": s.timeline(), "explain": s.explain(), "page": page} {
		require.InEpsilonSlice(t, pauses, figures(`after a pause of (\S+) s`, text), 0.1, place)
		require.InEpsilonSlice(t, []float64{pauses[0] + pauses[1]}, figures(`training, (\S+) s paused`, text), 0.1, place)
		require.InEpsilon(t, 5, figures(`([\d.]+) s saving`, text)[0], 0.2, place)
		require.Contains(t, text, "went on with step "+strconv.Itoa(restarts[1].After.Step)+" from its own checkpoint", place)
	}
	inLog := figures(`after a pause of (\S+) s`, printed)
	require.InEpsilon(t, pauses[1], inLog[len(inLog)-1], 0.1)
	require.Regexp(t, `(?s)<title>train</title>.*Lost pods.*`+evicted, page)

	redone := float64(restarts[1].Before.Step+1-restarts[1].After.Step) * (restarts[1].Before.Time - saved.Time) / float64(restarts[1].Before.Step-saved.Step)
	s.checkDashboard(server, began, pauses[0]+pauses[1], redone)
}

func figures(pattern, text string) (found []float64) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		figure, _ := strconv.ParseFloat(match[1], 64)
		found = append(found, figure)
	}
	return found
}

func (s *scenario) timeline() (text string) {
	for _, event := range s.Events() {
		text += training.Describe(event) + "\n"
	}
	return text
}

// page follows the last event's link with no credentials, as a browser would, and finds the same in the bucket.
func (s *scenario) page() string {
	s.t.Helper()
	links := s.Events()[len(s.Events())-1].GetLogs()
	require.Equal(s.t, "Story of the run", links[len(links)-1].GetName())
	request, err := http.NewRequestWithContext(s.t.Context(), http.MethodGet, links[len(links)-1].GetUri(), nil)
	require.NoError(s.t, err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(s.t, err)
	defer response.Body.Close() //nolint:errcheck // it has been read
	page, err := io.ReadAll(response.Body)
	require.NoError(s.t, err)
	require.Contains(s.t, response.Header.Get("Content-Type"), "text/html")
	stored, err := local.Blobs.Head(s.t.Context(), storage.DataReference("s3:/"+request.URL.Path))
	require.NoError(s.t, err)
	require.EqualValues(s.t, stored.Size(), len(page))
	return html.UnescapeString(string(page))
}

// askPanels returns what each panel shows for a range of time, by its title and the labels of its series.
func (s *scenario) askPanels(server prometheus.API, since time.Time) map[string]float64 {
	s.t.Helper()
	var dashboard struct {
		Panels []struct {
			Title   string
			Targets []struct{ Expr, LegendFormat string }
		}
	}
	content, err := os.ReadFile(local.Checkout("config", "dashboard.json"))
	require.NoError(s.t, err)
	require.NoError(s.t, json.Unmarshal(content, &dashboard))
	whole, shown := model.Duration(time.Since(since).Round(time.Second)).String(), map[string]float64{}
	variables := strings.NewReplacer("${prefix}", "flyte:propeller:all:node:elastic", "$project", "p", "$domain", ".*", "$__range", whole, "$__rate_interval", whole)
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			answer, _, err := server.Query(s.t.Context(), variables.Replace(target.Expr), time.Now())
			require.NoError(s.t, err, panel.Title)
			for _, series := range answer.(model.Vector) {
				shown[strings.TrimSpace(panel.Title+" "+legendOf(target.LegendFormat, series.Metric))] = float64(series.Value)
			}
		}
	}
	return shown
}

func legendOf(format string, labels model.Metric) string {
	for name, value := range labels {
		format = strings.ReplaceAll(format, "{{"+string(name)+"}}", string(value))
	}
	return format
}

func (s *scenario) checkDashboard(server prometheus.API, began time.Time, paused, redone float64) {
	s.t.Helper()
	time.Sleep(3 * time.Second) // for the next scrapes, of which nothing tells
	shown, whole := s.askPanels(server, began), time.Since(began).Seconds()
	s.t.Log(shown)
	starting := s.Steps()[0].At().Sub(s.Events()[0].Received).Seconds()
	kept := s.LastStep().Time - s.Steps()[0].Time - paused - redone
	want := map[string]float64{
		"Restarts": 2, "Nodes avoided": 0, "Restarts by cause notified": 1, "Restarts by cause vanished": 1, "Resumed from checkpoint": 2,
		"Time in kept steps": kept / (starting + kept + redone + paused), "Time lost, by project p/d": paused + redone,
	}
	for spent, seconds := range map[string]float64{"starting": starting, "kept": kept, "redone": redone, "paused": paused} {
		want["Where the time went "+spent] = seconds
	}
	for spent, seconds := range map[string]float64{"starting": starting, "training": kept + redone, "paused": paused} {
		want["Jobs, by what they do "+spent] = seconds / whole
	}
	events := s.Events()
	for i, event := range events[:len(events)-1] {
		if strings.Contains(training.Describe(event), "and 1 spare") {
			want["Idle spares"] += events[i+1].Received.Sub(event.Received).Seconds()
		}
	}
	require.Len(s.t, shown, len(want))
	for name, figure := range want {
		require.Contains(s.t, shown, name)
		require.InDelta(s.t, figure, shown[name], figure/10, name)
	}
}
