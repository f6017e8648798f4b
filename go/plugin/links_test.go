package plugin

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/flyteorg/flyte/flyteplugins/go/tasks/logs"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/tasklog"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"

	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
)

// links returns the addresses that FlyteAdmin has for the first attempt, by name.
func (p *propeller) links() map[string]string {
	links := map[string]string{}
	for _, link := range p.admin.AttemptOf(p.events[0]).Links {
		if link.GetName() != pageLink {
			links[strings.TrimPrefix(link.GetName(), "Kubernetes Logs ")] = link.GetUri()
		}
	}
	return links
}

func TestALostPodAndItsReplacementEachHaveALink(t *testing.T) {
	for _, restart := range []bool{false, true} {
		a := launch(t, "elastic-2-to-4-gpu").training()
		want := map[string]string{"(rendezvous store)": linkTo(a.pods["master-0"])}
		for i := range 4 {
			want[fmt.Sprintf("(worker-%d)", i)] = linkTo(a.pods[fmt.Sprint("worker-", i)])
		}
		for _, second := range []int{20, 40} {
			a.evict("worker-0")
			if restart {
				require.NoError(t, a.restart())
			}
			a.pods["worker-0"] = fixtures.NewPod(a.object(firstAttempt), "worker-0", second).Running(second + 1)
			a.put(a.pods["worker-0"].Pod)
			a.at(second + 2)
			want["(worker-0, from "+fixtures.At(second).UTC().Format("Jan 2 15:04:05")+" UTC)"] = linkTo(a.pods["worker-0"])
			require.Equal(t, want, a.settle().links())
		}
		a.finish().succeeds()
		require.Equal(t, want, a.links())
	}
}

func linkTo(pod fixtures.Pod) string {
	return "https://logs.example.com/" + pod.Name + "/" + string(pod.UID)
}

func TestALinkIsSentAgainIfItsEventWasLost(t *testing.T) {
	a := launch(t, elastic).training()
	a.evict("worker-0")
	a.settle()
	a.put(fixtures.NewPod(a.object(firstAttempt), "worker-0", 20).Running(21).Pod)
	a.at(22)
	a.adminIsDown = true
	a.sync()
	require.Error(t, a.executor.HandleFlyteWorkflow(t.Context(), a.workflow))
	a.adminIsDown = false
	require.Len(t, a.settle().links(), 6)
	require.Len(t, a.last().GetLogs(), 1)
}

func TestALinkWithAFinishTimeCoversItsPodsLife(t *testing.T) {
	const day = 24 * 60 * 60
	for template, format := range map[string]func(time.Time) string{
		"{{ .podUnixFinishTime }}":  func(at time.Time) string { return fmt.Sprint(at.Unix()) },
		"{{.podrfc3339finishtime}}": func(at time.Time) string { return at.Local().Format(time.RFC3339) },
	} {
		before := logs.GetLogConfig()
		t.Cleanup(func() { require.NoError(t, logs.SetLogConfig(before)) })
		require.NoError(t, logs.SetLogConfig(&logs.LogConfig{Templates: []tasklog.TemplateLogPlugin{{TemplateURIs: []string{"{{.podUID}} " + template}}}}))
		a := launch(t, elastic).training()
		endsAt := func(name string, second int) {
			t.Helper()
			_, finish, _ := strings.Cut(a.settle().links()[" ("+name+")"], " ")
			require.Equal(t, format(fixtures.At(second).Time), finish)
		}
		endsAt("worker-0", 2*day)
		events := len(a.events)
		a.at(day - 1)
		require.Len(t, a.settle().events, events)
		a.at(day + 1)
		endsAt("worker-0", 3*day)

		a.put(a.pods["worker-1"].Condition(corev1.DisruptionTarget, corev1.ConditionTrue, "TerminationByKubelet", "", day+10).Exited(143, day+20).Pod)
		a.at(day + 21)
		endsAt("worker-1", day+20+60)
		a.at(day + 100)
		a.remove(a.pods["master-0"].Pod)
		endsAt("worker-0", day+100+30+60)
		endsAt("worker-1", day+20+60)
	}
}

func TestEventBytesGrowNoFasterThanWorkers(t *testing.T) {
	bytesToStart := func(workers int) (bytes int) {
		a := launchWorkers(t, "elastic", workers)
		job := a.object(firstAttempt)
		for i, name := range fixtures.PodNames(job) {
			if a.put(fixtures.NewPod(job, name, 1).Running(2).Pod); i%2 == 0 {
				a.settle()
			}
		}
		require.Len(t, a.links(), workers+1)
		for _, e := range a.events {
			bytes += proto.Size(e)
		}
		return bytes
	}
	require.LessOrEqual(t, bytesToStart(200), 10*bytesToStart(20))
}
