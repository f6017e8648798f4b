//go:build e2e

package loopback

import (
	"os"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

const torchrun = "torchrun steps.py"

func TestASpareTakesOver(t *testing.T) {
	for name, command := range map[string]string{"torchrun": torchrun, "spawn": "python functions.py spawn", "fork": "python functions.py fork"} {
		t.Run(name, func(t *testing.T) {
			onEachTorch(t, func(t *testing.T, j *job) {
				j.start(task{command: command, min: 2, max: 2, spares: 2})
				j.awaitReport(`"standby":2`)
				j.evict(j.awaitStep(1).Pod)
				j.kill(j.awaitStep(2).Pod)
				rankZero := j.awaitStep(3).Pod
				j.finishes(3)
				require.Equal(t, name != "fork", j.awaitNote("starts").Warm)
				if name != "torchrun" {
					require.Contains(t, j.pods[rankZero].Read("log"), "results: [(0, 42)]")
				}
			})
		})
	}
}

func TestEachFormOfCommandOutlivesAnEviction(t *testing.T) {
	for name, form := range map[string]struct {
		task
		warm bool
	}{
		"a module":       {task{command: "python -m torch.distributed.run -m steps", processes: 2}, true},
		"behind a shell": {task{command: "sh -c torchrun steps.py; echo done"}, true},
		"--no-python":    {task{command: "torchrun --no-python python steps.py"}, false},
		"cold":           {task{command: "python functions.py spawn", processes: 2, cold: true}, false},
		"accelerate": {task{command: "sh -c accelerate launch --multi_gpu --num_machines 2 --num_processes 2 --machine_rank 1 " +
			"--rdzv_backend c10d --main_process_ip 127.0.0.1 --main_process_port ${PET_RDZV_ENDPOINT#*:} steps.py"}, true},
	} {
		t.Run(name, func(t *testing.T) {
			form.min, form.max = 2, 2
			j := onNewestTorch(t).start(form.task)
			victim := j.awaitStep(1).Pod
			j.evict(victim)
			j.startPod(victim)
			require.Equal(t, 2*max(form.processes, 1), j.awaitStep(2).World)
			j.finishes(2)
			seeds := map[uint64]bool{}
			for _, start := range j.notes("starts") {
				require.Equal(t, form.warm, start.Warm)
				seeds[start.Seed] = true
			}
			require.Len(t, seeds, len(j.notes("starts")), "each rank has a seed of its own")
		})
	}
}

func TestTheReleasedLoopStillResumes(t *testing.T) {
	j := onNewestTorch(t).ask("hold@step-7").start(task{command: "torchrun run_example.py released.train", min: 2, max: 2, spares: 1})
	j.strike(fault{point: "step-7", killed: true})
	j.finishes(2)
	require.Equal(t, 6, j.awaitStep(2).Step)
}

func TestTheWorldShrinksAndGrows(t *testing.T) {
	j := onNewestTorch(t).start(task{command: torchrun, min: 2, max: 3})
	victim := j.awaitStep(1).Pod
	j.evict(victim)
	require.Equal(t, 2, j.awaitStep(2).World)
	j.startPod(victim)
	require.Equal(t, 3, j.awaitStep(3).World)
	j.awaitReport(`"reason":"joined"`)
	j.finishes(3)
}

func TestAFrozenPodIsLeftOutAndComesBackAsASpare(t *testing.T) {
	j := onNewestTorch(t).start(task{command: torchrun, min: 2, max: 2, spares: 1})
	j.awaitReport(`"standby":1`)
	frozen := j.pods[j.awaitStep(1).Pod]
	frozen.SignalAll(syscall.SIGSTOP)
	j.awaitStep(2)
	j.awaitReport(`"reason":"silent"`)
	frozen.SignalAll(syscall.SIGCONT)
	j.awaitReport(`"standby":1`)
	j.finishes(2)
	require.Contains(t, frozen.Read("message"), `"exit":"dismissed"`)
}

func TestTrainingOutlivesItsCoordinator(t *testing.T) {
	j := onNewestTorch(t).start(task{command: torchrun, min: 2, max: 2, spares: 2})
	j.awaitReport(`"standby":2`)
	victim := j.awaitStep(1).Pod

	require.NoError(t, j.coordinator.Cmd.Process.Signal(syscall.SIGTERM))
	require.Equal(t, 143, j.exitCode(j.coordinator))
	j.startCoordinator()
	j.awaitReport(`"training":true,"workers":2,"standby":2`)
	require.Len(t, j.notes("starts"), 2, "nobody was restarted")
	j.evict(victim)
	victim = j.awaitStep(2).Pod

	j.coordinator.SignalAll(syscall.SIGKILL)
	j.evict(victim)
	j.startCoordinator()
	j.awaitStep(3)
	j.finishes(3)
}

func TestALastSaveThatIsCutShortIsRedone(t *testing.T) {
	j := onNewestTorch(t).ask("slow-save@0", "released").start(task{command: "python functions.py spawn", min: 1, max: 2})
	j.awaitNote("returned")
	j.evict(j.awaitNote("saving").Pod)
	j.finishes(2)
	require.Zero(t, j.awaitNote("returned").Rank)
}

func TestARankThatHandlesSIGTERMGetsItsTime(t *testing.T) {
	j := onNewestTorch(t).ask("handler@0").start(task{command: "sh -c torchrun steps.py; echo done", min: 1, max: 2})
	j.evict(j.awaitStep(1).Pod)
	require.Less(t, j.awaitNote("saved").Time, j.awaitStep(2).Time)
	j.finishes(2)
}

func TestASurvivorFinishesTheFileThatItIsSaving(t *testing.T) {
	j := onNewestTorch(t).start(task{command: torchrun, min: 1, max: 2})
	size := func() int64 {
		if info, err := os.Stat(j.file("model")); err == nil {
			return info.Size()
		}
		return 0
	}
	j.awaitStep(1)
	j.ask("large-save@0").await("the save to begin", func() bool { return size() > 0 })
	j.kill("worker-1")
	j.awaitStep(2)
	require.EqualValues(t, 20<<20, size())
	j.finishes(2)
}

func TestACheckpointThatIsCutShortIsNeverRestored(t *testing.T) {
	for fault, stepsKept := range map[string]int{"stall-upload": -1, "stall-copy": 0} {
		t.Run(fault, func(t *testing.T) {
			j := onNewestTorch(t)
			j.startFromCheckpoint()
			require.Equal(t, []string{"100", "100"}, j.awaitNote("restored").Files)
			j.await("some saves", func() bool { return len(j.notes("steps")) > 3 })
			stalled := j.ask(fault + "@0").awaitNote("stalled")
			j.kill(stalled.Pod)
			j.awaitStep(2)
			require.Equal(t, slices.Repeat([]string{plus(t, stalled.Files[0], stepsKept)}, 2), j.awaitNote("restored").Files)
			j.finishes(2)
		})
	}
}

func (j *job) startFromCheckpoint() {
	j.write("attempt-0/model", "100")
	j.write("attempt-0/parts/optimizer", "100")
	j.start(task{command: "torchrun checkpoints.py", min: 1, max: 2})
}

func TestAThawedRanksCheckpointReplacesNoNewerOne(t *testing.T) {
	for _, fault := range []string{"stall-upload", "stall-copy"} {
		t.Run(fault, func(t *testing.T) {
			j := onNewestTorch(t)
			j.startFromCheckpoint()
			j.awaitStep(1)
			stalled := j.ask(fault + "@0").awaitNote("stalled")
			frozen := j.pods[stalled.Pod]
			frozen.SignalAll(syscall.SIGSTOP)
			delete(j.pods, stalled.Pod)
			j.awaitStep(2)
			steps := len(j.notes("steps"))
			j.await("five saves", func() bool { return len(j.notes("steps")) > steps+5 })
			j.finishes(2)
			saved := func() []string { return []string{j.read("attempt-1/model"), j.read("attempt-1/parts/optimizer")} }
			newest := saved()

			// The rank alone wakes up, as it may before its supervisor has learnt anything.
			require.NoError(t, syscall.Kill(stalled.PID, syscall.SIGCONT))
			j.ask("thawed").awaitNote("woken")
			require.Equal(t, newest, saved())
		})
	}
}

func TestARankIsNotRefusedByALateRankZero(t *testing.T) {
	onEachTorch(t, func(t *testing.T, j *job) {
		j.ask("dawdler@0").start(task{command: torchrun, min: 2, max: 2, env: []string{"TORCH_CPP_LOG_LEVEL=INFO", "TORCH_DISTRIBUTED_DEBUG=DETAIL"}})
		j.finishes(1)
		require.Contains(t, j.pods["worker-1"].Read("log"), "The client socket has connected")
		require.NotContains(t, j.pods["worker-1"].Read("log"), "is not yet listening")
	})
}
