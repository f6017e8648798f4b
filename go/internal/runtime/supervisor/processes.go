package supervisor

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/prometheus/procfs"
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
		if !tidiesUp(pid) {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	}
}

// tidiesUp is true for the helpers that remove a dead process's shared memory, and then end by themselves.
func tidiesUp(pid int) bool {
	command, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)) // one that has ended has none
	program, arguments, _ := strings.Cut(string(command), "\x00")
	return strings.HasSuffix(program, "torch_shm_manager") || strings.Contains(arguments, "from multiprocessing.resource_tracker import")
}

// terminate reaches a rank's process group if it leads one, as torch does.
func terminate(pid int) {
	if syscall.Kill(-pid, syscall.SIGTERM) != nil {
		_ = syscall.Kill(pid, syscall.SIGTERM)
	}
}

// uptime is the clock by which /proc tells when a process started.
func uptime() (ticks uint64) {
	const ticksPerSecond = 100
	var seconds float64
	content, _ := os.ReadFile("/proc/uptime") // without /proc no process is found either
	_, _ = fmt.Sscan(string(content), &seconds)
	return uint64(seconds * ticksPerSecond)
}

// orphansSince returns the processes that have been left to the supervisor, and did not exist at that uptime.
func orphansSince(ticks uint64, command int) (found []int) {
	all, _ := procfs.AllProcs()
	for _, process := range all {
		stat, err := process.Stat()
		if err == nil && stat.PPID == os.Getpid() && stat.Starttime >= ticks && stat.PID != command && !tidiesUp(stat.PID) {
			found = append(found, stat.PID)
		}
	}
	return found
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
