package render

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/command"
)

// pythonContainer returns a container that runs a script in the task's image and security context. It starts Python
// the way the task does, through the image's entry point if the task uses that. With a nil python it runs python3.
func pythonContainer(name string, task *corev1.Container, python *command.Python, script string, args ...string) corev1.Container {
	container := corev1.Container{
		Name:                     name,
		Image:                    task.Image,
		ImagePullPolicy:          task.ImagePullPolicy,
		WorkingDir:               task.WorkingDir,
		SecurityContext:          task.SecurityContext.DeepCopy(),
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
	args = append([]string{"-c", script}, args...)
	switch {
	case python == nil:
		container.Command, container.Args = []string{"python3"}, args
	case len(task.Command) == 0:
		container.Args = python.Run(args...)
	case python.InShell():
		container.Command = python.Run(args...)
	default:
		container.Command, container.Args = python.Run(), args
	}
	return container
}
