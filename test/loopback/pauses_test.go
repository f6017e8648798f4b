//go:build e2e

package loopback

import (
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

var toldPause = regexp.MustCompile(`Training resumed with a world size of \d+ after a pause of (\S+) s.*`)

// toldRestart returns the line in a pod's log, and holds its pause to the task's own notes.
func (j *job) toldRestart(pod string, within float64) string {
	j.t.Helper()
	var told []string
	j.await("the restart's line", func() bool {
		told = toldPause.FindStringSubmatch(j.pods[pod].Read("log"))
		return told != nil
	})
	var pause float64
	for steps, i := j.notes("steps"), 1; i < len(steps); i++ {
		if steps[i].Restarts > steps[i-1].Restarts {
			pause = steps[i].Time - steps[i-1].Time
		}
	}
	seconds, err := strconv.ParseFloat(told[1], 64)
	require.NoError(j.t, err)
	require.InDelta(j.t, pause, seconds, within, told[0])
	return told[0]
}

func TestEachPodTellsOfARestart(t *testing.T) {
	for name, c := range map[string]struct {
		command, variant, keepState, want string
		within                            float64
	}{
		"a snapshot":    {"saves.py lightning", "", "", `The ranks saved first. It had stopped after step \d+, and went on with step \d+ from a snapshot in memory, which redoes 0. The pause: `, 0.3},
		"a checkpoint":  {"saves.py trainer", "", "checkpoint", `and went on with step \d+ from its own checkpoint, which redoes 0`, 0.3},
		"neither":       {"saves.py lightning", "no-checkpoints", "checkpoint", `and began again from zero, since it had no snapshot to use, and loaded no checkpoint`, 0.3},
		"a failed save": {"saves.py loop", "disk-full", "", `Their save failed: OSError: no space left. The pause, by its collectives: `, 1.5},
	} {
		t.Run(name, func(t *testing.T) {
			j := onNewestTorch(t).ask(c.variant+"@0", c.variant+"@1").start(task{command: "torchrun " + c.command, min: 2, max: 2, spares: 1, keepState: c.keepState})
			j.awaitReport(`"standby":1`)
			j.await("a few seconds of steps", func() bool { return len(j.notes("steps")) > 60 })
			victim := j.pods[j.awaitStep(1).Pod]
			j.evict(j.awaitStep(1).Pod)
			j.stepsOn(2)
			for pod := range j.pods {
				require.Regexp(t, c.want, j.toldRestart(pod, c.within))
			}
			require.NotContains(t, victim.Read("log"), "Traceback")
		})
	}
}

func TestALostRanksLastLinesAreKept(t *testing.T) {
	j := onNewestTorch(t)
	j.write("prints.py", "import os, steps\nsteps.train(lambda: print('I am', os.environ['POD']))")
	j.start(task{command: "torchrun " + j.file("prints.py"), min: 2, max: 2, spares: 1, env: []string{"PYTHONPATH=."}})
	victim := j.awaitStep(1).Pod
	j.await("a few seconds of steps", func() bool { return len(j.notes("steps")) > 60 })
	j.kill(victim)
	j.awaitReport(`"number":2`)
	require.Regexp(t, `"lastLines":"[^"]*I am `+victim, j.lastReport())
}
