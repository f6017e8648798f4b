//go:build e2e

package loopback

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSnapshotsOutliveTheCoordinator(t *testing.T) {
	o := consultOn(t, forEpochs("unsaved_loop.py", 4))
	j := o.slowly(t, 1, "step-12")
	j.stepsOf(0, 1, 2)
	j.coordinator.SignalAll(syscall.SIGKILL)
	j.strike(fault{point: "step-12", killed: true})
	j.startCoordinator()
	j.startPod(j.notes("steps-0")[0].Pod)
	require.LessOrEqual(t, j.redone(2), mostRedone, "they were taken without it")
	o.endsAlike(j)
}

func TestSnapshotsWhenBothPodsGoAtOnce(t *testing.T) {
	o := consultOn(t, forEpochs("unsaved_loop.py", 2))
	ranks := func(t *testing.T) (*job, []note) {
		j := o.slowly(t, 2, "step-6")
		j.awaitReport(`"standby":2`)
		return j, j.awaitRanks("reached@step-6", 2)
	}
	t.Run("with a notice, they are handed over", func(t *testing.T) {
		j, all := ranks(t)
		require.NoError(t, j.pods[all[1].Pod].Cmd.Process.Signal(syscall.SIGTERM))
		j.strike(fault{point: "step-6"})
		j.exitCode(j.pods[all[1].Pod])
		delete(j.pods, all[1].Pod)
		require.Zero(t, j.redone(2))
		o.endsAlike(j)
	})
	t.Run("without one, none is whole", func(t *testing.T) {
		j, all := ranks(t)
		j.pods[all[1].Pod].SignalAll(syscall.SIGSTOP)
		j.strike(fault{point: "step-6", killed: true})
		j.kill(all[1].Pod)
		o.endsAlike(j)
		require.NotContains(t, j.logs(), "resuming from the snapshot")
	})
}

// Its links take some seconds over a part, so the pod dies in the middle of one.
func TestSnapshotsWhenAHolderDies(t *testing.T) {
	o := consultOn(t, forEpochs("unsaved_loop.py", 4, "WIDTH=600"))
	const bytesPerSecond = 1500 << 10
	t.Run("during a copy", func(t *testing.T) {
		j := o.slowly(t, 1, "step-6")
		victim := j.awaitRanks("reached@step-6", 2)[0].Pod
		j.onOwnNetworks().pods[victim].host.slow(bytesPerSecond)
		j.notifyAmong(j.max, fault{point: "step-6"})
		j.await("the copy", func() bool { return j.pods[victim].host.isSending() })
		j.kill(victim)
		require.LessOrEqual(t, j.redone(2), mostRedone)
		o.endsAlike(j)
	})
	t.Run("during a restore", func(t *testing.T) {
		j := o.slowly(t, 0, "step-6")
		all := j.awaitRanks("reached@step-6", 2)
		source := j.onOwnNetworks().pods[all[1].Pod]
		source.host.slow(bytesPerSecond)
		j.startPod(j.strike(fault{point: "step-6", killed: true}))
		j.awaitReport(`"number":2`)
		j.kill(all[1].Pod)
		j.startPod(all[1].Pod)
		o.endsAlike(j)
	})
}

func (j *job) onOwnNetworks() *job {
	if j.network == nil {
		j.t.Skip("network namespaces need root")
	}
	return j
}

// nextAttempt starts the task in new pods, and tells them the places of these attempts.
func (j *job) nextAttempt(task task, places ...string) {
	j.t.Helper()
	for i, place := range places {
		places[i] = j.file(place)
	}
	clear(j.pods)
	require.NoError(j.t, os.RemoveAll(j.file("steps-0")))
	task.env = append(task.env, "FLYTE_ELASTIC_SNAPSHOT_PLACES="+strings.Join(places, "\n"))
	j.start(task)
}

func TestSnapshotsOutliveTheAttempt(t *testing.T) {
	task := forEpochs("unsaved_trainer.py best", 2)
	task.min, task.max = 1, 1
	o := consultOn(t, task)
	j := onNewestTorch(t).ask("hold@step-14")
	j.nextAttempt(task, "first")
	j.strike(fault{point: "step-14"})
	j.nextAttempt(task, "third", "second", "first")
	require.Equal(t, 15, j.stepsOf(0, 1, 1)[0].Step)
	o.endsAlike(j)
	require.Contains(t, j.logs(), "resuming from the snapshot of step 14, in the blob store")
}

func TestSnapshotsInTheBlobStoreAreNotUsed(t *testing.T) {
	task := forEpochs("unsaved_loop.py", 2)
	task.min, task.max = 1, 1
	o := consultOn(t, task)
	stored := func(t *testing.T) *job {
		j := onNewestTorch(t).ask("hold@step-4")
		j.nextAttempt(task, "first")
		j.strike(fault{point: "step-4"})
		return j
	}
	t.Run("after an error", func(t *testing.T) {
		j := stored(t).ask("raises")
		j.nextAttempt(task, "second", "first")
		require.Equal(t, 5, j.stepsOf(0, 1, 1)[0].Step)
		require.NotZero(t, j.exitCode(j.pods["worker-0"]))
		require.NoError(t, os.Remove(j.file("raises")))
		j.nextAttempt(task, "third", "second", "first")
		require.Equal(t, 1, j.stepsOf(0, 1, 1)[0].Step)
	})
	t.Run("if they are damaged", func(t *testing.T) {
		j := stored(t)
		pieces, _ := filepath.Glob(j.file("first/*/own-0/0.weights"))
		require.Len(t, pieces, 1)
		content, err := os.ReadFile(pieces[0])
		require.NoError(t, err)
		content[len(content)/2]++
		require.NoError(t, os.WriteFile(pieces[0], content, 0o644))
		j.nextAttempt(task, "second", "first")
		require.Equal(t, 1, j.stepsOf(0, 2, 1)[0].Step)
		o.endsAlike(j)
		require.Contains(t, j.logs(), "could not restore the snapshot")
	})
}

func TestASpareHasTheCompileCacheBeforeItIsNeeded(t *testing.T) {
	j := oracle{task: forEpochs("unsaved_loop.py compiled", 2, "TORCHINDUCTOR_COMPILE_THREADS=1")}.slowly(t, 1, "step-3")
	compiled := func(pod *process) (names []string) {
		files, _ := filepath.Glob(filepath.Join(pod.Folder, "tmp/torchinductor_*/*/*.so"))
		for _, file := range files {
			names = append(names, filepath.Base(file))
		}
		return names
	}
	all := j.awaitRanks("reached@step-3", 2)
	wanted := compiled(j.pods[all[0].Pod])
	require.NotEmpty(t, wanted)
	var spare *process
	for name, pod := range j.pods {
		if name != all[0].Pod && name != all[1].Pod {
			spare = pod
		}
	}
	j.await("the spare's cache", func() bool { return len(compiled(spare)) >= len(wanted) })
	j.strike(fault{point: "step-3"})
	steps := j.stepsOf(0, 2, 2)
	first := j.stepsOf(0, 1, 2)
	t.Logf("the first step took %.1f s, and the spare's %.1f s", first[1].Time-first[0].Time, steps[1].Time-steps[0].Time)
	require.ElementsMatch(t, wanted, compiled(spare), "it has had nothing more to compile")
	j.finishes(2)
}
