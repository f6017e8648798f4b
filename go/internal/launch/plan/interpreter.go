package plan

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/command"
)

// Interpreter is what the store's pod takes from a worker's to start the task's Python, and no more.
type Interpreter struct {
	// Python is nil if the task's command line does not show how Python starts.
	Python  *command.Python
	Env     []corev1.EnvVar
	EnvFrom []corev1.EnvFromSource
	Mounts  []corev1.VolumeMount
	Volumes []corev1.Volume

	// missing says why the store will not have the task's Python, and doubt why it may not.
	missing, doubt string
}

func findInterpreter(pod *BasePod) Interpreter {
	task := pod.Container()
	in := Interpreter{Python: command.PythonOf(task)}
	in.takeVariables(task, nil)
	in.takeVolumes(pod)
	in.takeVariables(task, in.Mounts)
	switch {
	case in.Python == nil:
		in.doubt = "the command does not show how Python starts"
	case in.Python.BuiltByTask():
		in.doubt = "the command creates an environment or installs packages as it starts"
	}
	return in
}

func (in *Interpreter) wrapped() bool { return in.Python != nil && in.Python.Wrapped() }

// takeVariables takes those that choose the interpreter, and those to which they, its command line or the mounts refer.
func (in *Interpreter) takeVariables(task *corev1.Container, mounts []corev1.VolumeMount) {
	var referred []string
	if in.Python != nil {
		referred = in.Python.Variables()
	}
	for _, mount := range mounts {
		referred = append(referred, command.References(mount.SubPathExpr)...)
	}
	in.Env, in.EnvFrom = nil, nil
	for _, variable := range slices.Backward(task.Env) {
		switch {
		case !command.ChoosesInterpreter(variable.Name) && !slices.Contains(referred, variable.Name):
		case variable.ValueFrom != nil && variable.ValueFrom.SecretKeyRef != nil:
			in.doubt = "the variable " + variable.Name + " is a secret"
		default:
			in.Env, referred = append(in.Env, variable), append(referred, command.References(variable.Value)...)
		}
	}
	slices.Reverse(in.Env)
	for _, source := range task.EnvFrom {
		if source.ConfigMapRef != nil && in.wrapped() {
			in.EnvFrom = append(in.EnvFrom, source)
		}
	}
}

// environmentFolder matches the places where tools keep environments, which a command need not name.
var environmentFolder = regexp.MustCompile(`/\.?([a-z]*(conda|mamba)\d?|miniforge\d?|envs|venvs?|virtualenvs?|pyenv|pixi|site-packages)(/|$)`)

func (in *Interpreter) takeVolumes(pod *BasePod) {
	paths, mounts, volumes := in.paths(), pod.Container().VolumeMounts, pod.Template.Spec.Volumes
	searched := in.Python == nil || in.Python.OnSearchPath()
	imageStandsIn := in.Python == nil || in.Python.InShell()
	for _, mount := range mounts {
		holds := func(file string) bool { return mountOf(mounts, file) == path.Clean(mount.MountPath) }
		needed := slices.ContainsFunc(paths.Named, holds) || searched && environmentFolder.MatchString(mount.MountPath)
		i := slices.IndexFunc(volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })
		if !needed || i < 0 {
			continue
		}
		why := fmt.Sprintf("%s is on the volume %s, which only the workers have", mount.MountPath, mount.Name)
		switch {
		case sharedWithStore(volumes[i]):
			in.mount(mount, volumes[i])
		case slices.ContainsFunc(paths.Required, holds) && !imageStandsIn:
			in.missing = why
		default:
			in.doubt = why
		}
	}
}

func (in *Interpreter) mount(mount corev1.VolumeMount, volume corev1.Volume) {
	in.Mounts = append(in.Mounts, mount)
	if !slices.ContainsFunc(in.Volumes, func(v corev1.Volume) bool { return v.Name == volume.Name }) {
		in.Volumes = append(in.Volumes, volume)
	}
}

// gpuTools matches the folders in PATH that GPU nodes provide. They hold no Python.
var gpuTools = regexp.MustCompile(`/(nvidia|(cuda|rocm)(-[\d.]+)?)/bin/?$`)

// paths adds the variables' paths to the command line's. Volumes in LD_LIBRARY_PATH hold GPU drivers, and only a
// wrapper looks for environments in HOME.
func (in *Interpreter) paths() (paths command.Paths) {
	if in.Python != nil {
		paths = in.Python.Paths()
	}
	for _, variable := range in.Env {
		if variable.Name == "LD_LIBRARY_PATH" || variable.Name == "HOME" && !in.wrapped() {
			continue
		}
		if command.ChoosesInterpreter(variable.Name) {
			paths.Named = append(paths.Named, strings.Split(command.Expand(in.Env, variable.Value), ":")...)
		}
	}
	paths.Named = slices.DeleteFunc(paths.Named, gpuTools.MatchString)
	return paths
}

// mountOf returns the innermost mount path that holds a file, or "".
func mountOf(mounts []corev1.VolumeMount, file string) (innermost string) {
	for _, mount := range mounts {
		if folder := path.Clean(mount.MountPath); strings.HasPrefix(file+"/", folder+"/") && len(folder) > len(innermost) {
			innermost = folder
		}
	}
	return innermost
}

// sharedWithStore is false for secrets, and for volumes that each pod fills for itself.
func sharedWithStore(volume corev1.Volume) bool {
	ownToEachPod := volume.EmptyDir != nil || volume.Ephemeral != nil || volume.DownwardAPI != nil || volume.VolumeSource == corev1.VolumeSource{}
	secret := volume.Secret != nil || volume.Projected != nil || volume.CSI != nil && strings.Contains(volume.CSI.Driver, "secret")
	return !ownToEachPod && !secret
}

// storeLacksPython is true where a store in the task's image would surely fail.
func (c choices) storeLacksPython() bool {
	return c.interpreter.missing != "" && c.rendezvousImage == ""
}

func (f *findings) adviseOnInterpreter(c choices) {
	const remedy = "set " + OptionPrefix + optRendezvousImage + " to an image with python3 and torch"
	hadPython := c
	hadPython.interpreter.missing = ""
	switch in := c.interpreter; {
	case c.rendezvousImage != "" || !hadPython.needsStorePod():
	case !c.needsStorePod():
		f.warn("workers are not replaced, since the rendezvous store could not start the task's Python: %s; %s", in.missing, remedy)
	case in.missing != "":
		f.warn("the rendezvous store cannot start the task's Python: %s; %s", in.missing, remedy)
	case in.doubt != "":
		f.warn("the rendezvous store may not find the task's torch: %s; if the image's python3 lacks torch, %s", in.doubt, remedy)
	}
}
