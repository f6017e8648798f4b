//go:build e2e

package loopback

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// stepsOn waits for three steps of a generation, and returns the first.
func (j *job) stepsOn(generation int) note {
	j.t.Helper()
	first := j.awaitStep(generation)
	j.await("more steps", func() bool { return j.awaitNote("steps").Step >= first.Step+3 })
	return first
}

func (j *job) redidNoStep() {
	j.t.Helper()
	for i, step := range j.notes("steps") {
		require.Equal(j.t, i+1, step.Step)
	}
}

func TestALoopSavesOnANotice(t *testing.T) {
	onEachTorch(t, func(t *testing.T, j *job) {
		j.start(task{command: "torchrun saves.py loop", min: 1, max: 2, processes: 2})
		victim := j.stepsOn(1).Pod
		j.evict(victim)
		j.stepsOn(2)
		j.startPod(victim)
		require.Equal(t, 4, j.stepsOn(3).World)
		j.finishes(3)
		j.redidNoStep()
	})
}

func TestAFrameworkSavesOnANotice(t *testing.T) {
	for _, form := range []string{"lightning", "pytorch_lightning", "trainer"} {
		t.Run(form, func(t *testing.T) {
			j := onNewestTorch(t).start(task{command: "torchrun saves.py " + form, min: 2, max: 2})
			victim := j.stepsOn(1).Pod
			j.evict(victim)
			j.startPod(victim)
			require.Equal(t, 2, j.stepsOn(2).World)
			j.finishes(2)
			j.redidNoStep()
			require.Contains(t, j.lastReport(), `"saved":true`)
		})
	}
}

func TestATrainerWithoutCheckpointsCanSaveByItself(t *testing.T) {
	j := onNewestTorch(t).ask("own-save@0", "own-save@1").start(task{command: "torchrun saves.py trainer", min: 2, max: 2, spares: 1})
	j.evict(j.stepsOn(1).Pod)
	j.stepsOn(2)
	j.finishes(2)
	j.redidNoStep()
}

func TestAPodLeavesWithoutASave(t *testing.T) {
	for name, c := range map[string]struct{ form, variant, said, keepState string }{
		"Lightning without checkpoints":   {"lightning", "no-checkpoints", "", "checkpoint"},
		"the Trainer without checkpoints": {"trainer", "no-checkpoints", "", "checkpoint"},
		"a task that handles SIGTERM":     {"loop", "handler", "", ""},
		"a save that fails":               {"loop", "disk-full", "OSError: no space left", ""},
		"keep-state none":                 {"loop", "", "", "none"},
		"a save that crashes":             {"loop", "crash", "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			j := onNewestTorch(t).ask(c.variant+"@0", c.variant+"@1").start(task{command: "torchrun saves.py " + c.form, min: 2, max: 2, spares: 1, keepState: c.keepState})
			victim := j.pods[j.stepsOn(1).Pod]
			j.evict(j.awaitStep(1).Pod)
			require.Equal(t, 1, j.awaitStep(2).Step)
			require.NotContains(t, j.lastReport(), `"saved"`)
			require.Contains(t, victim.Read("log"), c.said)
			require.NotContains(t, victim.Read("log"), "forcefully exiting", "torch did not have to wait for the rank")
			require.Equal(t, c.variant == "handler", len(j.notes("saved")) > 0)
		})
	}
}

func TestACoordinatorThatIsToldToEndSeesASaveThrough(t *testing.T) {
	j := onNewestTorch(t).start(task{command: "sh -c torchrun saves.py loop; echo done", min: 2, max: 2})
	j.stepsOn(1)
	for _, p := range []*process{j.coordinator, j.pods["worker-0"], j.pods["worker-0"], j.pods["worker-1"]} {
		require.NoError(t, p.Cmd.Process.Signal(syscall.SIGTERM))
	}
	for _, p := range []*process{j.coordinator, j.pods["worker-0"], j.pods["worker-1"]} {
		require.NotZero(t, j.exitCode(p))
	}
	require.Empty(t, j.notes("returned"))
	last := j.awaitNote("steps").Step
	j.start(j.task).await("more steps", func() bool { return j.awaitNote("steps").Step > last })
	j.redidNoStep()
}

func TestASaveOnANoticeIsLikeAPeriodicOne(t *testing.T) {
	for disks, leaders := range map[string]int{"shared": 1, "own-disks": 2} {
		t.Run(disks, func(t *testing.T) {
			j := onNewestTorch(t).ask("hold@step-3").start(task{command: "torchrun interim_saves.py " + disks, min: 2, max: 2})
			j.strike(fault{point: "step-3", rank: 1})
			for _, saved := range j.awaitRanks("saved-3", leaders) {
				require.Subset(t, saved.Files, []string{"checkpoint-3/extra", "checkpoint-3/optimizer.pt", "checkpoint-3/trainer_state.json"})
				for _, file := range saved.Files {
					require.Regexp(t, "^checkpoint-3/", file, "save_total_limit is 1")
				}
			}
		})
	}
}

func TestATrainerThatWouldEndEarlyFails(t *testing.T) {
	attempt := task{command: "torchrun interim_saves.py shared", min: 2, max: 2}
	j := onNewestTorch(t).ask("hold@step-7").start(attempt)
	j.awaitRanks("reached@step-7", 2)
	j.kill("worker-0")
	j.kill("worker-1")
	j.coordinator.SignalAll(syscall.SIGKILL)
	j.exitCode(j.coordinator)
	j.release("step-7")
	attempt.max = 3
	j.start(attempt).fails()
	require.Contains(t, j.pods["worker-0"].Read("message"), "would go on from epoch 0.60, and leave out the data in between")
}
