//go:build e2e

package loopback

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// training is what a run of tasks/resized.py has computed, in terms that do not depend on its ranks.
type training struct {
	// microBatches has each step's, with its learning rate. repeats counts those that were run a second time in a step.
	microBatches map[int][]string
	repeats      int
	// events are the validations, logs, checkpoints and hooks, with their steps.
	events  map[string]float64
	weights []float64
}

func (j *job) training() training {
	j.t.Helper()
	computed, generations := training{microBatches: map[int][]string{}, events: map[string]float64{}}, map[int]int{}
	for _, n := range j.notes("passes") {
		if n.Restarts != generations[n.Step] {
			generations[n.Step], computed.microBatches[n.Step] = n.Restarts, nil
		}
		computed.microBatches[n.Step] = append(computed.microBatches[n.Step], n.Point)
	}
	for step, all := range computed.microBatches {
		computed.microBatches[step] = slices.Compact(slices.Sorted(slices.Values(all)))
		computed.repeats += len(all) - len(computed.microBatches[step])
	}
	for _, n := range j.notes("events") {
		computed.events[fmt.Sprint(n.Step, ": ", n.Point)] = n.Value
	}
	require.NoError(j.t, json.Unmarshal([]byte(j.read("result")), &computed.weights))
	return computed
}

// sizeOracle knows what a task computes at its first size, when that is fixed and nothing disturbs it.
type sizeOracle struct {
	task        task
	undisturbed training
}

// consultAt takes the workers and the accumulation that the task is written for.
func consultAt(t *testing.T, script string, workers, processes, accumulation int) sizeOracle {
	t.Helper()
	env := []string{fmt.Sprint("FIRST_RANKS=", workers*processes), fmt.Sprint("ACCUMULATION=", accumulation)}
	o := sizeOracle{task: task{command: "torchrun resized_" + script, min: workers, max: workers, processes: processes, env: env}}
	j := onNewestTorch(t).start(o.task)
	j.finishes(1)
	o.undisturbed = j.training()
	require.Len(t, o.undisturbed.microBatches, 60)
	return o
}

// change is a loss or a join, while all ranks wait in a step. An epoch has five.
type change struct {
	step int
	// A loss is of the pod of a rank. It is an eviction unless it is a kill, or some pods join.
	rank   int
	killed bool
	joins  int
	// workers is the size that is to follow.
	workers int
}

// within starts the task with a range, and with the workers that are there at first.
func (o sizeOracle) within(t *testing.T, low, high, present int, changes ...change) *job {
	t.Helper()
	j := onNewestTorch(t).ask("slow")
	for _, c := range changes {
		j.ask(fmt.Sprint("hold@step-", c.step))
	}
	o.task.min, o.task.max, o.task.late = low, high, high-present
	return j.start(o.task)
}

// undergo takes the run through changes, from a size.
func (j *job) undergo(workers int, changes ...change) {
	j.t.Helper()
	processes := cmp.Or(j.processes, 1)
	for _, c := range changes {
		point := fmt.Sprint("step-", c.step)
		reached := j.awaitRanks("reached@"+point, workers*processes)
		if c.joins > 0 {
			j.join(c.joins)
			j.release(point)
		} else {
			j.strikeAmong(workers*processes, fault{point: point, rank: c.rank, killed: c.killed})
		}
		next := j.awaitPass(func(n note) bool { return n.Restarts > reached[0].Restarts })
		require.Equal(j.t, c.workers*processes, next.World, "after %+v", c)
		if c.killed {
			require.Greater(j.t, next.Step, c.step-mostRedone, "after %+v", c)
		} else {
			require.Greater(j.t, next.Step, c.step, "after %+v", c)
		}
		workers = c.workers
	}
}

// join starts pods in free slots, the last first, and waits until they are ready.
func (j *job) join(count int) {
	j.t.Helper()
	for slot, left := j.max-1, count; left > 0; slot-- {
		if name := fmt.Sprint("worker-", slot); j.pods[name] == nil {
			j.startPod(name)
			left--
		}
	}
	j.awaitReport(fmt.Sprint(`"standby":`, count))
}

func (j *job) awaitPass(matches func(note) bool) (found note) {
	j.t.Helper()
	j.await("a pass", func() bool {
		passes := j.notes("passes")
		i := slices.IndexFunc(passes, matches)
		if i >= 0 {
			found = passes[i]
		}
		return i >= 0 || strings.Contains(j.lastReport(), `"ending"`)
	})
	require.NotZero(j.t, found, "the run has ended")
	return found
}

// learnsTheSame lets the run finish, and returns how many micro-batches it has repeated.
func (o sizeOracle) learnsTheSame(j *job) int {
	j.t.Helper()
	require.NoError(j.t, os.RemoveAll(j.file("slow")))
	for name, pod := range j.pods {
		require.Zero(j.t, j.exitCode(pod), name)
	}
	got, want := j.training(), o.undisturbed
	require.Equal(j.t, want.microBatches, got.microBatches)
	require.InDeltaSlice(j.t, want.weights, got.weights, 1e-5)
	for event, value := range want.events {
		require.Contains(j.t, got.events, event)
		require.InDelta(j.t, value, got.events[event], 1e-4, event)
	}
	for event := range got.events {
		require.Contains(j.t, want.events, event)
	}
	return got.repeats
}

func (o sizeOracle) follows(t *testing.T, low, high int, changes ...change) int {
	t.Helper()
	j := o.within(t, low, high, o.task.max, changes...)
	j.undergo(o.task.max, changes...)
	require.NotContains(t, j.coordinator.Read("log"), `"kept"`)
	return o.learnsTheSame(j)
}

var (
	threeTwoThree = []change{
		{step: 3, rank: 0, workers: 2}, {step: 10, joins: 1, workers: 3}, {step: 16, rank: 1, killed: true, workers: 2}, {step: 22, joins: 1, workers: 3},
	}
	// Three workers are no faster than two, so the third is a spare.
	twoOneFour = []change{{step: 5, rank: 1, workers: 1}, {step: 8, joins: 3, workers: 4}, {step: 13, rank: 0, killed: true, workers: 2}}
)

func TestAChangeOfSizeDoesNotChangeTheTraining(t *testing.T) {
	for _, script := range []string{"lightning.py norm", "trainer.py", "loop.py"} {
		t.Run("3,2,3 "+script, func(t *testing.T) {
			require.Zero(t, consultAt(t, script, 3, 1, 1).follows(t, 2, 3, threeTwoThree...), "no rank needs a filler")
		})
	}
	for _, script := range []string{"loop.py fsdp", "lightning.py sharded"} {
		t.Run("3,2,3 "+script, func(t *testing.T) { consultAt(t, script, 3, 1, 1).follows(t, 2, 3, threeTwoThree...) })
	}
	for _, script := range []string{"lightning.py", "trainer.py", "loop.py fsdp"} {
		t.Run("2,1,4 "+script, func(t *testing.T) { consultAt(t, script, 2, 1, 2).follows(t, 1, 4, twoOneFour...) })
	}
}

func TestOtherTasksFollowAChangeOfSize(t *testing.T) {
	down := []change{{step: 3, rank: 1, workers: 2}}
	for _, script := range []string{"lightning.py gathers workers", "lightning.py unused limited", "lightning.py collects", "trainer.py tokens"} {
		t.Run(script, func(t *testing.T) { consultAt(t, script, 3, 1, 3).follows(t, 2, 3, down...) })
	}
	for _, script := range []string{"lightning.py adapts derives", "trainer.py adapts tokens", "loop.py adapts"} {
		t.Run(script, func(t *testing.T) { consultAt(t, script, 2, 1, 2).follows(t, 1, 4, twoOneFour[:2]...) })
	}
	for _, script := range []string{"lightning.py", "trainer.py tokens", "loop.py fsdp"} {
		t.Run("two processes "+script, func(t *testing.T) {
			consultAt(t, script, 2, 2, 1).follows(t, 1, 2, change{step: 3, rank: 0, killed: true, workers: 1}, change{step: 7, joins: 1, workers: 2})
		})
	}
}

func TestLightningBeginsWithFewerNodesThanItSays(t *testing.T) {
	o, grows := consultAt(t, "lightning.py", 3, 1, 1), change{step: 4, joins: 1, workers: 3}
	j := o.within(t, 2, 3, 2, grows)
	j.undergo(2, grows)
	o.learnsTheSame(j)
}

// The next attempt begins smaller, and its coordinator knows nothing.
func TestTheGlobalBatchOutlivesTheAttempt(t *testing.T) {
	for _, script := range []string{"lightning.py saves derives", "trainer.py saves"} {
		t.Run(script, func(t *testing.T) {
			o := consultAt(t, script, 3, 1, 1)
			j := o.within(t, 2, 3, 3, change{step: 10})
			j.awaitRanks("reached@step-10", 3)
			for name := range j.pods {
				j.kill(name)
			}
			j.coordinator.SignalAll(syscall.SIGKILL)
			j.exitCode(j.coordinator)
			j.release("step-10")
			j.late, j.env = 1, append(j.env, "FLYTE_ATTEMPT_NUMBER=1")
			require.Equal(t, 9, j.start(j.task).awaitPass(func(n note) bool { return n.World == 2 }).Step)
			o.learnsTheSame(j)
		})
	}
}

func TestATaskThatCannotFollowKeepsItsSize(t *testing.T) {
	for script, why := range map[string]string{
		"trainer.py tokens lengths": "it has a sampler or a batch sampler of its own",
		"lightning.py stream":       "its dataset is an iterable",
		"lightning.py sampler":      "it has a sampler or a batch sampler of its own",
		"lightning.py manual":       "it has manual optimization",
		"lightning.py counts":       "Model.batches counts its batches",
		"lightning.py contrasts":    "its step gathers the samples of all ranks",
		"lightning.py lists":        "in its validation, it collects its batches' results",
		"lightning.py scales":       "its settings, its data or its schedule depend on the number of workers",
	} {
		t.Run(script, func(t *testing.T) {
			o := consultAt(t, script, 3, 1, 1)
			j := o.within(t, 2, 3, 3, change{step: 5})
			victim := j.strike(fault{point: "step-5", rank: 1})
			j.awaitReport(`"training":false,"workers":0,"standby":2`)
			j.awaitReport(`"why":"` + why)
			require.Contains(t, j.lastReport(), `"kept":{"workers":3,`)
			j.startPod(victim)
			o.learnsTheSame(j)
			require.False(t, slices.ContainsFunc(j.notes("passes"), func(n note) bool { return n.World != 3 }))
		})
	}
}

func TestATestAfterTheFitThatCannotFollowWaitsForTheFirstSize(t *testing.T) {
	o := consultAt(t, "lightning.py reports", 3, 1, 1)
	j := o.within(t, 2, 3, 3, change{step: 5})
	victim := j.strike(fault{point: "step-5", rank: 1})
	require.NoError(t, os.RemoveAll(j.file("slow")))
	j.awaitPass(func(n note) bool { return n.World == 2 && n.Step == 60 })
	j.awaitReport(`"why":"in its validation, it collects its batches' results`)
	j.startPod(victim)
	o.learnsTheSame(j)
}
