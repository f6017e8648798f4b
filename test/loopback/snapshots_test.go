//go:build e2e

package loopback

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// mostRedone is what a kill may cost a small model whose steps take half a second, with the step that it cuts short.
const mostRedone = 4

// unsaved has tasks without checkpoint code. An epoch has five steps.
var unsaved = map[string]string{
	"Lightning": "unsaved_lightning.py", "Trainer": "unsaved_trainer.py", "DDP": "unsaved_loop.py", "FSDP2": "unsaved_loop.py fsdp",
}

func forEpochs(script string, epochs int, env ...string) task {
	return task{command: "torchrun " + script, min: 2, max: 2, env: append(env, fmt.Sprint("EPOCHS=", epochs))}
}

// slowly starts the task with steps of half a second. Each pod has a network of its own, where the tests have root.
func (o oracle) slowly(t testing.TB, spares int, holds ...string) *job {
	t.Helper()
	j := onNewestTorch(t).ask("slow")
	if os.Geteuid() == 0 && *device == "cpu" {
		j.onNetwork(ipv4)
	}
	for _, point := range holds {
		j.ask("hold@" + point)
	}
	o.task.spares = spares
	return j.start(o.task)
}

// endsAlike lets the run finish, in any number of generations.
func (o oracle) endsAlike(j *job) {
	j.t.Helper()
	require.NoError(j.t, os.RemoveAll(j.file("slow")))
	for name, pod := range j.pods {
		require.Zero(j.t, j.exitCode(pod), name)
	}
	require.Equal(j.t, o.undisturbed, j.outcome(true))
}

// stepsOf returns a rank's steps in one generation, once it has begun that many.
func (j *job) stepsOf(rank, generation, count int) (steps []note) {
	j.t.Helper()
	j.await(fmt.Sprint(count, " steps of generation ", generation), func() bool {
		steps = slices.DeleteFunc(j.notes(fmt.Sprint("steps-", rank)), func(n note) bool { return n.Restarts != generation-1 })
		return len(steps) >= count || j.coordinator != nil && strings.Contains(j.lastReport(), `"ending"`)
	})
	require.GreaterOrEqual(j.t, len(steps), count, "the run has ended")
	return steps
}

// redone returns how many of the steps that were begun before a generation are begun again from it on.
func (j *job) redone(generation int) (count int) {
	j.t.Helper()
	j.stepsOf(0, generation, 1)
	steps := j.notes("steps-0")
	first := slices.IndexFunc(steps, func(n note) bool { return n.Restarts == generation-1 })
	for i := first - 1; i >= 0; i-- {
		if steps[i].Step == steps[first].Step && steps[i].Point == steps[first].Point {
			return first - i
		}
	}
	return 0
}

// agreesFromSnapshots is agrees for a task without checkpoint code, which would also agree if it started over.
func (o oracle) agreesFromSnapshots(t *testing.T, faults ...fault) *job {
	t.Helper()
	var points []string
	for _, f := range faults {
		points = append(points, f.point)
	}
	j := o.slowly(t, min(len(faults), 2), points...)
	for i, f := range faults {
		if victim := j.strike(f); len(faults)-i > j.spares {
			j.startPod(victim)
		}
		require.LessOrEqual(t, j.redone(i+2), map[bool]int{true: mostRedone}[f.killed], "the steps redone after %+v", f)
	}
	o.endsAlike(j)
	return j
}

func (j *job) logs() string {
	files, _ := filepath.Glob(j.file("process-*/log"))
	var all strings.Builder
	for _, file := range files {
		content, _ := os.ReadFile(file)
		all.Write(content)
	}
	return all.String()
}

func TestSnapshotsThroughSeededFaults(t *testing.T) {
	faults := map[bool]int{true: 20, false: 3}[*thorough]
	for name, script := range unsaved {
		t.Run(name, func(t *testing.T) {
			o, random := consultOn(t, forEpochs(script, 3+faults*6/5)), rand.New(rand.NewPCG(uint64(len(script)), 0))
			j, kinds := o.slowly(t, 1), []string{"an eviction", "a kill", "a freeze"}
			for generation := 1; generation <= faults; generation++ {
				if generation%len(kinds) == 1 {
					random.Shuffle(len(kinds), func(a, b int) { kinds[a], kinds[b] = kinds[b], kinds[a] })
				}
				kind, rank := kinds[generation%len(kinds)], random.IntN(2)
				victim := j.stepsOf(rank, generation, 2+random.IntN(3))[0].Pod
				time.Sleep(time.Duration(random.IntN(500)) * time.Millisecond) // the moment within the step
				switch kind {
				case "an eviction":
					j.evict(victim)
				case "a freeze":
					j.pods[victim].SignalAll(syscall.SIGSTOP)
					j.await("its silence", func() bool {
						return strings.Contains(j.lastReport(), `"uid":"`+filepath.Base(j.pods[victim].Folder)+`"},"since"`)
					})
					fallthrough
				default:
					j.kill(victim)
				}
				j.startPod(victim)
				redone := j.redone(generation + 1)
				t.Logf("%s of rank %d has cost %d steps", kind, rank, redone)
				require.LessOrEqual(t, redone, map[bool]int{true: 0, false: mostRedone}[kind == "an eviction"])
			}
			o.endsAlike(j)
		})
	}
}

func TestSnapshotsOfOtherTasks(t *testing.T) {
	for script, faults := range map[string][]fault{
		"unsaved_lightning.py sharded":                   append(evictions("step-3"), kills("step-8")...),
		"unsaved_lightning.py manual":                    evictions("step-3 step-8"),
		"unsaved_lightning.py average pytorch_lightning": append(evictions("step-3"), kills("step-9")...),
		"unsaved_lightning.py folds":                     append(kills("fold-1-step-6"), evictions("fold-2-step-2")...),
		"unsaved_lightning.py folds skip":                append(kills("fold-1-step-6"), evictions("fold-2-step-2")...),
		"unsaved_lightning.py stages":                    {{point: "first-step-10", killed: true}, {point: "second-step-6", killed: true}},
		"unsaved_trainer.py subclass":                    append(evictions("step-3"), kills("step-9")...),
		"unsaved_trainer.py folds":                       kills("fold-1-step-6"),
		"unsaved_loop.py accelerate":                     evictions("step-3 step-8"),
		"unsaved_loop.py stream unfreeze":                evictions("step-3 step-5"),
	} {
		t.Run(script, func(t *testing.T) {
			consultOn(t, forEpochs(script, 3)).agreesFromSnapshots(t, faults...)
		})
	}
}

func TestSnapshotsOfTwoRanksInEachPod(t *testing.T) {
	task := forEpochs("unsaved_loop.py", 2)
	task.processes, task.spares = 2, 1
	onEachTorch(t, func(t *testing.T, j *job) {
		j.ask("slow").start(task).evict(j.stepsOf(3, 1, 3)[0].Pod)
		require.Zero(t, j.redone(2))
		j.finishes(2)
	})
}

func TestSnapshotsOfATaskWithNoSeed(t *testing.T) {
	j := oracle{task: forEpochs("unsaved_lightning.py unseeded", 2)}.slowly(t, 1, "step-6")
	j.strike(fault{point: "step-6", killed: true})
	require.LessOrEqual(t, j.redone(2), mostRedone)
	j.finishes(2)
}

func TestSnapshotsGiveWayToTheCheckpointOfATaskThatRaises(t *testing.T) {
	task := forEpochs("unsaved_lightning.py nan", 3)
	task.maxRestarts = 1
	o := consultOn(t, task)
	j := o.slowly(t, 0).ask("goes-bad")
	require.Equal(t, 6, j.stepsOf(0, 2, 1)[0].Step, "its own checkpoint is from the end of the first epoch")
	o.endsAlike(j)
	require.NotContains(t, j.logs(), "resuming from the snapshot")
}
