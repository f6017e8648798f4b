//go:build e2e

package loopback

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func plus(t *testing.T, number string, more int) string {
	t.Helper()
	value, err := strconv.Atoi(number)
	require.NoError(t, err)
	return strconv.Itoa(value + more)
}

func (j *job) fails() {
	j.t.Helper()
	for name, pod := range j.pods {
		require.Equal(j.t, 1, j.exitCode(pod), name)
	}
}

func TestABugSpendsMaxRestartsAndKeepsItsTraceback(t *testing.T) {
	for name, task := range map[string]task{"warm": {command: torchrun}, "cold": {command: torchrun, cold: true}, "spawn": {command: "python functions.py spawn"}} {
		t.Run(name, func(t *testing.T) {
			onEachTorch(t, func(t *testing.T, j *job) {
				task.min, task.max, task.maxRestarts = 2, 2, 1
				j.ask("bug@1").start(task).fails()
				require.Len(t, j.notes("starts"), 4)
				require.Contains(t, j.pods["worker-1"].Read("log"), "ChildFailedError")
				for _, pod := range j.pods {
					require.Contains(t, pod.Read("message"), `"pod":{"name":"worker-1"`)
					require.Regexp(t, `(?s)in strike\n.*ValueError: the batch has no labels$`, pod.Read("message"))
				}
			})
		})
	}
}

func TestAFunctionFailsWithTheErrorOfTheRankThatHadItFirst(t *testing.T) {
	j := onNewestTorch(t).ask("bug@1").start(task{command: "python functions.py spawn", min: 1, max: 1, processes: 2})
	j.fails()
	log := j.pods["worker-0"].Read("log")
	require.Contains(t, log[strings.LastIndex(log, "ChildFailedError"):], "ValueError: the batch has no labels")
}

func TestASignalIsTheTasksOwnError(t *testing.T) {
	j := onNewestTorch(t).ask("segfault@3").start(task{command: torchrun, min: 2, max: 2, processes: 2})
	j.fails()
	require.Contains(t, j.lastReport(), `"pod":{"name":"worker-1"`)
	require.Contains(t, j.lastReport(), `"exitCode":-11`)
}

func TestATaskThatCannotBeRestartedIsMarked(t *testing.T) {
	j := onNewestTorch(t).ask("leftover@0").start(task{command: torchrun, min: 1, max: 2})
	j.awaitStep(1)
	j.evict("worker-1")
	j.fails()
	require.Contains(t, j.lastReport(), `"notRestartable":true`)
}

func TestASingleNodeRestartsItself(t *testing.T) {
	j := onNewestTorch(t).ask("bug@0", "bug@1").start(task{command: torchrun, min: 1, max: 1, processes: 2, maxRestarts: 2})
	j.fails()
	require.Len(t, j.notes("starts"), 6)
	require.Contains(t, j.pods["worker-0"].Read("message"), "ValueError: the batch has no labels")
}
