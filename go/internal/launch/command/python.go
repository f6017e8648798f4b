package command

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Python is the way in which a task starts its interpreter, so that another container can start the same one.
type Python struct {
	script *script
	// before are all the steps ahead of the launcher, and setup those of them that choose the interpreter.
	before, setup []step
	wrapper       []word
	launcher      word
	workingDir    string
}

// PythonOf returns nil if the container's command line shows no Python launcher.
func PythonOf(container *corev1.Container) *Python {
	s := readScript(container)
	i := s.launchIndex()
	if i < 0 {
		return nil
	}
	words, start := s.steps[i].words, s.steps[i].line().pythonIndex()
	p := &Python{script: s, before: s.steps[:i], wrapper: words[:start], launcher: words[start], workingDir: container.WorkingDir}
	p.setup = setupSteps(p.before, sources(words[:start+1]))
	return p
}

var interpreterVariable = regexp.MustCompile(`^(PATH|HOME|LD_LIBRARY_PATH|PYTHON(PATH|HOME|USERBASE|NOUSERSITE)|VIRTUAL_ENV|WORKON_HOME|` +
	`BASH_ENV|ENV_NAME|MODULEPATH|CONDARC|XDG_DATA_HOME|(UV|CONDA|MAMBA|PIXI|POETRY|PDM|PIPENV|HATCH|PYENV|SPACK)_\w+)$`)

// ChoosesInterpreter reports whether a variable decides which Python starts, or what it finds.
func ChoosesInterpreter(variable string) bool { return interpreterVariable.MatchString(variable) }

// setupSteps leaves out the task's own work, such as downloads, and the variables that only the task reads.
func setupSteps(before []step, launch Line) (setup []step) {
	needed := map[string]bool{}
	need := func(source string) {
		for _, name := range References(source) {
			needed[name] = true
		}
	}
	need(strings.Join(launch, " "))
	for _, s := range slices.Backward(before) {
		if s.entersEnvironment() || s.program() == "cd" || ChoosesInterpreter(s.variable) || needed[s.variable] {
			setup = append(setup, s)
			need(s.source)
		}
	}
	slices.Reverse(setup)
	return setup
}

// InShell reports whether the launcher is inside a shell script.
func (p *Python) InShell() bool { return p.script.shell != nil }

// Wrapped reports whether a program or a script has a say in which interpreter starts.
func (p *Python) Wrapped() bool {
	return len(p.wrapper) > 0 || len(p.script.shell) > 2 || slices.ContainsFunc(p.setup, step.entersEnvironment)
}

// BuiltByTask reports whether the script creates an environment, or installs packages, before it starts the launcher.
func (p *Python) BuiltByTask() bool {
	return slices.ContainsFunc(p.before, step.createsEnvironment) || slices.ContainsFunc(p.before, step.installsPackages) || p.inFetchedProject()
}

// inFetchedProject reports whether a tool such as uv takes the environment from a project that the script fetches.
func (p *Python) inFetchedProject() bool {
	return step{words: p.wrapper}.line().Index(projectTools...) >= 0 && slices.ContainsFunc(p.before, step.fetchesProject)
}

// Variables returns the names of the variables to which Run's command line refers.
func (p *Python) Variables() []string { return References(strings.Join(p.Run(), " ")) }

// setupScript tries the setup in a subshell first, since it may need something that only the workers have. The image's
// python3 then stands in. Only the trial's own exit code counts, because a sourced file may exit 0.
const setupScript = `set +eu
(
%[1]s%[2]s -c 'import importlib.util, sys; sys.exit(42 if importlib.util.find_spec("torch") else 1)'
)
if [ $? = 42 ]; then
%[1]sexec %[2]s %[3]s
fi
exec python3 %[3]s
`

// Run returns a command line that starts the interpreter with the arguments.
func (p *Python) Run(args ...string) Line {
	if !p.InShell() {
		return slices.Concat(sources(p.wrapper), p.interpreter(func(text string) string { return text }), args)
	}
	var setup strings.Builder
	for _, s := range p.setup {
		setup.WriteString(s.source + "\n")
	}
	var quoted []string
	for _, arg := range args {
		quoted = append(quoted, quote(arg))
	}
	python := slices.Concat(sources(p.wrapper), p.interpreter(quote))
	text := fmt.Sprintf(setupScript, setup.String(), strings.Join(python, " "), strings.Join(quoted, " "))
	return slices.Concat(p.script.shell, Line{text}, p.script.parameters)
}

// interpreter returns the words that take the launcher's place. Those that are not the user's go through escape.
func (p *Python) interpreter(escape func(string) string) Line {
	folder, program := path.Split(p.launcher.text)
	switch {
	case program == "-m":
		return Line{"python3"}
	case !slices.Contains(launchers, program):
		return Line{p.launcher.source}
	case folder == "":
		return Line{"python3"}
	}
	beside := func(name string) string {
		if i := strings.LastIndex(p.launcher.source, "/"+program); i >= 0 {
			return p.launcher.source[:i+1] + name + p.launcher.source[i+1+len(program):]
		}
		return escape(folder + name)
	}
	// pip puts programs in these folders for an interpreter that may be elsewhere.
	if folder == "/usr/local/bin/" || strings.HasSuffix(folder, "/.local/bin/") {
		return Line{"sh", "-c", escape(`PATH="$0:$PATH" exec python3 "$@"`), beside("")}
	}
	return Line{beside("python3")}
}
