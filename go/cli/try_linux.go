package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"github.com/flyte-elastic/flyte-elastic/go/inpod"
	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/command"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/rehearsal"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/timing"
	"github.com/flyte-elastic/flyte-elastic/go/local"
	"github.com/flyte-elastic/flyte-elastic/python"
)

// minSteps leaves a step before the two at which a fault is prepared, and one after them.
const minSteps = 5

func runRuntime(ctx context.Context, args []string) int { return inpod.RunFrom(ctx, args[0], args[1:]) }

func (f *tryFlags) rehearse(ctx context.Context, words []string, out, progress io.Writer) (err error) {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil { // so that it can end what a task leaves running
		return err
	}
	folder, err := os.MkdirTemp("", "try")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(folder)) }()
	task, err := f.taskOf(ctx, words, folder)
	if err != nil {
		return misuse{err}
	}
	_, _ = fmt.Fprintf(progress, "Each run has a fresh folder, %s or $%s. Any other path is shared between the runs, so a checkpoint there would spoil them.\n",
		runPlaceholder, runVariable)
	s := &stage{task: task, folder: folder, keep: f.keep, progress: progress}
	first, err := s.run(ctx, "undisturbed", fault{})
	if err != nil {
		return err
	}
	undisturbed := rehearsal.Comparison(first.Before)
	if len(undisturbed) < minSteps {
		return fmt.Errorf("the task took %d steps, and try needs %d or more. Has it found an earlier run's checkpoint? "+
			"Only the steps of torch's optimizers are seen, and not where they are compiled", len(undisturbed), minSteps)
	}
	s.patience = 10*first.took + timing.TryPatience
	rows, said, err := s.compare(ctx, undisturbed)
	if err != nil {
		return err
	}
	return printRehearsal(out, append([]tryRow{{name: "undisturbed", steps: len(undisturbed)}}, rows...), said)
}

func (f *tryFlags) taskOf(ctx context.Context, words []string, folder string) (task local.Task, err error) {
	task.Command, task.Env = words, os.Environ()
	nodes := cmp.Or(f.nodes, "2")
	if strings.HasSuffix(words[0], ".py") {
		if task.Command, nodes, err = flytekitTask(ctx, words, folder); err != nil {
			return task, err
		}
	} else if _, err := exec.LookPath(words[0]); err != nil {
		return task, fmt.Errorf("%w. Activate the Python environment that has the task's torch", err)
	}
	torchrun := command.TorchrunOf(&corev1.Container{Command: words})
	if _, alone := torchrun.Standalone(); alone {
		nodes = "1"
	}
	if written := torchrun.Command[command.Nodes]; written.Known() {
		nodes = written.Value
	}
	task.Min, task.Max, err = readNodes(nodes)
	if low, high, _ := readNodes(f.nodes); err == nil && f.nodes != "" && (low != task.Min || high != task.Max) {
		return task, fmt.Errorf("--nodes is %s, but the task has a size of its own, %s: change that instead", f.nodes, nodes)
	}
	return task, err
}

// flytekitTask returns the command that runs one, and its nodes.
func flytekitTask(ctx context.Context, words []string, folder string) ([]string, string, error) {
	if len(words) < 2 || strings.HasPrefix(words[1], "-") {
		return nil, "", fmt.Errorf("name a flytekit task after %s, or put torchrun before it", words[0])
	}
	if _, err := os.Stat(words[0]); err != nil {
		return nil, "", err
	}
	interpreter, err := exec.LookPath("python")
	if err != nil {
		interpreter = "python3"
	}
	if err := python.Install(folder); err != nil {
		return nil, "", err
	}
	line := append([]string{interpreter, "-m", python.FlytekitLauncher}, words...)
	ask := exec.CommandContext(ctx, line[0], line[1:]...) //nolint:gosec // the user's own task
	ask.Env = append(os.Environ(), "PYTHONPATH="+python.SearchPath(folder, os.Getenv("PYTHONPATH")), runVariable+"=", "TMPDIR="+folder)
	var complaints strings.Builder
	ask.Stderr = &complaints
	printed, err := ask.Output()
	if lines := strings.Fields(string(printed)); err == nil && len(lines) > 0 {
		return line, lines[len(lines)-1], nil
	}
	if ctx.Err() != nil {
		return nil, "", errInterrupted
	}
	return nil, "", fmt.Errorf("%s cannot be run with %s: %w\n%s", filepath.Base(words[0]), interpreter, err, strings.TrimSpace(complaints.String()))
}
