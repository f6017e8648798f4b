//go:build e2e

// Package loopback runs the runtime's program and real torch agents as processes, with no cluster.
package loopback

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"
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
	if output, err := exec.CommandContext(context.Background(), "go", "build", "-o", program, "../../cmd/flyte-elastic-runtime").CombinedOutput(); err != nil {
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
	// runtime is another build of the program. memoryLimit is each pod's, in MiB.
	runtime     string
	memoryLimit int
}

// job plays Kubernetes.
type job struct {
	task
	t                   testing.TB
	environment, folder string
	address, rendezvous string
	coordinator         *process
	pods                map[string]*process
	started             int
	// These are nil unless the job is onNetwork.
	network         *network
	coordinatorHost *host
}

type process struct {
	*exec.Cmd
	// folder has its log. A pod's also has its own disk, and its temporary files.
	folder string
	ended  chan struct{}
	host   *host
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
	return &job{t: t, environment: environment, folder: folder, address: freeAddress(t), rendezvous: freeAddress(t), pods: map[string]*process{}}
}

func freeAddress(t testing.TB) string {
	t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(t, err)
	require.NoError(t, listener.Close())
	return listener.Addr().String()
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

func (j *job) startCoordinator() {
	j.coordinator = j.run(j.coordinatorHost, j.newFolder(), []string{"FLYTE_ELASTIC_TOKEN=secret"}, cmp.Or(j.runtime, program), "coordinate", "--listen", j.address, fmt.Sprint("--workers=", j.max+j.spares), j.hangFlag())
}

func (j *job) hangFlag() string { return "--hang-timeout=" + cmp.Or(j.hangTimeout, "0") }

func (j *job) newFolder() string {
	j.started++
	folder := j.file(fmt.Sprint("process-", j.started))
	require.NoError(j.t, errors.Join(os.MkdirAll(filepath.Join(folder, "disk"), 0o755), os.Mkdir(filepath.Join(folder, "tmp"), 0o755)))
	return folder
}

func (j *job) startPod(name string) {
	j.t.Helper()
	folder := j.newFolder()
	require.NoError(j.t, exec.CommandContext(j.t.Context(), cmp.Or(j.runtime, program), "install", folder).Run())
	_, port, _ := net.SplitHostPort(j.rendezvous)
	args := []string{
		filepath.Join(folder, filepath.Base(program)), "supervise", "--termination-log=" + filepath.Join(folder, "message"),
		"--rendezvous-port=" + port, fmt.Sprint("--max-workers=", j.max), fmt.Sprint("--cold=", j.cold), j.hangFlag(),
	}
	if j.max > 1 {
		args = append(args, "--coordinator="+j.address)
	}
	if j.keepState != "" {
		args = append(args, "--keep-state="+j.keepState)
	}
	host := j.network.newHost()
	ip, link := host.place()
	own := []string{
		"FLYTE_ELASTIC_TOKEN=secret", "FLYTE_ELASTIC_POD_NAME=" + name, "FLYTE_ELASTIC_POD_UID=" + filepath.Base(folder), "FLYTE_ELASTIC_POD_IP=" + ip,
		"GLOO_SOCKET_IFNAME=" + link,
	}
	j.pods[name] = j.run(host, folder, append(j.variables(name, folder), own...), slices.Concat(j.confinement(folder), args, []string{"--"}, j.words())...)
}

func (j *job) words() []string {
	if script, found := strings.CutPrefix(j.command, "sh -c "); found {
		return []string{"sh", "-c", script}
	}
	return strings.Fields(j.command)
}

func (j *job) variables(pod, folder string) []string {
	return slices.Concat(deviceVariables(), []string{
		"DISK=" + filepath.Join(folder, "disk"), "TMPDIR=" + filepath.Join(folder, "tmp"),
		"PATH=" + j.environment + "/bin:/usr/bin:/bin", "HOME=/nonexistent", "PYTHONDONTWRITEBYTECODE=1", "OMP_NUM_THREADS=1", "GLOO_SOCKET_IFNAME=lo",
		"RUN=" + j.folder, "POD=" + pod, "TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1", "PET_RDZV_BACKEND=c10d", "PET_RDZV_ENDPOINT=" + j.rendezvous,
		fmt.Sprintf("PET_NNODES=%d:%d", j.min, j.max), fmt.Sprint("PET_NPROC_PER_NODE=", cmp.Or(j.processes, 1)), fmt.Sprint("PET_MAX_RESTARTS=", j.maxRestarts),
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

func (j *job) run(host *host, folder string, env []string, args ...string) *process {
	j.t.Helper()
	output, err := os.Create(filepath.Join(folder, "log"))
	require.NoError(j.t, err)
	p := &process{Cmd: exec.CommandContext(context.Background(), args[0], args[1:]...), folder: folder, ended: make(chan struct{}), host: host}
	p.Env, p.Dir, p.Stdout, p.Stderr = env, "tasks", output, output
	require.NoError(j.t, host.within(p.Start))
	go func() {
		_, _ = p.Wait(), output.Close()
		close(p.ended)
	}()
	j.t.Cleanup(func() {
		p.signalAll(syscall.SIGKILL)
		if <-p.ended; j.t.Failed() {
			j.t.Logf("%s:\n%s", args, p.read("log"))
		}
	})
	return p
}

func (p *process) hasEnded() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// signalAll reaches a process and all below it, as the kernel does for a container.
func (p *process) signalAll(signal syscall.Signal) {
	for _, pid := range p.family() {
		_ = syscall.Kill(pid, signal)
	}
}

func (p *process) family() []int {
	if p.hasEnded() {
		return nil
	}
	all, _ := procfs.AllProcs()
	children := map[int][]int{}
	for _, other := range all {
		if stat, err := other.Stat(); err == nil {
			children[stat.PPID] = append(children[stat.PPID], other.PID)
		}
	}
	pids := []int{p.Process.Pid}
	for i := 0; i < len(pids); i++ {
		pids = append(pids, children[pids[i]]...)
	}
	return pids
}

func (p *process) read(file string) string {
	content, _ := os.ReadFile(filepath.Join(p.folder, file))
	return string(content)
}

func (j *job) file(name string) string { return filepath.Join(j.folder, name) }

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
	j.await("the end of "+p.folder, p.hasEnded)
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
	lines := strings.Split(strings.TrimSpace(j.coordinator.read("log")), "\n")
	return lines[len(lines)-1]
}

// evict returns when the pod has ended.
func (j *job) evict(pod string) {
	j.t.Helper()
	require.NoError(j.t, j.pods[pod].Process.Signal(syscall.SIGTERM))
	j.exitCode(j.pods[pod])
	require.Contains(j.t, j.pods[pod].read("message"), `"exit":"terminated"`)
	delete(j.pods, pod)
}

// kill stops all of the pod's processes first, so that none of them sees another die. Its disk goes with it.
func (j *job) kill(pod string) {
	j.pods[pod].signalAll(syscall.SIGSTOP)
	j.pods[pod].signalAll(syscall.SIGKILL)
	require.NoError(j.t, os.RemoveAll(filepath.Join(j.pods[pod].folder, "disk")))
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
