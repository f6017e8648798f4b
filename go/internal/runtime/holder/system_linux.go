package holder

import (
	"fmt"
	"time"

	"golang.org/x/sys/unix"
)

// mapPages leaves out huge pages, since the kernel would make lent pages ours again when it merges them.
func mapPages(size int) ([]byte, error) {
	pages, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_NORESERVE)
	if err == nil {
		_ = unix.Madvise(pages, unix.MADV_NOHUGEPAGE) // not every kernel has them
	}
	return pages, err
}

func unmapPages(pages []byte) { _ = unix.Munmap(pages) }

// lendPages lets the kernel take pages back whenever it needs them. They read as zeros after that.
func lendPages(pages []byte) error {
	if len(pages) == 0 {
		return nil
	}
	if err := unix.Madvise(pages, unix.MADV_FREE); err != nil {
		return fmt.Errorf("the kernel cannot be lent memory, so snapshots could cost the task its own: %w", err)
	}
	return nil
}

// threadTime is what the calling thread has used of a CPU.
func threadTime() time.Duration {
	var used unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &used) // every Linux has that clock
	return time.Duration(used.Nano())
}
