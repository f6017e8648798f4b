package supervisor

import "golang.org/x/sys/unix"

// adoptOrphans does for a supervisor that is not process 1 what the kernel does for that.
func adoptOrphans() { _ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

// signalThread leaves the system calls of the process's other threads alone.
func signalThread(pid, thread, signal int) { _ = unix.Tgkill(pid, thread, unix.Signal(signal)) }
