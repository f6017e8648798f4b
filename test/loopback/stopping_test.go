//go:build e2e

package loopback

import (
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func (j *job) takeAway(pod string, killed bool) {
	j.t.Helper()
	if killed {
		j.kill(pod)
	} else {
		j.evict(pod)
	}
}

// peerOf returns the other pod of the last generation of two.
func (j *job) peerOf(pod string) string {
	j.t.Helper()
	starts := j.awaitRanks("loaded", 2)
	return starts[1-slices.IndexFunc(starts, func(n note) bool { return n.Pod == pod })].Pod
}

func TestASaveUnderWayIsFinished(t *testing.T) {
	for name, c := range map[string]struct {
		kind           string
		itself, killed bool
	}{
		"two files, and a peer is killed":     {kind: "pair", killed: true},
		"two files, and its own pod evicted":  {kind: "pair", itself: true},
		"in place, and a peer is killed":      {kind: "in-place", killed: true},
		"in place, and its own pod evicted":   {kind: "in-place", itself: true},
		"in a child, and its own pod evicted": {kind: "child", itself: true},
	} {
		t.Run(name, func(t *testing.T) {
			j := onNewestTorch(t).ask("saver@0").start(task{command: "torchrun slow_saves.py " + c.kind, min: 2, max: 2, spares: 1})
			victim := j.awaitNote("saving").Pod
			if !c.itself {
				victim = j.peerOf(victim)
			}
			j.takeAway(victim, c.killed)
			j.finishes(2)
			require.GreaterOrEqual(t, j.awaitNote("loaded").Step, 10)
			require.Equal(t, 30, j.awaitNote("returned").Step, "its updates")
		})
	}
}

func TestAHandlersSaveHasItsTimeWhenAPeerIsEvicted(t *testing.T) {
	j := onNewestTorch(t).start(task{command: "torchrun slow_saves.py handler", min: 2, max: 2, spares: 1})
	j.awaitStep(1)
	j.evict(j.awaitRanks("loaded", 2)[1].Pod)
	j.finishes(2)
	require.Positive(t, j.awaitNote("loaded").Step)
}

func TestASaveIsFinishedWhenAnotherRankOfItsPodFails(t *testing.T) {
	j := onNewestTorch(t).ask("saver@0").start(task{command: "torchrun slow_saves.py in-place", min: 1, max: 1, processes: 2, maxRestarts: 1})
	j.awaitNote("saving")
	other, err := os.FindProcess(j.awaitRanks("loaded", 2)[1].PID)
	require.NoError(t, err)
	require.NoError(t, other.Kill())
	j.finishes(2)
	require.Equal(t, 10, j.awaitNote("loaded").Step)
}

// The task itself checks, after each restart, that what it has loaded is whole and of one step.
func TestAPeerIsLostDuringPeriodicSaves(t *testing.T) {
	const cycle = 400 * time.Millisecond // a step and its save take no longer
	moments := map[bool]int{false: 2, true: 50}[*thorough]
	for seed, kind := range []string{"lightning", "trainer", "torch", "distributed"} {
		t.Run(kind, func(t *testing.T) {
			otherFileSystem, err := os.MkdirTemp("/dev/shm", "tmp") //nolint:usetesting // it must be there
			require.NoError(t, err)
			t.Cleanup(func() { require.NoError(t, os.RemoveAll(otherFileSystem)) })
			j := onNewestTorch(t).start(task{command: "torchrun periodic_saves.py " + kind, min: 2, max: 2, spares: 2, env: []string{"TMPDIR=" + otherFileSystem}})
			random, survivor, cutIn := rand.New(rand.NewPCG(uint64(seed), 0)), j.awaitStep(1).Pod, 0
			for generation := 1; generation <= moments; generation++ {
				first := j.awaitStep(generation).Step
				j.await("a whole save", func() bool { return j.awaitNote("steps").Step >= first+2 })
				time.Sleep(time.Duration(random.Int64N(int64(cycle))))
				peer, reached := j.awaitRanks("loaded", 2)[1].Pod, j.awaitNote("steps").Step
				cutIn += j.openWrites(survivor)
				j.takeAway(peer, generation%4 < 2)
				j.startPod(peer)
				require.GreaterOrEqual(t, j.awaitStep(generation+1).Step, reached-2, "only the save under way may be lost")
			}
			j.finishes(moments + 1)
			require.Zero(t, j.openWrites(survivor), "each file that it has begun is whole")
			t.Logf("the survivor was writing a file at %d of %d moments", cutIn, moments)
		})
	}
}

func (j *job) openWrites(pod string) (open int) {
	for _, write := range j.notes("writes") {
		if write.Pod == pod {
			open += map[string]int{"begins": 1, "ends": -1}[write.Point]
		}
	}
	return open
}
