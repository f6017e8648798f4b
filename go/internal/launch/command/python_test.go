package command_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/command"
)

func shell(script string, parameters ...string) []string {
	return append([]string{"sh", "-c", script}, parameters...)
}

// image lays out two interpreters, which print their name and arguments. Only the one in "my env" has torch.
func image(t *testing.T) string {
	root := t.TempDir()
	for name, content := range map[string]string{
		"bin/python3":         `case "$2" in *find_spec*) exit 1;; esac; printf 'image %s' "$*"`,
		"my env/bin/python3":  `case "$2" in *find_spec*) exit 42;; esac; printf 'env %s' "$*"`,
		"my env/bin/activate": `PATH="$ROOT/my env/bin:$PATH"`,
		"conda.sh":            `conda() { . "$ROOT/$2/bin/activate"; }`,
		"bin/uv":              `shift; PATH="$UV_PROJECT_ENVIRONMENT/bin:$PATH" exec "$@"`,
		"bin/download":        `printf downloaded`,
		"quits.sh":            `exit 0`,
		".local/bin/torchrun": ``,
	} {
		file := filepath.Join(root, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(file), 0o700))
		require.NoError(t, os.WriteFile(file, []byte("#!/bin/sh\n"+content+"\n"), 0o700))
	}
	return root
}

func TestRunStartsTheTasksInterpreter(t *testing.T) {
	const activate, argument = `. "$ROOT/my env/bin/activate"`, `it's "$HOME"; $(download)`
	root := image(t)
	for name, c := range map[string]struct {
		line []string
		want string
	}{
		"a virtualenv":              {shell(activate + " && exec torchrun fit.py"), "env"},
		"conda":                     {shell(`. $ROOT/conda.sh; conda activate 'my env'; torchrun fit.py | tee log`), "env"},
		"an exported PATH":          {shell("E=\"$ROOT/my env\"\nexport N=$(download >&2) PATH=\"$E/bin:$PATH\"\ntorchrun \\\n fit.py"), "env"},
		"a PATH for one command":    {shell(`PATH="$ROOT/my env/bin" torchrun fit.py`), "env"},
		"a relative launcher":       {shell(`cd "$ROOT/my env" && "bin/torchrun" fit.py`), "env"},
		"uv":                        {shell(`export UV_PROJECT_ENVIRONMENT="$ROOT/my env"; uv run torchrun fit.py`), "env"},
		"parameters":                {shell(`. "$1/bin/activate"; torchrun fit.py`, "sh", root+"/my env"), "env"},
		"a launcher in parameters":  {shell(activate+`; exec "$@"`, "sh", "torchrun", "fit.py"), "env"},
		"strict flags":              {[]string{"bash", "-euo", "pipefail", "-c", "cd /absent; " + activate + "; torchrun fit.py"}, "env"},
		"the task's work around it": {shell("download; python3 prepare.py; " + activate + "; torchrun fit.py; echo torchrun ended"), "env"},
		"a file that is not there":  {shell(". /absent/env.sh && torchrun fit.py"), "image"},
		"a file that exits 0":       {shell(". $ROOT/quits.sh; torchrun fit.py"), "image"},
		"pip's folder for programs": {[]string{root + "/.local/bin/torchrun", "fit.py"}, "image"},
	} {
		t.Run(name, func(t *testing.T) {
			python := command.PythonOf(&corev1.Container{Command: c.line})
			require.NotNil(t, python)
			line := python.Run("-c", argument)
			process := exec.CommandContext(t.Context(), line[0], line[1:]...)
			process.Env = []string{"ROOT=" + root, "PATH=" + root + "/bin:/usr/bin:/bin"}
			output, err := process.Output()
			require.NoError(t, err)
			require.Equal(t, c.want+" -c "+argument, string(output))
			require.NotContains(t, strings.Join(line, " "), "download >")
		})
	}
}

func TestLinesThatShowNoPython(t *testing.T) {
	for _, line := range [][]string{nil, {"./fit.sh"}, {"bash", "fit.sh", "-c", "x"}, shell("echo torchrun; ./fit.sh"), shell("torchrun 'fit.py")} {
		require.Nil(t, command.PythonOf(&corev1.Container{Command: line}), line)
	}
}

func TestALaunchersNameAsAnArgument(t *testing.T) {
	for line, want := range map[string]string{
		"./fit.sh --strategy deepspeed":       "",
		"bash run.sh tune":                    "",
		"./fit.sh --config /conf/accelerate":  "",
		"deepspeed fit.py":                    "python3",
		"uv run --frozen accelerate launch x": "uv run --frozen python3",
		"/entry.sh torchrun fit.py":           "/entry.sh python3",
	} {
		var got command.Line
		if python := command.PythonOf(&corev1.Container{Command: strings.Fields(line)}); python != nil {
			got = python.Run()
		}
		require.Equal(t, want, strings.Join(got, " "), line)
	}
	copying := command.PythonOf(&corev1.Container{Command: shell("torchrun fit.py && cp -r out /data/deepspeed")})
	require.NotContains(t, strings.Join(copying.Run(), " "), "cp -r")
}

func TestVariablesThatDoubleStaySmall(t *testing.T) {
	script := "A=xx;" + strings.Repeat("A=$A$A;", 200) + "torchrun --nnodes=$A fit.py"
	require.Less(t, len(command.TorchrunOf(&corev1.Container{Command: shell(script)}).Command[command.Nodes].Value), 2<<20)
}

func FuzzScripts(f *testing.F) {
	f.Add("A=(--nnodes 1); cd; . env/bin/activate && `which uv` run torchrun \"${A[@]}\" \"$@\"")
	f.Fuzz(func(_ *testing.T, script string) {
		for _, line := range [][]string{shell(script, "sh", "x"), strings.Fields(script)} {
			container := &corev1.Container{Command: line, WorkingDir: "/work"}
			command.TorchrunOf(container).NamesRendezvous()
			if python := command.PythonOf(container); python != nil {
				python.Run("-V")
				python.Paths()
			}
		}
	})
}
