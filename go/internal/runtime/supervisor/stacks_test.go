package supervisor

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestThePlaceIsInTheTasksOwnCode(t *testing.T) {
	const python, packages = "/opt/conda/lib/python3.11/", "/opt/conda/lib/python3.11/site-packages/"
	for want, files := range map[string][]string{
		"/root/train.py:3 in f":         {python + "socket.py", packages + "datasets/load.py", "/root/train.py", "/root/main.py", "<string>"},
		packages + "ours/fit.py:3 in f": {packages + "torch/cuda/__init__.py", packages + "click/core.py", packages + "ours/fit.py", python + "multiprocessing/spawn.py", "/flyte-elastic/python/_flyte_elastic/fork_server.py"},
		python + "queue.py:1 in f":      {python + "queue.py", packages + "torch/utils/data/dataloader.py", "/usr/local/bin/pyflyte-execute"},
		"":                              nil,
	} {
		stacks := "Current thread 0x01 (most recent call first):\n  File \"/root/loader.py\", line 9 in prefetch\n\nThread 0x02 (most recent call first):\n"
		for i, file := range files {
			stacks += fmt.Sprintf("  File %q, line %d in f\n", file, i+1)
		}
		require.Equal(t, want, place(mainFrames(stacks), []string{"click"}))
	}
	require.Empty(t, mainFrames(""))
}

func FuzzStacks(f *testing.F) {
	f.Add("Thread 0x02 (most recent call first):\n  File \"/lib/python3.11/site-packages/a/b.py\", line 9 in prefetch\n")
	f.Fuzz(func(t *testing.T, stacks string) {
		frames := mainFrames(stacks)
		require.Equal(t, len(frames) == 0, place(frames, nil) == "")
	})
}
