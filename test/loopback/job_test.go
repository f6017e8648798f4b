//go:build e2e

// Package loopback runs the runtime's program and real torch agents as processes, with no cluster.
package loopback

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/local"
)

var (
	environments = flag.String("environments", "", "folders of Python environments with torch, separated by spaces")
	device       = flag.String("device", "cpu", "what the tasks train on: cpu or cuda")
	thorough     = flag.Bool("thorough", false, "sweep every step in a run of its own, and strike each kind of save 50 times")
	program      string
)

func TestMain(m *testing.M) {
	flag.StringVar(&program, "program", "", "the runtime's program; without it, this checkout's is built")
	if flag.Parse(); program != "" {
		os.Exit(m.Run())
	}
	folder, err := os.MkdirTemp("", "runtime")
	if err != nil {
		log.Fatal(err)
	}
	program = filepath.Join(folder, "flyte-elastic-runtime")
	build := exec.CommandContext(context.Background(), "go", "build", "-o", folder, "../../cmd/flyte-elastic-runtime", "../../cmd/flyte-elastic")
	if output, err := build.CombinedOutput(); err != nil {
		log.Fatalf("%v: %s", err, output)
	}
	code := m.Run()
	_ = os.RemoveAll(folder)
	os.Exit(code)
}

// task is a job's settings. Its command is split at spaces, unless it starts with "sh -c".
type task struct {
	command                string
	min, max, spares       int
	processes, maxRestarts int
	// late is how many of its pods are not there at first.
	late                   int
	cold                   bool
	hangTimeout, keepState string
	env                    []string
	// memoryLimit is each pod's, in MiB.
	memoryLimit int
}

// job adds to the harness of flyte-elastic try what tests need.
type job struct {
	*local.Job
	task
	t           testing.TB
	environment string
	coordinator *process
	pods        map[string]*process
	// These are nil unless the job is onNetwork.
	network         *network
	coordinatorHost *host
}

type process struct {
	*local.Process
	host *host
}

// onEachTorch runs a test in all environments, and onNewestTorch in the last.
func onEachTorch(t *testing.T, test func(*testing.T, *job)) {
	t.Helper()
	require.NotEmpty(t, *environments, "needs -environments")
	for environment := range strings.FieldsSeq(*environments) {
		t.Run(filepath.Base(environment), func(t *testing.T) { test(t, newJob(t, environment)) })
	}
}

func onNewestTorch(t testing.TB) *job {
	t.Helper()
	require.NotEmpty(t, *environments, "needs -environments")
	return newJob(t, (*environments)[strings.LastIndex(*environments, " ")+1:])
}

func newJob(t testing.TB, environment string) *job {
	t.Helper()
	folder, err := os.MkdirTemp("", "job") //nolint:usetesting // a socket's path must be short
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(folder)) })
	j := &job{t: t, environment: environment, pods: map[string]*process{}}
	j.Job, err = local.NewJob(folder, j.install)
	require.NoError(t, err)
	j.Dir = "tasks"
	return j
}

// install also gives the pod a disk of its own.
func (j *job) install(folder string) ([]string, error) {
	err := exec.CommandContext(j.t.Context(), program, "install", folder).Run()
	return []string{filepath.Join(folder, filepath.Base(program))}, errors.Join(err, os.Mkdir(filepath.Join(folder, "disk"), 0o755))
}

func (j *job) start(task task) *job {
	j.t.Helper()
	if j.task = task; task.max > 1 {
		j.startCoordinator()
	}
	for i := range task.max + task.spares - task.late {
		j.startPod(fmt.Sprint("worker-", i))
	}
	return j
}

func (j *job) localTask() local.Task {
	hangTimeout, _ := time.ParseDuration(j.hangTimeout)
	flags := []string{fmt.Sprint("--cold=", j.cold)}
	if j.keepState != "" {
		flags = append(flags, "--keep-state="+j.keepState)
	}
	return local.Task{
		Command: j.words(), Min: j.min, Max: j.max, Spares: j.spares, Processes: j.processes, MaxRestarts: j.maxRestarts,
		HangTimeout: hangTimeout, Flags: flags, Alone: j.max == 1,
	}
}

func (j *job) startCoordinator() {
	j.t.Helper()
	started, err := j.StartCoordinator(j.localTask(), local.Place{Within: j.coordinatorHost.within})
	require.NoError(j.t, err)
	j.coordinator = j.adopt(started, j.coordinatorHost)
}

func (j *job) startPod(name string) {
	j.t.Helper()
	host := j.network.newHost()
	ip, link := host.place()
	env := func(folder string) []string { return append(j.variables(name, folder), "GLOO_SOCKET_IFNAME="+link) }
	started, err := j.StartPod(name, j.localTask(), local.Place{IP: ip, Prefix: j.confinement, Env: env, Within: host.within})
	require.NoError(j.t, err)
	j.pods[name] = j.adopt(started, host)
}

func (j *job) words() []string {
	if script, found := strings.CutPrefix(j.command, "sh -c "); found {
		return []string{"sh", "-c", script}
	}
	return strings.Fields(j.command)
}

func (j *job) variables(pod, folder string) []string {
	return slices.Concat(deviceVariables(), []string{
		"DISK=" + filepath.Join(folder, "disk"), "PATH=" + j.environment + "/bin:/usr/bin:/bin", "HOME=/nonexistent", "PYTHONDONTWRITEBYTECODE=1",
		"OMP_NUM_THREADS=1", "RUN=" + j.Folder, "POD=" + pod,
	}, j.env)
}

// deviceVariables pass on what a machine needs to find its GPU and its Python's packages.
func deviceVariables() []string {
	variables := []string{"DEVICE=" + *device}
	for _, name := range []string{"LD_LIBRARY_PATH", "CUDA_VISIBLE_DEVICES", "PYTHONUSERBASE", "BACKEND", "NCCL_DEBUG"} {
		if value, set := os.LookupEnv(name); set {
			variables = append(variables, name+"="+value)
		}
	}
	return variables
}

// adopt ends a process with the test, and shows its log if that has failed.
func (j *job) adopt(p *local.Process, host *host) *process {
	j.t.Cleanup(func() {
		if p.Kill(); j.t.Failed() {
			j.t.Logf("%s:\n%s", p.Args, p.Read("log"))
		}
	})
	return &process{p, host}
}

func (j *job) file(name string) string { return filepath.Join(j.Folder, name) }

// ask creates files that the task looks for.
func (j *job) ask(files ...string) *job {
	j.t.Helper()
	for _, file := range files {
		j.write(file, "")
	}
	return j
}

func (j *job) read(file string) string {
	j.t.Helper()
	content, err := os.ReadFile(j.file(file))
	require.NoError(j.t, err)
	return string(content)
}

func (j *job) write(file, content string) {
	j.t.Helper()
	require.NoError(j.t, os.MkdirAll(filepath.Dir(j.file(file)), 0o755))
	require.NoError(j.t, os.WriteFile(j.file(file), []byte(content), 0o644))
}

func (j *job) await(what string, done func() bool) {
	j.t.Helper()
	require.Eventually(j.t, done, 2*time.Minute, 20*time.Millisecond, "waiting for %s", what)
}

func (j *job) exitCode(p *process) int {
	j.t.Helper()
	j.await("the end of "+p.Folder, p.HasEnded)
	return p.ProcessState.ExitCode()
}

// note is a line that a rank has recorded.
type note struct {
	Time, Seconds, Value float64
	Pod                  string
	Rank, Step           int
	World                int `json:"WORLD_SIZE"`
	Restarts             int `json:"TORCHELASTIC_RESTART_COUNT"`
	Warm                 bool
	Seed                 uint64
	Files                []string
	Point                string
	PID                  int
}

func (j *job) notes(file string) (notes []note) {
	content, _ := os.ReadFile(j.file(file))
	for line := range bytes.Lines(content) {
		var n note
		if json.Unmarshal(line, &n) == nil {
			notes = append(notes, n)
		}
	}
	return notes
}

func (j *job) awaitNote(file string) note {
	j.t.Helper()
	j.await("a note in "+file, func() bool { return len(j.notes(file)) > 0 })
	notes := j.notes(file)
	return notes[len(notes)-1]
}

// awaitStep returns the first step of a generation, and logs the pause before it.
func (j *job) awaitStep(generation int) note {
	j.t.Helper()
	var (
		steps []note
		i     int
	)
	j.await(fmt.Sprint("a step of generation ", generation), func() bool {
		steps = j.notes("steps")
		i = slices.IndexFunc(steps, func(n note) bool { return n.Restarts == generation-1 })
		return i >= 0
	})
	if i > 0 {
		j.t.Logf("generation %d came after a pause of %.2f s", generation, steps[i].Time-steps[i-1].Time)
	}
	return steps[i]
}

func (j *job) awaitReport(text string) {
	j.t.Helper()
	j.await("a report of "+text, func() bool { return strings.Contains(j.lastReport(), text) })
}

func (j *job) lastReport() string {
	lines := strings.Split(strings.TrimSpace(j.coordinator.Read("log")), "\n")
	return lines[len(lines)-1]
}

// evict returns when the pod has ended.
func (j *job) evict(pod string) {
	j.t.Helper()
	require.NoError(j.t, j.pods[pod].Cmd.Process.Signal(syscall.SIGTERM))
	j.exitCode(j.pods[pod])
	require.Contains(j.t, j.pods[pod].Read("message"), `"exit":"terminated"`)
	delete(j.pods, pod)
}

// kill takes the pod's disk too.
func (j *job) kill(pod string) {
	j.pods[pod].Kill()
	require.NoError(j.t, os.RemoveAll(filepath.Join(j.pods[pod].Folder, "disk")))
	delete(j.pods, pod)
}

// finishes releases the run, and checks that all pods exit 0 and how many generations that took.
func (j *job) finishes(generations int) {
	j.t.Helper()
	j.ask("released")
	for name, pod := range j.pods {
		require.Zero(j.t, j.exitCode(pod), name)
	}
	last := j.awaitNote("returned")
	require.Equal(j.t, generations-1, last.Restarts)
	require.Len(j.t, slices.DeleteFunc(j.notes("returned"), func(n note) bool { return n.Restarts != last.Restarts }), last.World)
}
