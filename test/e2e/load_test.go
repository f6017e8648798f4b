//go:build e2e

package e2e

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/flyte-elastic/flyte-elastic/test/internal/cluster"
	"github.com/flyte-elastic/flyte-elastic/test/internal/training"
	"github.com/flyte-elastic/flyte-elastic/test/workflows"
)

func TestManyTasksAtOnce(t *testing.T) {
	if !*raceDetector {
		t.Skip("make bench-load runs it")
	}
	propeller := withoutRuntime.prepare(t, nil).Propeller
	wave(t, propeller, 10) // so that caches and metrics have their size
	goroutines, heap := footprint(t, propeller)
	wave(t, propeller, 200)
	var goroutinesAfter, heapAfter int
	settled := training.Await(t.Context(), 3*time.Minute, func() bool {
		goroutinesAfter, heapAfter = footprint(t, propeller)
		return goroutinesAfter <= goroutines+2 && heapAfter <= heap+8<<20
	})
	t.Logf("goroutines: %d, then %d; live heap: %d KiB, then %d KiB", goroutines, goroutinesAfter, heap>>10, heapAfter>>10)
	require.NoError(t, settled)

	log, err := os.ReadFile(propeller.LogFile())
	require.NoError(t, err)
	races := regexp.MustCompile(`(?s)WARNING: DATA RACE.*?\nGoroutine `).FindAllString(string(log), -1)
	for _, race := range races {
		require.NotContains(t, race, "flyte-elastic/flyte-elastic/go/")
	}
	t.Logf("data races within propeller's own code: %d", len(races))
}

// wave submits tasks of five kinds all at once, checks each verdict, and removes them.
func wave(t *testing.T, propeller *cluster.Propeller, count int) {
	kinds := []struct {
		nodes        int
		script, want string
	}{{1, "true", "SUCCEEDED"}, {1, "exit 3", "WorkerFailed"}, {2, "true", "SUCCEEDED"}, {2, "exit 3", "WorkerFailed"}, {-1, "true", "InvalidSpec"}}
	run, err := training.NewRun(t.Context(), propeller, fmt.Sprint("wave", count), nil)
	require.NoError(t, err)
	defer func() { require.NoError(t, run.Close(context.Background())) }()
	name, began := func(i int) string { return fmt.Sprint(run.Name, "-", i) }, time.Now()
	for i := range count {
		kind := kinds[i%len(kinds)]
		require.NoError(t, run.Submit(t.Context(), training.Task{
			Command: []string{"sh", "-c", kind.script}, Options: map[string]string{"start-gate": "false"},
			Custom: map[string]any{"elasticConfig": map[string]any{"minReplicas": kind.nodes, "maxReplicas": kind.nodes}},
			Pod: func(pod *corev1.PodSpec) {
				pod.Containers[0].Image = cluster.BareImage
				pod.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1m"), corev1.ResourceMemory: resource.MustParse("8Mi")}
			},
		}, workflows.Execution{Name: name(i)}))
	}
	for i := range count {
		var verdict string
		require.NoError(t, training.Await(t.Context(), 20*time.Minute, func() bool {
			for _, event := range local.Admin.Events(name(i)) {
				if event.GetError() != nil || event.GetPhase() == core.TaskExecution_SUCCEEDED {
					verdict = cmp.Or(verdict, event.GetError().GetCode(), event.GetPhase().String())
				}
			}
			return verdict != ""
		}))
		require.Equal(t, kinds[i%len(kinds)].want, verdict, name(i))
	}
	t.Logf("%d verdicts in %s", count, time.Since(began).Round(time.Second))
	(&scenario{Run: run, t: t}).freed("")
}

// footprint returns propeller's goroutines, and its heap after a collection.
func footprint(t *testing.T, propeller *cluster.Propeller) (goroutines, heap int) {
	number := func(path, before string) int {
		page, err := propeller.Page(t.Context(), "debug/pprof/"+path)
		require.NoError(t, err)
		_, rest, _ := strings.Cut(page, before)
		line, _, _ := strings.Cut(rest, "\n")
		value, err := strconv.Atoi(line)
		require.NoError(t, err)
		return value
	}
	return number("goroutine?debug=1", "total "), number("heap?debug=1&gc=1", "# HeapAlloc = ")
}
