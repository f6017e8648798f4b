//go:build e2e

package loopback

import (
	"bufio"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// holdings are what a pod takes up.
type holdings struct{ Processes, SharedFiles, TemporaryFiles, TemporaryBytes int }

var openMPFile = regexp.MustCompile(`^__KMP_REGISTERED_LIB_(\d+)`)

// holdings is given all processes that the pod has had. The pods share /dev/shm, where the others have only OpenMP's files.
func (p *process) holdings(everHad []int) holdings {
	h := holdings{Processes: len(p.Family())}
	shared, _ := os.ReadDir("/dev/shm")
	for _, file := range shared {
		owner := openMPFile.FindStringSubmatch(file.Name())
		if owner == nil || slices.ContainsFunc(everHad, func(pid int) bool { return strconv.Itoa(pid) == owner[1] }) {
			h.SharedFiles++
		}
	}
	_ = filepath.Walk(filepath.Join(p.Folder, "tmp"), func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			h.TemporaryFiles, h.TemporaryBytes = h.TemporaryFiles+1, h.TemporaryBytes+int(info.Size())
		}
		return nil
	})
	return h
}

func (h holdings) within(limit holdings) bool {
	return h.Processes <= limit.Processes && h.SharedFiles <= limit.SharedFiles &&
		h.TemporaryFiles <= limit.TemporaryFiles && h.TemporaryBytes <= limit.TemporaryBytes
}

// settledHoldings waits for the helper that removes the last generation's shared memory, which lingers for 2 s.
func (j *job) settledHoldings(p *process, everHad []int) holdings {
	last, since := p.holdings(everHad), time.Now()
	j.await("a pod that has settled", func() bool {
		if now := p.holdings(everHad); now != last {
			last, since = now, time.Now()
		}
		return time.Since(since) > 3*time.Second
	})
	return last
}

func TestRestartsLeaveNothingBehind(t *testing.T) {
	restarts := map[bool]int{false: 3, true: 30}[*thorough]
	for name, command := range map[string]string{"a script": "torchrun leftovers.py", "a function": "python leftovers.py spawn"} {
		t.Run(name, func(t *testing.T) {
			j := onNewestTorch(t).ask("workers", "checkpoint@0").start(task{command: command, min: 2, max: 2, spares: 1})
			survivor := j.pods[j.awaitStep(1).Pod]
			first, everHad := holdings{}, []int(nil)
			for restart := 1; restart <= restarts; restart++ {
				everHad = append(everHad, survivor.Family()...)
				peer := j.awaitRanks("starts", 2)[1].Pod
				j.takeAway(peer, restart%2 == 0 && name == "a script") // a killed pod's own semaphores would stay
				j.startPod(peer)
				if j.awaitStep(restart + 1); restart == 1 {
					first = j.settledHoldings(survivor, append(everHad, survivor.Family()...))
				}
			}
			last := j.settledHoldings(survivor, append(everHad, survivor.Family()...))
			t.Logf("after 1 restart: %+v; after %d: %+v", first, restarts, last)
			left, _ := filepath.Glob(filepath.Join(survivor.Folder, "tmp", "*", "*"))
			require.True(t, last.within(first), left)
			j.finishes(restarts + 1)
		})
	}
}

func TestADeadRanksWorkersEndBeforeTheNextGeneration(t *testing.T) {
	for name, command := range map[string]string{"a script": "torchrun leftovers.py", "a function": "python leftovers.py spawn"} {
		t.Run(name, func(t *testing.T) {
			j := onNewestTorch(t).ask("workers").start(task{command: command, min: 1, max: 1, maxRestarts: 1})
			j.awaitStep(1)
			j.ask("abort@0").awaitStep(2)
			j.finishes(2)
			before, after := j.notes("prepared")[0], j.notes("prepared")[1]
			require.Empty(t, after.Files, "the workers that are still there")
			if *device == "cuda" {
				require.InDelta(t, before.Step, after.Step, 256, "the MiB in use on the GPU, where the dead rank had 1024")
			}
		})
	}
}

func TestAnExtensionWhoseBuildWasCutShortIsBuiltAgain(t *testing.T) {
	j := onNewestTorch(t).start(task{command: "torchrun extension.py", min: 1, max: 2})
	j.await("the compiler", func() bool { _, err := os.Stat(j.file("compiling")); return err == nil })
	j.kill("worker-1")
	require.Equal(t, 1, j.awaitNote("built").Restarts)
	j.finishes(2)
}

// anonymousMiB counts a page that several of the pod's processes share once, as its cgroup would.
func (p *process) anonymousMiB() int {
	total := 0
	for _, pid := range p.Family() {
		file, err := os.Open(fmt.Sprintf("/proc/%d/smaps_rollup", pid))
		for lines := bufio.NewScanner(file); err == nil && lines.Scan(); {
			var kiB int
			_, _ = fmt.Sscanf(lines.Text(), "Pss_Anon: %d", &kiB)
			total += kiB
		}
		_ = file.Close()
	}
	return total >> 10
}

func TestAWarmRankTakesNoMoreMemoryAsItEnds(t *testing.T) {
	j := onNewestTorch(t).start(task{command: "torchrun saves.py lightning", min: 1, max: 1})
	j.stepsOn(1)
	pod := j.pods["worker-0"]
	training, peak := pod.anonymousMiB(), 0
	j.ask("released").await("the pod's end", func() bool {
		peak = max(peak, pod.anonymousMiB())
		return pod.HasEnded()
	})
	j.finishes(1)
	require.InDelta(t, training, peak, 30)
}
