//go:build e2e

package loopback

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/local"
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
				require.Contains(t, with.Read("message"), "KeyError: 'the end'")

				without := j.startWithoutTheRuntime(with)
				require.Equal(t, j.exitCode(without), code)
				lines := func(p *process) []string {
					return strings.SplitAfter(strings.Join(seen.FindAllString(p.Read("log"), -1), "\n"), ", ")
				}
				require.Contains(t, without.Read("log"), "seen: atexit")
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
	j.write("unknown.py", script)
	j.start(task{command: "python " + j.file("unknown.py") + " --local-addr=127.0.0.1 steps.py", min: 2, max: 2})
	j.awaitReport("it lacks SubprocessHandler._popen")
	j.finishes(1)
}

func TestAScriptGetsTheImportsThatItHasPrepared(t *testing.T) {
	const report = "\nimport sys, steps\nsteps.note('seen', point=str(seen))\nsteps.train()"
	for name, c := range map[string]struct{ script, seen, whyCold string }{
		"a cache, set by a helper": {
			"import helper\nhelper.set('HF_HOME', '/data')\nimport transformers\nfrom huggingface_hub.constants import HF_HOME as seen",
			"/data", "the task sets HF_HOME before it imports transformers",
		},
		"the threads": {
			"import os\nos.environ['OMP_NUM_THREADS'] = '2'\nimport torch\nseen = torch.get_num_threads()", "2", "the task sets OMP_NUM_THREADS before it imports torch",
		},
		"the compiler, after torch": {
			"import os, torch\nos.environ['TORCH_COMPILE_DISABLE'] = '1'\nfrom torch._dynamo.config import disable as seen", "True", "which torch's compiler has read",
		},
		"a copy of its own": {
			"import os, sys\nsys.path.insert(0, os.environ['RUN'] + '/vendored')\nfrom transformers import seen", "vendored", "the task puts another transformers on its path",
		},
		"a variable that no import reads": {"import os, sys\nos.environ['WANDB_PROJECT'] = 'p'\nsys.path.insert(0, '/src')\nimport transformers\nseen = 1", "1", ""},
		"a cache, set too late": {
			"import transformers, helper\nhelper.set('HF_HOME', '/data')\nfrom huggingface_hub.constants import HF_HOME as seen", "/nonexistent/.cache/huggingface", "",
		},
		"a package of its own": {"from package.train import seen", "preloaded", ""},
	} {
		t.Run(name, func(t *testing.T) {
			j := onNewestTorch(t)
			j.write("script.py", c.script+report)
			j.write("helper.py", "import os\ndef set(name, value):\n    os.environ[name] = value")
			j.write("vendored/transformers.py", "seen = 'vendored'")
			j.write("package/train.py", "from .model import seen")
			j.write("package/model.py", "import sys\nloaded = []\nsys.addaudithook(lambda event, args: event == 'import' and loaded.append(args[0]))\n"+
				"import lightning\nseen = 'loaded now' if 'lightning.pytorch' in loaded else 'preloaded'")
			j.start(task{command: "torchrun " + j.file("script.py"), min: 2, max: 2, env: []string{"PYTHONPATH=."}}).finishes(1)
			require.Equal(t, c.seen, j.awaitNote("seen").Point)
			require.Equal(t, !strings.Contains(c.whyCold, "torch"), j.awaitNote("starts").Warm, "only torch cannot be imported anew")
			require.Contains(t, j.coordinator.Read("log"), c.whyCold)
			require.Equal(t, c.whyCold != "", strings.Contains(j.coordinator.Read("log"), `"cold"`))
		})
	}
}

// startWithoutTheRuntime runs only the task's own command, with the variables of a pod.
func (j *job) startWithoutTheRuntime(like *process) *process {
	j.t.Helper()
	const onlyTheTask = `while [ "$1" != -- ]; do shift; done; shift; unset ${!FLYTE_ELASTIC_*}; exec env -u PWD -u SHLVL -u _ "$@"`
	started, err := j.StartPod("worker-0", j.localTask(), local.Place{
		Prefix: func(string) []string { return []string{"/bin/bash", "-c", onlyTheTask, "bash"} }, Env: func(string) []string { return like.Env },
	})
	require.NoError(j.t, err)
	return j.adopt(started, nil)
}

func TestTheShimCompilesOnEachPython(t *testing.T) {
	onEachTorch(t, func(t *testing.T, j *job) {
		folder := t.TempDir()
		require.NoError(t, exec.CommandContext(t.Context(), program, "install", folder).Run())
		output, err := exec.CommandContext(t.Context(), filepath.Join(j.environment, "bin", "python"), "-m", "compileall", "-q", folder).CombinedOutput()
		require.NoError(t, err, string(output))
	})
}

func TestAWarmRankEndsAsPythonDoes(t *testing.T) {
	const script = `import gzip, os, sys, threading, time, torch
os.chdir(os.environ["RUN"])
plain, packed = open("plain", "w"), gzip.open("packed", "wt")
print("left open", file=plain), print("left open", file=packed)
threading.Thread(target=lambda: (time.sleep(0.5), open("late", "w").write("waited for"))).start()
sys.exit(7)`
	j := onNewestTorch(t)
	j.write("ends.py", script)
	j.start(task{command: "torchrun " + j.file("ends.py"), min: 1, max: 1}).fails()
	require.Contains(t, j.pods["worker-0"].Read("log"), "exitcode: 7")
	left, err := exec.CommandContext(t.Context(), "sh", "-c", `cd "$0" && cat plain && gunzip <packed && cat late`, j.Folder).CombinedOutput()
	require.NoError(t, err)
	require.Equal(t, "left open\nleft open\nwaited for", string(left))
}

func TestWarmRanksShareNothingThatTheyWouldNotHave(t *testing.T) {
	const script = `import sys, steps
from flytekit import FlyteContextManager
def later():
    import transformers
steps.note("names", files=[FlyteContextManager.current_context().file_access.get_random_string()], warm="transformers" in sys.modules)
steps.train()`
	j := onNewestTorch(t)
	j.write("names.py", script)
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
		require.Contains(t, pod.Read("log"), "before\n")
		require.Equal(t, strings.Contains(pod.Read("message"), `"exit":"returned"`), strings.Contains(pod.Read("log"), "after\n"))
	}
}
