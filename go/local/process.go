//go:build unix

package local

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/prometheus/procfs"
)

// Process is a pod, or the coordinator.
type Process struct {
	*exec.Cmd
	// Folder has its log, its termination message and its temporary files.
	Folder string
	Ended  chan struct{}

	sharedBefore []string
}

// start gives it a group of its own, so that a terminal's Ctrl-C reaches only the caller.
func start(args, env []string, dir, folder string, place Place) (*Process, error) {
	if place.Prefix != nil {
		args = append(place.Prefix(folder), args...)
	}
	if place.Env != nil {
		env = append(env, place.Env(folder)...)
	}
	if place.Within == nil {
		place.Within = func(start func() error) error { return start() }
	}
	output, err := os.Create(filepath.Join(folder, "log")) //nolint:gosec // in the job's own folder
	if err != nil {
		return nil, err
	}
	defer output.Close() //nolint:errcheck // the process has its own copy

	p := &Process{Cmd: exec.CommandContext(context.Background(), args[0], args[1:]...), Folder: folder, Ended: make(chan struct{})} //nolint:gosec // the user's own command
	p.sharedBefore = allSharedMemory()
	p.Env, p.Dir, p.Stdout, p.Stderr, p.SysProcAttr = env, dir, output, output, &syscall.SysProcAttr{Setpgid: true}
	if err := place.Within(p.Start); err != nil {
		return nil, err
	}
	go func() {
		_ = p.Wait() // its state has the exit code
		close(p.Ended)
	}()
	return p, nil
}

// HasEnded reports whether its state is there to be read.
func (p *Process) HasEnded() bool {
	select {
	case <-p.Ended:
		return true
	default:
		return false
	}
}

// Family returns its id and those of all processes below it. A supervisor adopts orphans, so none is missed.
func (p *Process) Family() []int {
	if p.HasEnded() {
		return nil
	}
	return append([]int{p.Process.Pid}, Descendants(p.Process.Pid)...)
}

// Descendants returns the ids of all processes below one.
func Descendants(pid int) []int {
	all, _ := procfs.AllProcs()
	children := map[int][]int{}
	for _, other := range all {
		if stat, err := other.Stat(); err == nil {
			children[stat.PPID] = append(children[stat.PPID], other.PID)
		}
	}
	pids := []int{pid}
	for i := 0; i < len(pids); i++ {
		pids = append(pids, children[pids[i]]...)
	}
	return pids[1:]
}

// SignalAll reaches its family, as the kernel does for a container.
func (p *Process) SignalAll(signal syscall.Signal) {
	for _, pid := range p.Family() {
		_ = syscall.Kill(pid, signal)
	}
}

// Kill stops its family first, so that none of them sees another die.
func (p *Process) Kill() {
	p.SignalAll(syscall.SIGSTOP)
	left := p.sharedMemory()
	p.SignalAll(syscall.SIGKILL)
	<-p.Ended
	for _, file := range left {
		_ = os.Remove(file) // it may have gone by itself
	}
}

func allSharedMemory() []string {
	files, _ := filepath.Glob("/dev/shm/*") // the pattern is valid
	return files
}

// sharedMemory returns the files that would go with a pod: those that its family has mapped, and that came after its start.
// It goes by their inodes, since a semaphore is mapped under another name.
func (p *Process) sharedMemory() []string {
	mapped := map[uint64]bool{}
	for _, pid := range p.Family() {
		member, err := procfs.NewProc(pid)
		if err != nil {
			continue
		}
		maps, _ := member.ProcMaps()
		for _, each := range maps {
			mapped[each.Inode] = mapped[each.Inode] || strings.HasPrefix(each.Pathname, "/dev/shm/")
		}
	}
	return slices.DeleteFunc(allSharedMemory(), func(file string) bool {
		var stat syscall.Stat_t
		return syscall.Stat(file, &stat) != nil || !mapped[stat.Ino] || slices.Contains(p.sharedBefore, file)
	})
}

// Read returns a file in its folder, or "".
func (p *Process) Read(file string) string {
	content, _ := os.ReadFile(filepath.Join(p.Folder, file)) //nolint:gosec // in the job's own folder
	return string(content)
}
