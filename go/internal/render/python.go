package render

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/flyte-elastic/flyte-elastic/go/internal/command"
)

// interpreterEnv names the variables that decide which Python starts, and what it finds.
var interpreterEnv = []string{"PATH", "PYTHONPATH", "PYTHONHOME", "LD_LIBRARY_PATH"}

// pythonContainer returns a container that runs a script in the task's image and security context, and has nothing
// else of the task's. It starts Python the way the task does, through the image's entry point if the task uses that.
func pythonContainer(name string, task *corev1.Container, script string, args ...string) corev1.Container {
	container := corev1.Container{
		Name:                     name,
		Image:                    task.Image,
		ImagePullPolicy:          task.ImagePullPolicy,
		WorkingDir:               task.WorkingDir,
		SecurityContext:          task.SecurityContext.DeepCopy(),
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
	for _, variable := range task.Env {
		if variable.ValueFrom == nil && slices.Contains(interpreterEnv, variable.Name) {
			container.Env = append(container.Env, variable)
		}
	}
	python := command.Of(task).Python()
	switch {
	case python == nil:
		container.Command = []string{"python3"}
	case len(task.Command) == 0:
		container.Args = python
	default:
		container.Command = python
	}
	container.Args = slices.Concat(container.Args, []string{"-c", script}, args)
	return container
}
