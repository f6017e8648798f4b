package command

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

var (
	interpreter = regexp.MustCompile(`^python[0-9.]*$`)
	// launchers are the Python programs that start a task's processes.
	launchers = append([]string{"pyflyte-fast-execute", "pyflyte-execute", "pyflyte-map-execute", "torchrun"}, commonWords...)
	// commonWords are the launchers whose names also serve as arguments, as in "./fit.sh --strategy deepspeed".
	commonWords = []string{"accelerate", "colossalai", "composer", "deepspeed", "fabric", "tune"}
	// knownWrappers run the program that their arguments name.
	knownWrappers   = append([]string{"env", "conda", "mamba", "micromamba"}, projectTools...)
	torchrunModules = []string{"torch.distributed.run", "torch.distributed.launch"}
	// namingFlags of conda, uv and their like take the name of an environment or a package, which may be a launcher's.
	namingFlags = []string{"-n", "--name", "-p", "--prefix", "--python", "-e", "--environment", "--with", "--extra", "--group", "--from", "--package"}
	// bystanders may name a launcher without starting it.
	bystanders = []string{"echo", "printf", "which", "type", "test", "[", "ls", "ln", "chmod", "grep", "pkill", "-v"}
)

// pythonIndex returns the position at which Python starts, or -1. The words before it are a wrapper, as "conda run" is.
func (l Line) pythonIndex() int {
	for i, arg := range l {
		if strings.ContainsAny(arg, " \t\n") || i > 0 && slices.Contains(namingFlags, l[i-1]) {
			continue
		}
		if startsPython(l[:i], path.Base(arg)) {
			return i
		}
		if strings.HasPrefix(arg, "$") && l[i+1:].startsTorchrunModule() || l[i:].startsTorchrunModule() {
			return i
		}
	}
	return -1
}

func startsPython(wrapper Line, program string) bool {
	if slices.Contains(commonWords, program) {
		return len(wrapper) == 0 || slices.Contains(knownWrappers, path.Base(wrapper[0]))
	}
	return interpreter.MatchString(program) || slices.Contains(launchers, program)
}

func (l Line) startsTorchrunModule() bool {
	return len(l) > 1 && l[0] == "-m" && slices.Contains(torchrunModules, l[1])
}

// torchrunIndex returns the position of the word after which torchrun's flags begin, or -1.
func (l Line) torchrunIndex() int {
	start := l.pythonIndex()
	if start < 0 {
		return -1
	}
	i := slices.IndexFunc(l[start:], func(arg string) bool {
		return path.Base(arg) == "torchrun" || slices.Contains(torchrunModules, strings.TrimPrefix(arg, "-m"))
	})
	if i < 0 {
		return -1
	}
	return start + i
}

// launchIndex returns the step that starts the task, or -1: the last with a launcher, or else the last with Python.
func (s *script) launchIndex() int {
	plainPython := -1
	for i, step := range slices.Backward(s.steps) {
		line := step.line()
		start := line.pythonIndex()
		if start < 0 || s.shell != nil && step.onlyPrepares() {
			continue
		}
		if line.torchrunIndex() >= 0 || line[start:].Index(launchers...) >= 0 {
			return i
		}
		plainPython = max(plainPython, i)
	}
	return plainPython
}

func (s step) onlyPrepares() bool {
	return slices.Contains(bystanders, s.program()) || s.entersEnvironment() || s.installsPackages() || s.createsEnvironment()
}

var (
	entering   = regexp.MustCompile(`^(\.|source|workon|ml|(conda|mamba|micromamba|pyenv) (activate|deactivate|shell)|module|spack (load|env activate)|eval .*(hook|init|activate|shell-env).*)( |$)`)
	installing = regexp.MustCompile(`^((python\S* -m |uv )?pip\S*|conda|mamba|micromamba|poetry|pixi|pdm|pipenv|uv) (install|sync|add|env update)( |$)`)
	creating   = regexp.MustCompile(`^(python\S* -m (venv|virtualenv)|virtualenv|uv venv|(conda|mamba|micromamba) (env )?create)( |$)`)
	fetching   = regexp.MustCompile(`^(git (.* )?clone|gh repo clone)( |$)`)
)

func (s step) entersEnvironment() bool { return s.matches(entering) }

func (s step) installsPackages() bool { return s.matches(installing) }

func (s step) createsEnvironment() bool { return s.matches(creating) }

func (s step) fetchesProject() bool { return s.matches(fetching) }

func (s step) matches(pattern *regexp.Regexp) bool {
	return len(s.words) > 0 && pattern.MatchString(s.program()+" "+strings.Join(s.line()[1:], " "))
}
