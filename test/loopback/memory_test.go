//go:build e2e

package loopback

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"
)

// cgroupFiles are those of the machine's version.
type cgroupFiles struct{ own, limit, peak string }

func findCgroups(t testing.TB) cgroupFiles {
	t.Helper()
	self, _ := procfs.Self()
	all, err := self.Cgroups()
	require.NoError(t, err)
	if i := slices.IndexFunc(all, func(c procfs.Cgroup) bool { return slices.Contains(c.Controllers, "memory") }); i >= 0 {
		return cgroupFiles{filepath.Join("/sys/fs/cgroup/memory", all[i].Path), "memory.limit_in_bytes", "memory.max_usage_in_bytes"}
	}
	return cgroupFiles{filepath.Join("/sys/fs/cgroup", all[0].Path), "memory.max", "memory.peak"}
}

func (j *job) cgroupOf(podFolder string) string {
	return filepath.Join(findCgroups(j.t).own, filepath.Base(j.Folder)+"-"+filepath.Base(podFolder))
}

// confinement returns the start of a command that runs under the job's memory limit, in a cgroup below the test's own.
func (j *job) confinement(podFolder string) []string {
	if j.memoryLimit == 0 {
		return nil
	}
	cgroup := j.cgroupOf(podFolder)
	j.t.Cleanup(func() {
		j.await("the cgroup's end", func() bool { return os.Remove(cgroup) == nil || !exists(cgroup) })
	})
	limit := []byte(strconv.Itoa(j.memoryLimit << 20))
	if err := errors.Join(os.Mkdir(cgroup, 0o755), os.WriteFile(filepath.Join(cgroup, findCgroups(j.t).limit), limit, 0o644)); err != nil {
		j.t.Skip("cannot limit a pod's memory: ", err)
	}
	return []string{"sh", "-c", `echo $$ >"$0/cgroup.procs" && exec "$@"`, cgroup}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// peak returns the most MiB that any pod has used.
func (j *job) peak() (most int) {
	for _, pod := range j.pods {
		content, err := os.ReadFile(filepath.Join(j.cgroupOf(pod.Folder), findCgroups(j.t).peak))
		require.NoError(j.t, err)
		bytes, err := strconv.Atoi(strings.TrimSpace(string(content)))
		require.NoError(j.t, err)
		most = max(most, bytes>>20)
	}
	return most
}

// mediumTask has 100 MB of state. Its allocator gives all large blocks back, so that its peak is the same in each run.
func mediumTask(env ...string) task {
	return forEpochs("unsaved_loop.py", 2, append(env, "WIDTH=2900", "MALLOC_MMAP_THRESHOLD_=131072")...)
}

// justFitting returns the task with a limit that is 8 MiB above its peak without snapshots.
func justFitting(t *testing.T, task task, files ...string) oracle {
	t.Helper()
	without := task
	without.keepState, without.memoryLimit = "checkpoint", 4096
	j := onNewestTorch(t).ask(files...).start(without)
	j.finishes(1)
	task.memoryLimit = j.peak() + 8
	t.Logf("its limit is %d MiB", task.memoryLimit)
	return oracle{task: task, undisturbed: j.outcome(false)}
}

func TestSnapshotsLeaveATaskThatJustFitsItsMemory(t *testing.T) {
	o := justFitting(t, mediumTask())
	j := o.slowly(t, 0)
	j.awaitReport("has no room for snapshots")
	advice := regexp.MustCompile(fmt.Sprintf(`limit of %dMi has no room for snapshots; (\d+)Mi would do`, o.task.memoryLimit)).FindStringSubmatch(j.lastReport())
	require.NotNil(t, advice, j.lastReport())
	o.endsAlike(j)
	j.finishes(1)

	o.task.memoryLimit, _ = strconv.Atoi(advice[1])
	t.Logf("it is advised to have %d MiB", o.task.memoryLimit)
	require.NotContains(t, o.agreesFromSnapshots(t, evictions("step-6")...).lastReport(), "inexact")
}

func TestSnapshotsGiveWayWhenATasksOwnUseJumps(t *testing.T) {
	o := justFitting(t, mediumTask("GROW=400"), "grow")
	j := o.slowly(t, 0, "step-7")
	j.awaitRanks("reached@step-7", 2)
	require.NotContains(t, j.lastReport(), "inexact", "it has had room until now")
	require.Greater(t, j.peak(), o.task.memoryLimit-300, "snapshots are in the memory that it is about to need")
	j.ask("grow").release("step-7")
	o.endsAlike(j)
	j.finishes(1)
}

func TestSnapshotsAreKeptWhileATaskReadsFiles(t *testing.T) {
	o := consultOn(t, mediumTask("READ=12000"))
	o.task.memoryLimit = 1200
	j := o.slowly(t, 1, "step-5", "has-read")
	j.awaitRanks("reached@step-5", 2)
	j.ask("read").release("step-5")
	victim := j.awaitRanks("reached@has-read", 2)[1].Pod
	require.GreaterOrEqual(t, j.peak(), o.task.memoryLimit-8, "the file has filled the pod's memory")
	j.kill(victim)
	j.release("has-read")
	require.NoError(t, os.Remove(j.file("read")))
	require.LessOrEqual(t, j.redone(2), mostRedone)
	o.endsAlike(j)
}
