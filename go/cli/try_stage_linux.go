package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/plaintext"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/rehearsal"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/supervisor"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/timing"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/setup"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/restart"
	"github.com/flyte-elastic/flyte-elastic/go/local"
	"github.com/flyte-elastic/flyte-elastic/python"
)

// shownBytes is how much of a pod's log an error has.
const shownBytes = 2000

// stage has all runs of one task.
type stage struct {
	task         local.Task
	folder, keep string
	progress     io.Writer
	// patience bounds a run, unless it is 0.
	patience time.Duration
	runs     int
}

// fault strikes rank 0's pod in a step. The zero value is none.
type fault struct {
	step   int
	isKill bool
}

// spares leaves only a kill to shrink a task with a range, since less can be compared at another size.
func (f fault) spares(task local.Task) int {
	if f.step == 0 || task.Max == 1 || f.isKill && task.Min < task.Max {
		return 0
	}
	return 1
}

type finishedRun struct {
	rehearsal.Run
	said report.Report
	took time.Duration
}

// taskError is a run that the task has failed.
type taskError struct{ error }

// compare runs the task undisturbed once more only if that could clear it.
func (s *stage) compare(ctx context.Context, undisturbed rehearsal.Comparison) (rows []tryRow, said report.Report, _ error) {
	repeats, isKnown := true, false
	for _, f := range []fault{{step: max(len(undisturbed)*2/5, 3)}, {step: max(len(undisturbed)*3/5, 3), isKill: true}} {
		row := tryRow{name: map[bool]string{true: "kill", false: "eviction"}[f.isKill]}
		run, err := s.run(ctx, row.name, f)
		if failed := new(taskError); err != nil && !errors.As(err, failed) {
			return nil, said, err
		}
		if said = run.said; len(said.Generations) > 1 {
			row.after = said.Generations[1]
		}
		if row.Finding = undisturbed.Judge(run.Run, repeats); err != nil {
			row.Finding = rehearsal.Finding{Failed: true, Advice: "It did not get through its restart: " + err.Error()}
		}
		if row.IsDoubtful && !isKnown {
			again, err := s.run(ctx, "undisturbed again", fault{})
			if err != nil {
				return nil, said, err
			}
			repeats, isKnown = undisturbed.Repeats(again.Before), true
			row.Finding = undisturbed.Judge(run.Run, repeats)
		}
		row.steps = len(run.Before) + len(run.After) - row.Redone
		rows = append(rows, row)
	}
	return rows, said, nil
}

// performance is one run while it lasts.
type performance struct {
	*stage
	name, trace string
	job         *local.Job
	task        local.Task
	coordinator *local.Process
	// pods are the present ones by name, and all has those that have gone too.
	pods            map[string]*local.Process
	all             []*local.Process
	began, toldAt   time.Time
	said            report.Report
	toldGenerations int
}

func (s *stage) run(ctx context.Context, name string, f fault) (run finishedRun, err error) {
	p, err := s.prepare(name, f)
	if err != nil {
		return run, err
	}
	defer func() { err = errors.Join(err, p.clear()) }()
	if err = p.start(); err == nil && f.step > 0 {
		err = p.strike(ctx, f)
	}
	if err == nil {
		err = p.finish(ctx)
	}
	return p.result(), err
}

func (s *stage) prepare(name string, f fault) (*performance, error) {
	s.runs++
	folder := filepath.Join(s.folder, fmt.Sprint(s.runs))
	own, trace := filepath.Join(folder, "run"), filepath.Join(folder, "trace")
	p := &performance{stage: s, name: name, trace: trace, task: s.task, pods: map[string]*local.Process{}, began: time.Now(), toldAt: time.Now()}
	p.task.Command, p.task.Spares = nil, f.spares(s.task)
	for _, word := range s.task.Command {
		p.task.Command = append(p.task.Command, strings.ReplaceAll(word, runPlaceholder, own))
	}
	p.task.Env = slices.Concat([]string{"OMP_NUM_THREADS=1", "GLOO_SOCKET_IFNAME=lo"}, s.task.Env, []string{
		runVariable + "=" + own, python.TraceVariable + "=" + trace, setup.PlacesVariable + "=" + filepath.Join(folder, "snapshots"),
	})
	self, err := os.Executable()
	if err = errors.Join(err, os.MkdirAll(own, 0o750), os.Mkdir(trace, 0o750)); err != nil {
		return nil, err
	}
	if f.step > 0 {
		if err := errors.Join(os.WriteFile(p.hold(f.step-1), nil, 0o600), os.WriteFile(p.hold(f.step), nil, 0o600)); err != nil {
			return nil, err
		}
	}
	p.job, err = local.NewJob(folder, func(pod string) ([]string, error) { return []string{self, runtimeCommand, pod}, python.Install(pod) })
	return p, err
}

func (p *performance) hold(step int) string { return filepath.Join(p.trace, fmt.Sprint("hold-", step)) }

func (p *performance) tell(format string, args ...any) {
	p.toldAt = time.Now()
	_, _ = fmt.Fprintf(p.progress, "%s, %3.0f s: %s\n", p.name, time.Since(p.began).Seconds(), plaintext.Line(fmt.Sprintf(format, args...)))
}

func (p *performance) start() (err error) {
	p.tell("starting %d pods", p.task.Max+p.task.Spares)
	if p.coordinator, err = p.job.StartCoordinator(p.task, local.Place{}); err != nil {
		return err
	}
	p.all = append(p.all, p.coordinator)
	for i := range p.task.Max + p.task.Spares {
		if err := p.startPod(fmt.Sprint("worker-", i)); err != nil {
			return err
		}
	}
	return nil
}

func (p *performance) startPod(name string) error {
	pod, err := p.job.StartPod(name, p.task, local.Place{})
	if err == nil {
		p.pods[name], p.all = pod, append(p.all, pod)
	}
	return err
}

// strike waits for the spare a step earlier, so that this is no part of the pause.
func (p *performance) strike(ctx context.Context, f fault) error {
	var readyAt time.Time
	err := p.await(ctx, func() bool {
		if readyAt.IsZero() && p.hasReached(f.step-1) && p.said.Workers+p.said.Standby == len(p.pods) {
			readyAt = time.Now()
		}
		return !readyAt.IsZero() && time.Since(readyAt) >= timing.TrySettling
	})
	if err == nil {
		err = os.Remove(p.hold(f.step - 1))
	}
	if err == nil {
		err = p.await(ctx, func() bool { return p.hasReached(f.step) })
	}
	if err != nil {
		return err
	}
	name := p.said.Generations[len(p.said.Generations)-1].RankZero
	victim := p.pods[name]
	delete(p.pods, name)
	if p.tell("%s is %s in step %d", name, map[bool]string{true: "killed", false: "evicted"}[f.isKill], f.step); f.isKill {
		victim.Kill()
	} else if err := p.notify(ctx, victim); err != nil {
		return err
	}
	if err := os.Remove(p.hold(f.step)); err != nil {
		return err
	}
	// As in a cluster, a replacement comes only once the pod has gone. It is of no use while a spare takes over.
	if err := p.await(ctx, victim.HasEnded); err != nil || p.task.Spares > 0 {
		return err
	}
	return p.startPod(name)
}

// notify returns once the ranks know of the notice.
func (p *performance) notify(ctx context.Context, victim *local.Process) error {
	if err := victim.Process.Signal(syscall.SIGTERM); err != nil {
		return err
	}
	sentAt := time.Now()
	return p.await(ctx, func() bool {
		return victim.HasEnded() || strings.Contains(victim.Read("log"), "will save at the next step") || time.Since(sentAt) >= timing.TrySettling
	})
}

func (p *performance) hasReached(step int) bool {
	reached, _ := filepath.Glob(filepath.Join(p.trace, fmt.Sprintf("reached-%d-*", step)))
	return p.said.Training && len(reached) >= p.said.Generations[len(p.said.Generations)-1].Ranks
}

func (p *performance) finish(ctx context.Context) error {
	return p.await(ctx, func() bool {
		ending := p.said.Ending
		return ending != nil && !ending.Failed && p.pods[ending.Pod.Name].HasEnded() && p.pods[ending.Pod.Name].ProcessState.Success()
	})
}

// await returns an error if the run ends first.
func (p *performance) await(ctx context.Context, done func() bool) error {
	for polls := time.Tick(timing.TryPoll); ; {
		failed := p.failedPod()
		p.listen()
		switch ending := p.said.Ending; {
		case done():
			return nil
		case p.said.Detached != "":
			return errors.New("the task trains without the runtime, so a lost worker would end its attempt: " + p.said.Detached)
		case ending != nil && ending.Failed:
			return p.failure(ending.Pod.Name, ending.Traceback)
		case failed != "":
			return p.failure(failed, "")
		case p.patience > 0 && time.Since(p.began) > p.patience:
			return taskError{fmt.Errorf("it had not ended after %s", restart.Span(p.patience))}
		case ending != nil && p.pods[ending.Pod.Name].HasEnded():
			return errors.New("the run ended before its fault: has it found an earlier run's checkpoint, outside " + runPlaceholder + "?")
		}
		select {
		case <-ctx.Done():
			return errInterrupted
		case <-polls:
		}
	}
}

// failedPod returns the name of one that has ended with an error, or before the run has.
func (p *performance) failedPod() string {
	for name, pod := range p.pods {
		if pod.HasEnded() && (!pod.ProcessState.Success() || !strings.Contains(pod.Read("message"), `"ending"`)) {
			return name
		}
	}
	return ""
}

func (p *performance) failure(pod, traceback string) error {
	if process := p.pods[pod]; traceback == "" && process != nil {
		if traceback = plaintext.End(process.Read("log"), shownBytes); process.HasEnded() && process.ProcessState.Success() {
			return taskError{fmt.Errorf("the command ended in %s, and had not started torchrun with the job's %d nodes:\n%s", pod, p.task.Max, traceback)}
		}
	}
	if len(p.said.Generations) == 0 {
		traceback += "\nIt had not come to torch's launcher. The command has to start torchrun, or accelerate launch with --multi_gpu."
	}
	return taskError{fmt.Errorf("the task failed in %s, in the run %q. Fix this error first:\n%s", pod, p.name, strings.TrimSpace(plaintext.Clean(traceback)))}
}

func (p *performance) listen() {
	p.said, _ = report.Latest(p.coordinator.Read("log"))
	for _, g := range p.said.Generations[min(p.toldGenerations, len(p.said.Generations)):] {
		if p.toldGenerations++; g.Cause.Reason != "" {
			p.tell("training starts again with a world size of %d, because %s", g.Ranks, restart.Why(g.Cause))
		}
	}
	if time.Since(p.toldAt) >= timing.TryProgress {
		run := p.result()
		p.tell("%d steps taken", len(run.Before)+len(run.After))
	}
}

func (p *performance) result() finishedRun {
	run := finishedRun{said: p.said, took: time.Since(p.began)}
	run.Inexact = p.said.Inexact
	for i, g := range p.said.Generations {
		steps := rehearsal.ReadSteps(os.DirFS(p.trace), g.Number)
		if hasFault := slices.ContainsFunc(p.said.Generations[:i+1], func(g report.Generation) bool { return g.Cause.IsLoss() }); !hasFault {
			run.Before = append(run.Before, steps...)
			continue
		}
		run.After, run.Resume = append(run.After, steps...), cmp.Or(run.Resume, g.Resume)
		run.IsResized = run.IsResized || len(steps) > 0 && g.Ranks != p.said.Generations[0].Ranks
	}
	return run
}

// clear ends all that the run has started.
func (p *performance) clear() error {
	var errs []error
	for i, process := range p.all {
		if process.Kill(); p.keep != "" {
			file := filepath.Join(p.keep, fmt.Sprintf("%s-%d.log", strings.ReplaceAll(p.name, " ", "-"), i))
			errs = append(errs, os.MkdirAll(p.keep, 0o750), os.WriteFile(file, []byte(process.Read("log")), 0o600))
		}
	}
	endOrphans()
	supervisor.RemoveOpenMPFiles()
	return errors.Join(append(errs, os.RemoveAll(p.job.Folder))...)
}

// endOrphans returns once this process has no child left.
func endOrphans() {
	for err := error(nil); !errors.Is(err, syscall.ECHILD); _, err = syscall.Wait4(-1, nil, 0, nil) {
		for _, orphan := range local.Descendants(os.Getpid()) {
			_ = syscall.Kill(orphan, syscall.SIGKILL)
		}
	}
}
