package command

import (
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// TakesPrefix reports whether a program can be put before the container's command line. Without a command, the image's
// entry point gets the args, and only args that start with a known program show that it runs them.
func TakesPrefix(container *corev1.Container) bool {
	if len(container.Command) > 0 {
		return true
	}
	first := Line(container.Args[:min(len(container.Args), 1)])
	return first.pythonIndex() == 0 || first.Index(slices.Concat(shells, knownWrappers)...) == 0
}

var (
	isolatingFlag   = regexp.MustCompile(`^-[a-zBOPR]*[IES][a-zA-Z]*$`)
	keepsPythonPath = regexp.MustCompile(`\$\{?PYTHONPATH\b`)
)

// DropsPythonPath returns the words with which a command line keeps the container's PYTHONPATH from its launcher, or "".
func DropsPythonPath(container *corev1.Container) string {
	s := readScript(container)
	i := s.launchIndex()
	if i < 0 {
		return ""
	}
	launch := s.steps[i]
	start := launch.line().pythonIndex()
	settings := sources(launch.words[:start])
	for _, before := range s.steps[:i] {
		settings = append(settings, strings.TrimSuffix(before.source, "; export PYTHONPATH"))
	}
	for _, setting := range settings {
		if strings.HasPrefix(setting, "PYTHONPATH=") && !keepsPythonPath.MatchString(setting) || setting == "unset PYTHONPATH" {
			return setting
		}
	}
	return isolatingFlagOf(launch.line()[start:])
}

func isolatingFlagOf(python Line) string {
	if !interpreter.MatchString(path.Base(python[0])) {
		return ""
	}
	for _, arg := range python[1:] {
		if !strings.HasPrefix(arg, "-") || strings.HasPrefix(arg, "-m") || arg == "-c" {
			break
		}
		if isolatingFlag.MatchString(arg) {
			return python[0] + " " + arg
		}
	}
	return ""
}
