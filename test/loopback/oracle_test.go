//go:build e2e

package loopback

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// outcome is what a run has computed, as tasks/oracle.py records it.
type outcome struct {
	// Traces have each rank's samples, rates, validations and hooks, in order.
	Traces [2][]string
	// Result has the final weights, the best model, and the checkpoints that are left.
	Result string
}

// fault takes away the pod of a rank, while all ranks wait at a point of the task.
type fault struct {
	point  string
	rank   int
	killed bool
}

// oracle knows what a task computes on two pods when nothing disturbs it.
type oracle struct {
	task        task
	undisturbed outcome
}

func consult(t *testing.T, script string) oracle {
	t.Helper()
	launcher := map[bool]string{true: "python ", false: "torchrun "}[strings.HasPrefix(script, "functions.py")]
	return consultOn(t, task{command: launcher + script, min: 2, max: 2})
}

func consultOn(t *testing.T, task task) oracle {
	t.Helper()
	o := oracle{task: task}
	j := onNewestTorch(t).start(o.task)
	j.finishes(1)
	o.undisturbed = j.outcome(false)
	require.NotEmpty(t, o.undisturbed.Traces[min(task.max, 2)-1])
	return o
}

// onlySaving has the ranks save on a notice, and resume from the task's own checkpoints.
func (o oracle) onlySaving() oracle {
	o.task.keepState = "checkpoint"
	return o
}

// agrees runs the task through faults, and checks that it computes the same. Only a kill may cost work.
func (o oracle) agrees(t *testing.T, faults ...fault) {
	t.Helper()
	j := o.disturb(t, faults...)
	require.Equal(t, o.undisturbed, j.outcome(slices.ContainsFunc(faults, func(f fault) bool { return f.killed })))
}

func (o oracle) disturb(t *testing.T, faults ...fault) *job {
	t.Helper()
	j := onNewestTorch(t)
	for _, f := range faults {
		j.ask("hold@" + f.point)
	}
	o.task.spares = min(len(faults), 2)
	j.start(o.task)
	for i, f := range faults {
		if victim := j.strike(f); len(faults)-i > o.task.spares {
			j.startPod(victim)
		}
	}
	j.finishes(1 + len(faults))
	return j
}

// strike returns the pod that it has taken away.
func (j *job) strike(f fault) string {
	j.t.Helper()
	return j.strikeAmong(j.max, f)
}

func (j *job) strikeAmong(ranks int, f fault) string {
	j.t.Helper()
	if f.killed {
		victim := j.awaitRanks("reached@"+f.point, ranks)[f.rank].Pod
		j.kill(victim)
		j.release(f.point)
		return victim
	}
	victim := j.notifyAmong(ranks, f)
	j.exitCode(j.pods[victim])
	delete(j.pods, victim)
	return victim
}

// notifyAmong lets the ranks go on once they know of the notice, and returns the pod that has it.
func (j *job) notifyAmong(ranks int, f fault) string {
	j.t.Helper()
	victim := j.awaitRanks("reached@"+f.point, ranks)[f.rank].Pod
	pod := j.pods[victim]
	require.NoError(j.t, pod.Cmd.Process.Signal(syscall.SIGTERM))
	j.await("the order to save", func() bool { return pod.HasEnded() || strings.Contains(pod.Read("log"), "will save at the next step") })
	j.release(f.point)
	return victim
}

func (j *job) release(point string) {
	j.t.Helper()
	require.NoError(j.t, os.Remove(j.file("hold@"+point)))
}

// awaitRanks returns the latest notes of a file by rank, once one generation has that many.
func (j *job) awaitRanks(file string, count int) (byRank []note) {
	j.t.Helper()
	j.await("all ranks in "+file, func() bool {
		notes := j.notes(file)
		byRank = slices.Clone(notes[max(0, len(notes)-count):])
		return len(byRank) == count && byRank[0].Restarts == byRank[count-1].Restarts
	})
	slices.SortFunc(byRank, func(a, b note) int { return a.Rank - b.Rank })
	return byRank
}

func (j *job) outcome(mayRedo bool) (o outcome) {
	j.t.Helper()
	for rank := range o.Traces {
		generation := 0
		for _, n := range j.notes(fmt.Sprint("trace-", rank)) {
			if redone := slices.Index(o.Traces[rank], n.Point); mayRedo && n.Restarts != generation && redone >= 0 {
				o.Traces[rank] = o.Traces[rank][:redone]
			}
			o.Traces[rank], generation = append(o.Traces[rank], n.Point), n.Restarts
		}
	}
	o.Result = j.read("result")
	return o
}
