//go:build e2e

// Package e2e runs scenarios on a real local cluster, side by side.
package e2e

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-elastic/flyte-elastic/test/internal/cluster"
	"github.com/flyte-elastic/flyte-elastic/test/internal/training"
	"github.com/flyte-elastic/flyte-elastic/test/workflows"
)

var (
	raceDetector = flag.Bool("race-propeller", false, "build propeller with the race detector")
	local        *cluster.Cluster
)

const patience = 4 * time.Minute

func TestMain(m *testing.M) {
	flag.Parse()
	options := cluster.Options{MPI: !testing.Short(), Scheduling: !testing.Short(), Race: *raceDetector, Crowded: !*raceDetector}
	os.Exit(cluster.Main(options, func(ctx context.Context, c *cluster.Cluster) int {
		local = c
		stopWatching := context.AfterFunc(ctx, func() { os.Exit(1) })
		defer stopWatching()
		return m.Run()
	}))
}

// scenario is a run with assertions.
type scenario struct {
	*training.Run
	t  *testing.T
	on platform
	// upgradedAt is when this build took over from an earlier release, whose events are not held to today's rules.
	upgradedAt time.Time
}

// notInSmokeTest leaves a scenario out of "make smoke".
func notInSmokeTest(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("not part of the smoke test")
	}
}

func (s *scenario) submit(task training.Task) *scenario {
	s.t.Helper()
	require.NoError(s.t, s.Submit(s.t.Context(), task, workflows.Execution{}))
	return s
}

// await fails at once if the workflow ends first.
func (s *scenario) await(what string, done func() bool) {
	s.t.Helper()
	var (
		ended bool
		asked time.Time
	)
	err := training.Await(s.t.Context(), patience, func() bool {
		if time.Since(asked) > time.Second {
			ended, asked = s.Result(s.t.Context()).Ended, time.Now()
		}
		return ended || done()
	})
	require.NoError(s.t, err, "waiting for %s", what)
	require.True(s.t, !ended || done(), "the workflow ended before %s: %s", what, s.Result(s.t.Context()).Message)
}

func (s *scenario) awaitStep(step int) training.Step {
	s.t.Helper()
	s.await(fmt.Sprint("step ", step), func() bool { return s.LastStep().Step >= step })
	return s.LastStep()
}

// awaitWorld returns the first step at a world size that ended after the given time.
func (s *scenario) awaitWorld(size int, after time.Time) (first training.Step) {
	s.t.Helper()
	s.await(fmt.Sprint("a world of ", size), func() bool {
		steps := s.Steps()
		i := slices.IndexFunc(steps, func(step training.Step) bool { return step.World == size && step.At().After(after) })
		if i >= 0 {
			first = steps[i]
		}
		return i >= 0
	})
	return first
}

func (s *scenario) awaitEvent(what string, matches func(cluster.Event) bool) (found cluster.Event) {
	s.t.Helper()
	s.await(what, func() bool {
		events := s.Events()
		i := slices.IndexFunc(events, matches)
		if i >= 0 {
			found = events[i]
		}
		return i >= 0
	})
	return found
}

func (s *scenario) awaitReason(text string) cluster.Event {
	s.t.Helper()
	return s.awaitEvent("an event that says "+text, func(e cluster.Event) bool { return strings.Contains(training.Describe(e), text) })
}

func (s *scenario) awaitMatch(pattern string) cluster.Event {
	s.t.Helper()
	wording := regexp.MustCompile(pattern)
	return s.awaitEvent("an event like "+pattern, func(e cluster.Event) bool { return wording.MatchString(training.Describe(e)) })
}

// fails waits for the first attempt's error, and for its machines to be freed.
func (s *scenario) fails(code string, kind core.ExecutionError_ErrorKind, headline ...string) cluster.Event {
	s.t.Helper()
	event := s.awaitEvent("the first attempt's end", func(e cluster.Event) bool {
		return e.GetPhase() == core.TaskExecution_FAILED || e.GetPhase() == core.TaskExecution_SUCCEEDED
	})
	failure := event.GetError()
	require.Equal(s.t, code, failure.GetCode(), failure.GetMessage())
	require.Equal(s.t, kind, failure.GetKind())
	firstLine, _, _ := strings.Cut(failure.GetMessage(), "\n")
	for _, text := range headline {
		require.Contains(s.t, firstLine, text)
	}
	s.freed(s.Job(0))
	return event
}

func (s *scenario) ends() training.Result {
	s.t.Helper()
	s.await("the workflow's end", func() bool { return s.Result(s.t.Context()).Ended })
	return s.Result(s.t.Context())
}

// succeeds checks what every success must hold: no user retry, nothing left running, and a start that FlyteAdmin counts.
func (s *scenario) succeeds(systemRetries int) {
	s.t.Helper()
	result := s.ends()
	require.Equal(s.t, training.Result{Ended: true, Succeeded: true, Attempts: 1 + systemRetries, SystemFailures: systemRetries, Message: result.Message}, result)
	s.freed("")
	events := slices.DeleteFunc(s.Events(), func(e cluster.Event) bool {
		return !strings.HasPrefix(e.GetMetadata().GetPluginIdentifier(), "elastic") || e.Received.Before(s.upgradedAt)
	})
	for i := 1; i < len(events); i++ {
		if before, after := events[i-1], events[i]; after.GetPhase() != before.GetPhase() && after.GetPhase() == core.TaskExecution_RUNNING {
			require.Zero(s.t, after.GetPhaseVersion())
		}
	}
}

// freed waits until no pod with the prefix runs, which must be soon after the grace period of 10 s.
func (s *scenario) freed(prefix string) {
	s.t.Helper()
	var live []string
	err := training.Await(s.t.Context(), 45*time.Second, func() bool {
		all, err := s.LivePods(s.t.Context())
		live = slices.DeleteFunc(all, func(name string) bool { return !strings.HasPrefix(name, prefix) })
		return err == nil && len(live) == 0
	})
	require.NoError(s.t, err, "still running: %v", live)
}

// pod names the first attempt's newest pod in a role such as "worker-1", or the first that the role will have.
func (s *scenario) pod(role string) string {
	newest := corev1.Pod{}
	newest.Name = s.Job(0) + "-" + role
	pods, _ := s.Pods(s.t.Context())
	for _, pod := range pods {
		if pod.Labels[kubeflowv1.JobNameLabel] == s.Job(0) && roleOf(pod.Name) == role && pod.CreationTimestamp.After(newest.CreationTimestamp.Time) {
			newest = pod
		}
	}
	return newest.Name
}

func roleOf(pod string) string { return regexp.MustCompile(`[a-z]+-\d+$`).FindString(pod) }

func (s *scenario) get(name string, object client.Object) error {
	return local.Client.Get(s.t.Context(), client.ObjectKey{Namespace: s.Name, Name: name}, object)
}

func (s *scenario) pytorchJob() *kubeflowv1.PyTorchJob {
	s.t.Helper()
	job := &kubeflowv1.PyTorchJob{}
	s.await("the job", func() bool { return s.get(s.Job(0), job) == nil })
	return job
}

func (s *scenario) awaitPod(name string) *corev1.Pod {
	s.t.Helper()
	pod := &corev1.Pod{}
	s.await("pod "+name, func() bool { return s.get(name, pod) == nil })
	return pod
}

func (s *scenario) evict(pod string) time.Time {
	s.t.Helper()
	at := time.Now()
	require.NoError(s.t, s.Evict(s.t.Context(), pod))
	return at
}

func (s *scenario) release() *scenario {
	s.t.Helper()
	require.NoError(s.t, s.Release())
	return s
}

// tookEveryStep allows for the steps that are repeated after a checkpoint.
func (s *scenario) tookEveryStep(steps int) {
	s.t.Helper()
	next := 1
	for _, step := range s.Steps() {
		require.LessOrEqual(s.t, step.Step, next+1, "steps were skipped") // rank 0 can be lost between a checkpoint and its record
		next = max(next, step.Step+1)
	}
	require.Equal(s.t, steps, s.LastStep().Step)
}

func (s *scenario) logs(pod string) string {
	s.t.Helper()
	text, err := local.Clientset.CoreV1().Pods(s.Name).GetLogs(pod, &corev1.PodLogOptions{Container: "pytorch"}).DoRaw(s.t.Context())
	require.NoError(s.t, err)
	return string(text)
}

func (s *scenario) explain(flags ...string) string {
	s.t.Helper()
	text, err := exec.CommandContext(s.t.Context(), "flyte-elastic", append([]string{"explain", "-n", s.Name, s.Job(0)}, flags...)...).Output()
	require.NoError(s.t, err)
	return string(text)
}

// hold lets time pass where the passing of time is the scenario, and checks that the workflow does not end meanwhile.
func (s *scenario) hold(until time.Time) {
	s.t.Helper()
	for time.Now().Before(until) {
		lap := time.Now().Add(min(time.Until(until), time.Minute))
		s.await("the delay to pass", func() bool { return time.Now().After(lap) })
	}
}
