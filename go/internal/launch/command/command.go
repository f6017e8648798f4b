// Package command recognises the launchers in a container's command line.
package command

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Line is a container's command followed by its arguments.
type Line []string

// Of returns the container's command line.
func Of(container *corev1.Container) Line {
	return slices.Concat(container.Command, container.Args)
}

// Flytekit reports whether flytekit's entry point runs the task.
func (l Line) Flytekit() bool {
	return l.mentions("pyflyte-execute", "pyflyte-map-execute")
}

// MPIRun reports whether a static MPI launcher starts the ranks.
func (l Line) MPIRun() bool {
	return l.mentions("mpirun", "mpiexec")
}

// Horovodrun reports whether horovodrun starts the ranks, if only from inside a shell script.
func (l Line) Horovodrun() bool {
	return l.mentions("horovodrun")
}

// Index returns the position of the first argument that is one of the programs, or -1.
func (l Line) Index(programs ...string) int {
	return slices.IndexFunc(l, func(arg string) bool {
		return !strings.ContainsAny(arg, " \t\n") && slices.Contains(programs, path.Base(arg))
	})
}

func (l Line) mentions(programs ...string) bool {
	return l.words().Index(programs...) >= 0
}

// words also splits the scripts that are passed to a shell.
func (l Line) words() Line {
	return strings.FieldsFunc(strings.Join(l, " "), func(r rune) bool {
		return strings.ContainsRune(" \t\n;&|\"'", r)
	})
}
