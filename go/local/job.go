//go:build unix

// Package local runs a job's pods as processes on this machine, with the real runtime. It is for the command try and
// for this project's tests, and may change with any release.
package local

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/setup"
)

// Job plays Kubernetes.
type Job struct {
	// Runtime puts the runtime into a pod's folder, and returns the start of its command lines there.
	Runtime func(folder string) ([]string, error)
	// Folder gets one for each process, and Dir is where they run.
	Folder, Dir string
	// Address is the coordinator's, and Rendezvous the one that torch is told.
	Address, Rendezvous string
	token               string
	started             int
}

// Task is what a job runs.
type Task struct {
	Command, Env           []string
	Min, Max, Spares       int
	Processes, MaxRestarts int
	HangTimeout            time.Duration
	// Flags are for the supervisor. Alone has a pod coordinate itself, as a single node's does.
	Flags []string
	Alone bool
}

// Place is where a process runs, if not simply here.
type Place struct {
	IP string
	// Prefix and Env are given its folder.
	Prefix, Env func(folder string) []string
	Within      func(start func() error) error
}

// NewJob has its files in a folder, whose path must be short enough for a socket.
func NewJob(folder string, runtime func(folder string) ([]string, error)) (*Job, error) {
	address, err := freeAddress()
	rendezvous, otherErr := freeAddress()
	return &Job{Runtime: runtime, Folder: folder, Address: address, Rendezvous: rendezvous, token: rand.Text()}, errors.Join(err, otherErr)
}

func freeAddress() (string, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}

// prepare returns a new process's folder, and the runtime there.
func (j *Job) prepare() (folder string, runtime []string, err error) {
	j.started++
	folder = filepath.Join(j.Folder, fmt.Sprint("process-", j.started))
	if err := os.MkdirAll(filepath.Join(folder, "tmp"), 0o750); err != nil {
		return "", nil, err
	}
	runtime, err = j.Runtime(folder)
	return folder, runtime, err
}

// StartCoordinator starts one, whose log has the reports.
func (j *Job) StartCoordinator(task Task, place Place) (*Process, error) {
	folder, runtime, err := j.prepare()
	if err != nil {
		return nil, err
	}
	flags := []string{setup.Coordinate, "--listen", j.Address, fmt.Sprint("--workers=", task.Max+task.Spares), fmt.Sprint("--hang-timeout=", task.HangTimeout)}
	return start(slices.Concat(runtime, flags), []string{setup.TokenVariable + "=" + j.token}, j.Dir, folder, place)
}

// StartPod starts a worker, with the variables that the plugin would give it.
func (j *Job) StartPod(name string, task Task, place Place) (*Process, error) {
	folder, runtime, err := j.prepare()
	if err != nil {
		return nil, err
	}
	_, port, _ := net.SplitHostPort(j.Rendezvous)
	flags := []string{
		setup.Supervise, "--termination-log=" + filepath.Join(folder, "message"), "--rendezvous-port=" + port,
		fmt.Sprint("--max-workers=", task.Max), fmt.Sprint("--hang-timeout=", task.HangTimeout),
	}
	if !task.Alone {
		flags = append(flags, "--coordinator="+j.Address)
	}
	env := []string{
		"TMPDIR=" + filepath.Join(folder, "tmp"), "TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1", "PET_RDZV_BACKEND=c10d", "PET_RDZV_ENDPOINT=" + j.Rendezvous,
		fmt.Sprintf("PET_NNODES=%d:%d", task.Min, task.Max), fmt.Sprint("PET_NPROC_PER_NODE=", cmp.Or(task.Processes, 1)),
		fmt.Sprint("PET_MAX_RESTARTS=", task.MaxRestarts), setup.TokenVariable + "=" + j.token, setup.PodNameVariable + "=" + name,
		setup.PodUIDVariable + "=" + filepath.Base(folder), setup.PodIPVariable + "=" + cmp.Or(place.IP, "127.0.0.1"),
	}
	return start(slices.Concat(runtime, flags, task.Flags, []string{"--"}, task.Command), slices.Concat(task.Env, env), j.Dir, folder, place)
}
