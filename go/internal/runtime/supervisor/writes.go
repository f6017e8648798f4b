package supervisor

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/timing"
)

const (
	// savedSize tells a save's file from a log, and savedBurst what it writes between two samples.
	savedSize  = 1 << 20
	savedBurst = 64 << 10
)

// writeWatch sees saves and uploads from outside, and so also those of processes that have no shim.
type writeWatch struct {
	at time.Time
	// written has each process's count of bytes.
	written map[int]uint64
}

// sample reports whether any of the processes, or of those below them, is writing.
func (w *writeWatch) sample(roots []int, now time.Time) (isWriting bool) {
	written := map[int]uint64{}
	for _, pid := range slices.Concat(roots, descendants(roots...)) {
		process, err := procfs.NewProc(pid)
		if err != nil {
			continue
		}
		counts, _ := process.IO() // not every kernel counts
		before, known := w.written[pid]
		written[pid] = counts.WChar
		isWriting = isWriting || known && counts.WChar >= before+savedBurst || hasFreshFile(process, now)
	}
	w.at, w.written = now, written
	return isWriting
}

// hasFreshFile leaves out logs, which are appended to, and shared memory.
func hasFreshFile(process procfs.Proc, now time.Time) bool {
	open, _ := process.FileDescriptorsInfo()
	return slices.ContainsFunc(open, func(info procfs.ProcFDInfo) bool {
		flags, _ := strconv.ParseInt(info.Flags, 8, 64)
		if flags&syscall.O_ACCMODE == syscall.O_RDONLY || flags&syscall.O_APPEND != 0 || info.FD == "1" || info.FD == "2" {
			return false
		}
		link := fmt.Sprintf("/proc/%d/fd/%s", process.PID, info.FD)
		path, _ := os.Readlink(link)
		file, err := os.Stat(link)
		onDisk := err == nil && file.Mode().IsRegular() && !strings.HasPrefix(path, "/dev/") && !strings.HasSuffix(path, " (deleted)")
		return onDisk && file.Size() >= savedSize && now.Sub(file.ModTime()) < timing.Lull
	})
}
