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

func TestAScriptThatPreparesItsImportsStartsCold(t *testing.T) {
	for why, preparation := range map[string]string{
		"early.py sets a variable in line 2":                 "os.environ['HF_HOME'] = '/data'",
		"early.py puts a folder first on sys.path in line 2": "sys.path.insert(0, '/vendored')",
	} {
		j := onNewestTorch(t)
		require.NoError(t, os.WriteFile(j.file("early.py"), []byte("import os, sys\n"+preparation+"\nimport torch, steps\nsteps.train()"), 0o644))
		j.start(task{command: "torchrun " + j.file("early.py"), min: 2, max: 2, env: []string{"PYTHONPATH=."}})
		j.awaitReport(why)
		j.finishes(1)
		require.False(t, j.awaitNote("starts").Warm)
	}
}

func TestWarmRanksShareNothingThatTheyWouldNotHave(t *testing.T) {
	const script = `import sys, steps
from flytekit import FlyteContextManager
def later():
    import transformers
steps.note("names", files=[FlyteContextManager.current_context().file_access.get_random_string()], warm="transformers" in sys.modules)
steps.train()`
	j := onNewestTorch(t)
	require.NoError(t, os.WriteFile(j.file("names.py"), []byte(script), 0o644))
	j.start(task{command: "torchrun " + j.file("names.py"), min: 1, max: 1, processes: 2, env: []string{"PYTHONPATH=."}}).finishes(1)
	names := j.notes("names")
	require.True(t, j.awaitNote("starts").Warm)
	require.NotEqual(t, names[0].Files, names[1].Files, "flytekit's random names")
	require.False(t, names[0].Warm, "what a function imports is left to it")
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
