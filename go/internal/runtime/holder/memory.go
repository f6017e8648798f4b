package holder

import (
	"io/fs"
	"path"
	"strconv"
	"strings"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/snapshot"
)

// readMemory returns how the memory of this process's node and cgroup stand, in version 1 or 2.
func readMemory(root fs.FS) snapshot.Memory {
	node := readTable(root, "proc/meminfo")
	memory := snapshot.Memory{NodeTotal: node["MemTotal:"] << 10, NodeAvailable: node["MemAvailable:"] << 10}
	for _, folder := range cgroupFolders(root) {
		stat := readTable(root, folder+"/memory.stat")
		if len(stat) == 0 {
			continue
		}
		// A name of the other version reads as 0, and so does a limit of "max".
		limit, used := stat["hierarchical_memory_limit"], readNumber(root, folder+"/memory.usage_in_bytes")
		files, mapped := stat["total_active_file"]+stat["total_inactive_file"], stat["total_mapped_file"]
		cache := stat["total_cache"] - stat["total_shmem"] - stat["total_dirty"]
		if limit == 0 {
			limit, used = readNumber(root, folder+"/memory.max"), readNumber(root, folder+"/memory.current")
			files, mapped = stat["active_file"]+stat["inactive_file"], stat["file_mapped"]
			cache = stat["file"] - stat["shmem"] - stat["file_dirty"]
		}
		if limit > 0 && limit < memory.NodeTotal {
			// Lent pages are counted with the files. Programs and libraries are too, but the task needs those.
			memory.Limit, memory.Used, memory.Needed, memory.Cache = limit, used, used-files+mapped, cache-mapped
		}
		break
	}
	return memory
}

// cgroupFolders returns where it may be. A container often has its own cgroup mounted at the top.
func cgroupFolders(root fs.FS) []string {
	const top = "sys/fs/cgroup"
	var unified string
	content, _ := fs.ReadFile(root, "proc/self/cgroup") // without it, the top is tried
	for line := range strings.Lines(string(content)) {
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		switch controllers, own, _ := strings.Cut(rest, ":"); controllers {
		case "memory":
			return []string{path.Join(top, "memory", own), path.Join(top, "memory")}
		case "":
			unified = own
		}
	}
	return []string{path.Join(top, unified), top}
}

func readTable(root fs.FS, file string) map[string]int64 {
	table := map[string]int64{}
	content, _ := fs.ReadFile(root, file) // a missing file is an empty table
	for line := range strings.Lines(string(content)) {
		if fields := strings.Fields(line); len(fields) >= 2 {
			table[fields[0]], _ = strconv.ParseInt(fields[1], 10, 64)
		}
	}
	return table
}

func readNumber(root fs.FS, file string) int64 {
	content, _ := fs.ReadFile(root, file) // a missing file is 0
	number, _ := strconv.ParseInt(strings.TrimSpace(string(content)), 10, 64)
	return number
}
