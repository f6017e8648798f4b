package supervisor

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

const (
	// rankGrace is how long torch gives a rank after SIGTERM.
	rankGrace = 30 * time.Second
	// A rank counts as saving while it has a file of savedSize open that it has written to within savingLull.
	savedSize  = 1 << 20
	savingLull = 2 * time.Second
	// betweenFiles lets a save go on to its next file.
	betweenFiles = 200 * time.Millisecond
)

// descendants returns all processes below those given.
func descendants(roots ...int) (found []int) {
	all, _ := procfs.AllProcs() // without /proc there are none to be found
	children := map[int][]int{}
	for _, process := range all {
		if stat, err := process.Stat(); err == nil {
			children[stat.PPID] = append(children[stat.PPID], process.PID)
		}
	}
	for queue := slices.Clone(roots); len(queue) > 0; queue = queue[1:] {
		found, queue = append(found, children[queue[0]]...), append(queue, children[queue[0]]...)
		delete(children, queue[0])
	}
	return found
}

// killTrees kills those of the processes that are still the supervisor's, and all that they have started.
func killTrees(pids []int) {
	ours := descendants(os.Getpid())
	pids = slices.DeleteFunc(slices.Clone(pids), func(pid int) bool { return !slices.Contains(ours, pid) })
	for _, pid := range slices.Concat(pids, descendants(pids...)) {
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
}

// endRanks gives up if the context ends, which it does when they have. Ranks that have lost a peer are killed, since
// they may be stuck in a collective. But torch would have let one finish its save, so this does too.
func endRanks(ctx context.Context, pids []int, gently bool) {
	grace, cancel := context.WithTimeout(ctx, rankGrace)
	defer cancel()
	if gently {
		terminate(pids)
		<-grace.Done()
	}
	for grace.Err() == nil && slices.ContainsFunc(pids, isSaving) {
		time.Sleep(betweenFiles)
	}
	if ctx.Err() == nil {
		killTrees(pids)
	}
}

// terminate reaches a rank's process group if it leads one, as torch does.
func terminate(pids []int) {
	for _, pid := range pids {
		if syscall.Kill(-pid, syscall.SIGTERM) != nil {
			_ = syscall.Kill(pid, syscall.SIGTERM)
		}
	}
}

// isSaving leaves out logs, which are appended to, and shared memory.
func isSaving(pid int) bool {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return false
	}
	open, _ := process.FileDescriptorsInfo()
	return slices.ContainsFunc(open, func(info procfs.ProcFDInfo) bool {
		flags, _ := strconv.ParseInt(info.Flags, 8, 64)
		if flags&syscall.O_ACCMODE == syscall.O_RDONLY || flags&syscall.O_APPEND != 0 || info.FD == "1" || info.FD == "2" {
			return false
		}
		link := fmt.Sprintf("/proc/%d/fd/%s", pid, info.FD)
		path, _ := os.Readlink(link)
		file, err := os.Stat(link)
		onDisk := err == nil && file.Mode().IsRegular() && !strings.HasPrefix(path, "/dev/") && !strings.HasSuffix(path, " (deleted)")
		return onDisk && file.Size() >= savedSize && time.Since(file.ModTime()) < savingLull
	})
}

// trainsUnseen reports whether ranks run, or torch's own rendezvous listens, below a supervisor without a launcher.
func trainsUnseen(rendezvousPort int) bool {
	const listening = 0x0A
	fs, err := procfs.NewDefaultFS()
	if err != nil {
		return false
	}
	v4, _ := fs.NetTCP()
	v6, _ := fs.NetTCP6()
	for _, socket := range slices.Concat(v4, v6) {
		if socket.St == listening && strconv.FormatUint(socket.LocalPort, 10) == strconv.Itoa(rendezvousPort) {
			return true
		}
	}
	_, everyoneHasIt := os.LookupEnv("LOCAL_RANK")
	return !everyoneHasIt && slices.ContainsFunc(descendants(os.Getpid()), func(pid int) bool {
		process, err := fs.Proc(pid)
		if err != nil {
			return false
		}
		env, _ := process.Environ()
		return slices.ContainsFunc(env, func(variable string) bool { return strings.HasPrefix(variable, "LOCAL_RANK=") })
	})
}

// reap collects all children that have ended, and returns the exit code of one of them, as a shell would give it.
func reap(pid int) (code int, ended bool) {
	for {
		var status syscall.WaitStatus
		switch reaped, _ := syscall.Wait4(-1, &status, syscall.WNOHANG, nil); {
		case reaped <= 0:
			return code, ended
		case reaped == pid && status.Signaled():
			code, ended = 128+int(status.Signal()), true
		case reaped == pid:
			code, ended = status.ExitStatus(), true
		}
	}
}
