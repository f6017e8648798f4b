package holder

import (
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/snapshot"
)

func TestMemoryIsRead(t *testing.T) {
	const (
		version1 = "hierarchical_memory_limit 1000\ntotal_cache 310\ntotal_shmem 10\ntotal_mapped_file 100\ntotal_active_file 350\ntotal_inactive_file 150\n"
		version2 = "file 310\nshmem 10\nfile_mapped 100\nactive_file 350\ninactive_file 150\n"
	)
	unlimited := snapshot.Memory{NodeTotal: 8192, NodeAvailable: 4096}
	limited := snapshot.Memory{NodeTotal: 8192, NodeAvailable: 4096, Limit: 1000, Used: 900, Needed: 500, Cache: 200}
	for name, c := range map[string]struct {
		files map[string]string
		want  snapshot.Memory
	}{
		"version 1, mounted at the top": {map[string]string{
			"proc/self/cgroup": "4:memory:/kubepods/a\n0::/\n", "sys/fs/cgroup/memory/memory.stat": version1, "sys/fs/cgroup/memory/memory.usage_in_bytes": "900\n",
		}, limited},
		"version 2, in a privileged pod": {map[string]string{
			"proc/self/cgroup": "0::/a\n", "sys/fs/cgroup/memory.stat": "file 1\n",
			"sys/fs/cgroup/a/memory.stat": version2, "sys/fs/cgroup/a/memory.max": "1000\n", "sys/fs/cgroup/a/memory.current": "900\n",
		}, limited},
		"no limit":  {map[string]string{"sys/fs/cgroup/memory.stat": version2, "sys/fs/cgroup/memory.max": "max\n"}, unlimited},
		"no cgroup": {nil, unlimited},
	} {
		root := fstest.MapFS{"proc/meminfo": {Data: []byte("MemTotal: 8 kB\nMemAvailable: 4 kB\n")}}
		for file, content := range c.files {
			root[file] = &fstest.MapFile{Data: []byte(content)}
		}
		require.Equal(t, c.want, readMemory(root), name)
	}
}
