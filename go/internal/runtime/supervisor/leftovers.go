package supervisor

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// minMark keeps a mark from matching the names of other files.
const minMark = 8

// leftovers are what a generation may leave in its pod.
type leftovers struct {
	// startedAt is the uptime at its start, and 0 before the first.
	startedAt uint64
	temporary map[markedFiles]bool
}

// markedFiles are those in a folder that have the mark in their names.
type markedFiles struct{ folder, mark string }

func (l *leftovers) note(r rankState) {
	for _, folder := range r.TemporaryFolders {
		if len(r.TemporaryMark) >= minMark {
			l.temporary[markedFiles{folder, r.TemporaryMark}] = true
		}
	}
}

func (s *supervisor) orphans() []int {
	if s.leftovers.startedAt == 0 {
		return nil
	}
	return orphansSince(s.leftovers.startedAt, s.child)
}

// clearLeftovers waits for the next generation, since the last one's files may hold its results.
func (s *supervisor) clearLeftovers() {
	killTrees(s.orphans())
	for files := range s.leftovers.temporary {
		go files.remove()
	}
	go RemoveOpenMPFiles()
	s.leftovers = leftovers{startedAt: uptime(), temporary: map[markedFiles]bool{}}
}

// RemoveOpenMPFiles removes the file that LLVM's and Intel's OpenMP keep for each process, where that has died.
func RemoveOpenMPFiles() {
	const prefix = "/dev/shm/__KMP_REGISTERED_LIB_"
	files, _ := filepath.Glob(prefix + "*") // the pattern is well formed
	for _, file := range files {
		pid, _, _ := strings.Cut(strings.TrimPrefix(file, prefix), "_")
		if _, err := os.Stat("/proc/" + pid); errors.Is(err, fs.ErrNotExist) {
			_ = os.Remove(file)
		}
	}
}

func (m markedFiles) remove() {
	entries, _ := os.ReadDir(m.folder) // a pod need not have the folder
	for _, entry := range entries {
		if strings.Contains(entry.Name(), m.mark) {
			_ = os.RemoveAll(filepath.Join(m.folder, entry.Name())) // what stays costs only space
		}
	}
}
