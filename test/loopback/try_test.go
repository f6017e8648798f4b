//go:build e2e

package loopback

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"
)

// asNobody runs a command without root. The environment is in root's home, so a mount namespace of its own shows only that there.
const asNobody = `mount --bind "$0" view && mount -t tmpfs tmpfs "$ROOT_HOME" && mkdir -p "$0" && mount --bind view "$0" &&
exec setpriv --reuid 65534 --regid 65534 --clear-groups "$@"`

// try returns the command, in a folder that has only the program and the tasks.
func (j *job) try(line string) *exec.Cmd {
	j.t.Helper()
	copying := `mkdir -m 777 "$0/tmp" "$0/view" && cp -r "$1" ../../examples/*.py tasks/flawed_loop.py ../e2e/tasks/flytekitplugins "$0" && chmod -R a+rX "$0"`
	require.NoError(j.t, exec.CommandContext(j.t.Context(), "sh", "-c", copying, j.Folder, filepath.Join(filepath.Dir(program), "flyte-elastic")).Run())
	words := append([]string{j.file("flyte-elastic"), "try"}, strings.Fields(line)...)
	if os.Geteuid() == 0 {
		words = append([]string{"unshare", "--mount", "sh", "-c", asNobody, j.environment}, words...)
	}
	command := exec.CommandContext(j.t.Context(), words[0], words[1:]...)
	command.Dir, command.Env = j.Folder, []string{
		"PATH=" + j.environment + "/bin:/usr/bin:/bin", "TMPDIR=" + j.file("tmp"), "HOME=/nonexistent", "ROOT_HOME=" + os.Getenv("HOME"), "PYTHONPATH=" + j.Folder,
	}
	return command
}

// leavesNothing looks for files, and for processes that run in the job's folder.
func (j *job) leavesNothing() {
	j.t.Helper()
	left, err := os.ReadDir(j.file("tmp"))
	require.NoError(j.t, err)
	require.Empty(j.t, left)
	all, err := procfs.AllProcs()
	require.NoError(j.t, err)
	for _, p := range all {
		folder, _ := p.Cwd()
		require.NotEqual(j.t, j.Folder, folder, "process %d", p.PID)
	}
}

func (j *job) tries(line string, code int, patterns ...string) {
	j.t.Helper()
	command := j.try(line)
	output, _ := command.CombinedOutput()
	j.t.Logf("%s", output)
	require.Equal(j.t, code, command.ProcessState.ExitCode())
	for _, pattern := range patterns {
		require.Regexp(j.t, "(?m)"+pattern, regexp.MustCompile(`  +`).ReplaceAllString(string(output), " | "))
	}
	j.leavesNothing()
}

func TestTryPassesTheExamples(t *testing.T) {
	const exact = `^eviction \| 60 \| .* s \| 0 \| a snapshot in memory \| same \| same\nkill \| 60 \| .* s \| \d+ \| a snapshot in memory \| same \| same$`
	for name, c := range map[string]struct{ line, want string }{
		"loop":      {"torchrun loop.py", strings.ReplaceAll(exact, "60", "40")},
		"train":     {"torchrun train.py --steps 30 --checkpoint {run}/model.pt", `^kill \| 30 \| .* s \| 2 \| its own checkpoint \| same \| same$`},
		"flytekit":  {"flytekit_task.py fit --steps 30 --checkpoint {run}/model.pt", `^eviction .* same \| same(?s:.*)^Note: Its global batch changes with the number of workers`},
		"lightning": {"lightning_task.py fit --steps 60 --checkpoint {run}", exact},
		"trainer":   {"trainer_task.py fit --steps 60 --checkpoint {run}", exact},
	} {
		t.Run(name, func(t *testing.T) {
			onNewestTorch(t).tries(c.line, 0, c.want, "^Ranks start warm", "^The task survives an eviction and a kill")
		})
	}
}

func TestTryNamesALoopsFlaw(t *testing.T) {
	for flaw, want := range map[string]string{
		"forgets":   `^kill \| 30 \| .* s \| 17 \| zero (?s:.*)It began again from zero, after 17 steps. Go through its steps with flyte_elastic.resumable`,
		"rewinds":   "It resumed with the weights of step 15, but step 16 had other samples. Restore its place in the data",
		"momentum":  "its weights alone(?s:.*)It resumed with the weights of step 15, but its optimizer began anew",
		"divides":   `in the run "undisturbed". Fix this error first:(?s:.*)flawed_loop.py(?s:.*)ZeroDivisionError`,
		"misspells": `It did not get through its restart(?s:.*)KeyError: 'steps'`,
	} {
		t.Run(flaw, func(t *testing.T) { onNewestTorch(t).tries("torchrun flawed_loop.py {run}/saved "+flaw, 1, want) })
	}
}

func TestTryDoesNotFailATaskWithNoSeed(t *testing.T) {
	onNewestTorch(t).tries("torchrun flawed_loop.py {run}/saved unseeded", 0, `cannot be compared \| cannot be compared$`, "^Note: Two undisturbed runs differ", "was not compared")
}

func TestTryPassesALoopWithDistributedCheckpointsAndEndsItsViewer(t *testing.T) {
	onNewestTorch(t).tries("torchrun flawed_loop.py {run}/saved distributed", 0, `^kill \| 30 \| .* s \| 2 \| its own checkpoint \| same \| same$`)
}

func TestTryNamesAMistakeInItsCommand(t *testing.T) {
	onNewestTorch(t).tries("lightning_task.py fitt", 2, "has no task fitt")
	onNewestTorch(t).tries("--nodes 1:2 torchrun --nnodes 2 loop.py", 2, "the task has a size of its own")
	onNewestTorch(t).tries("python train.py --steps 9 --checkpoint {run}/saved", 1, "The command has to start torchrun")
}

func TestTryLeavesNothingWhenItIsInterrupted(t *testing.T) {
	j := onNewestTorch(t)
	command := j.try("torchrun flawed_loop.py {run}/saved none")
	progress, err := command.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, command.Start())
	for lines := bufio.NewScanner(progress); lines.Scan(); {
		if strings.Contains(lines.Text(), "is evicted") {
			require.NoError(t, command.Process.Signal(syscall.SIGINT))
		}
	}
	require.Error(t, command.Wait())
	require.Equal(t, 130, command.ProcessState.ExitCode())
	j.leavesNothing()
}
