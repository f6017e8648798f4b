//go:build e2e

package loopback

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// seen matches what surroundings.py prints, and the traceback of a script.
var seen = regexp.MustCompile(`(?m)^seen: .*$|^Traceback .*\n(  File "(<frozen runpy>|.*/runpy.py|.*/surroundings.py)".*\n(    .*\n)*)+KeyError.*$`)

func TestARankSeesWhatItWouldWithoutTheRuntime(t *testing.T) {
	for name, task := range map[string]task{
		"a script":   {command: "torchrun surroundings.py --flag ${local_rank}"},
		"a module":   {command: "torchrun -m surroundings --flag", env: []string{"PYTHONPATH=customized"}},
		"a function": {command: "python surroundings.py --flag", env: []string{"PYTHONPATH=customized"}},
		"cold":       {command: "torchrun surroundings.py", cold: true, env: []string{"PYTHONPATH=customized"}},
	} {
		t.Run(name, func(t *testing.T) {
			onEachTorch(t, func(t *testing.T, j *job) {
				task.min, task.max = 1, 1
				with := j.start(task).pods["worker-0"]
				code := j.exitCode(with)
				require.Contains(t, with.read("message"), "KeyError: 'the end'")

				words := j.words()
				words[0] = filepath.Join(j.environment, "bin", words[0])
				without := j.run(j.newFolder(), j.variables("worker-0"), words...)
				require.Equal(t, j.exitCode(without), code)
				lines := func(p *process) []string {
					return strings.SplitAfter(strings.Join(seen.FindAllString(p.read("log"), -1), "\n"), ", ")
				}
				require.Contains(t, without.read("log"), "seen: atexit")
				require.Equal(t, lines(without), lines(with))
			})
		})
	}
}

func TestATaskThatIgnoresTheShimTrainsWithoutIt(t *testing.T) {
	j := onNewestTorch(t).start(task{command: "python -I -m torch.distributed.run --local-addr=127.0.0.1 steps.py", min: 2, max: 2})
	j.awaitStep(1)
	j.awaitReport(`"detached":"the shim did not load`)
	j.finishes(1)
}

func TestAnUnknownTorchTrainsWithoutTheShim(t *testing.T) {
	j := onNewestTorch(t)
	const script = "import torch.distributed.run as run, torch.distributed.elastic.multiprocessing.api as api\ndel api.SubprocessHandler\nrun.main()"
	require.NoError(t, os.WriteFile(j.file("unknown.py"), []byte(script), 0o644))
	j.start(task{command: "python " + j.file("unknown.py") + " --local-addr=127.0.0.1 steps.py", min: 2, max: 2})
	j.awaitReport("it lacks SubprocessHandler._popen")
	j.finishes(1)
}

func TestAScriptThatSetsVariablesForItsImportsStartsCold(t *testing.T) {
	j := onNewestTorch(t)
	const script = "import os\nos.environ['HF_HOME'] = '/data'\nimport steps\nsteps.train()"
	require.NoError(t, os.WriteFile(j.file("early.py"), []byte(script), 0o644))
	j.start(task{command: "torchrun " + j.file("early.py"), min: 2, max: 2, env: []string{"PYTHONPATH=."}})
	j.awaitReport("early.py sets a variable in line 2")
	j.finishes(1)
	require.False(t, j.awaitNote("starts").Warm)
}

func TestOnlyTheJobsOwnLaunchIsCoordinated(t *testing.T) {
	const alone = "torchrun --standalone --nnodes=1 --no-python echo "
	j := onNewestTorch(t).start(task{command: "sh -c " + alone + "before && torchrun steps.py && " + alone + "after", min: 2, max: 2, spares: 1})
	j.awaitReport(`"standby":1`)
	j.awaitStep(1)
	j.finishes(1)
	for _, pod := range j.pods {
		require.Contains(t, pod.read("log"), "before\n")
		require.Equal(t, strings.Contains(pod.read("message"), `"exit":"returned"`), strings.Contains(pod.read("log"), "after\n"))
	}
}
