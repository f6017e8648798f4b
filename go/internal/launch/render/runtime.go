package render

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/setup"
)

const (
	// graceSeconds is the time for a step and a save, where the template sets none.
	graceSeconds = 120

	tokenKey = "token"
)

// addSupervisor has an init container copy the runtime into the pod, and puts it before the task's command.
func (r renderer) addSupervisor(pod *taskPod) {
	task, spec := pod.Container(), &pod.Template.Spec
	spec.TerminationGracePeriodSeconds = cmp.Or(spec.TerminationGracePeriodSeconds, new(int64(graceSeconds)))
	mount := corev1.VolumeMount{Name: setup.Program, MountPath: setup.Folder}
	install := r.runtimeContainer(setup.Program, task, setup.Install, setup.Folder)
	install.VolumeMounts, install.Resources = []corev1.VolumeMount{mount}, initResources(task)
	spec.InitContainers = append(spec.InitContainers, install)
	spec.Volumes = append(spec.Volumes, corev1.Volume{Name: mount.Name, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}})

	task.VolumeMounts, task.Env = append(task.VolumeMounts, mount), append(task.Env, r.supervisorEnv(task)...)
	if len(task.Command) > 0 {
		task.Command = append(r.supervisorLine(task), task.Command...)
	} else {
		task.Args = append(r.supervisorLine(task), task.Args...)
	}
}

func (r renderer) supervisorLine(task *corev1.Container) []string {
	line := []string{path.Join(setup.Folder, setup.Program), setup.Supervise}
	if r.Terms.Coordinator {
		line = append(line, fmt.Sprintf("--coordinator=%s:%d", r.masterHost(), storePort), fmt.Sprint("--max-workers=", r.Size.Max))
	} else {
		line = append(line, r.hangFlags()...)
	}
	if r.Runtime.Cold {
		line = append(line, "--cold")
	}
	if task.TerminationMessagePath != "" {
		line = append(line, "--termination-log="+task.TerminationMessagePath)
	}
	return append(line, "--")
}

func (r renderer) hangFlags() []string {
	if r.Runtime.HangTimeout == 0 {
		return nil
	}
	return []string{"--hang-timeout=" + r.Runtime.HangTimeout.String()}
}

func (r renderer) supervisorEnv(task *corev1.Container) []corev1.EnvVar {
	env := []corev1.EnvVar{podNameEnv(setup.PodNameVariable), podFieldEnv(setup.PodUIDVariable, "metadata.uid")}
	if r.Runtime.TakesSnapshots() {
		places := strings.ReplaceAll(strings.Join(r.Places, "\n"), "$", "$$") // or Kubernetes would expand $(NAME)
		env = append(env, corev1.EnvVar{Name: setup.PlacesVariable, Value: places})
	} else {
		env = append(env, corev1.EnvVar{Name: setup.KeepStateVariable, Value: r.Runtime.KeepState})
	}
	if !r.Terms.Coordinator {
		return env
	}
	env = append(env, podFieldEnv(setup.PodIPVariable, "status.podIP"), r.tokenEnv())
	for _, own := range task.Env {
		if slices.Contains(setup.MasterVariables, own.Name) {
			own.Name = setup.OwnPrefix + own.Name
			env = append(env, own)
		}
	}
	return env
}

func (r renderer) tokenEnv() corev1.EnvVar {
	if r.PublicToken != "" {
		return corev1.EnvVar{Name: setup.TokenVariable, Value: r.PublicToken}
	}
	secret := &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: r.Name + setup.SecretSuffix}, Key: tokenKey}
	return corev1.EnvVar{Name: setup.TokenVariable, ValueFrom: &corev1.EnvVarSource{SecretKeyRef: secret}}
}

// Secret returns the one from which a job's pods take their token.
func Secret(job types.NamespacedName, token string) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: job.Namespace, Name: job.Name + setup.SecretSuffix},
		Immutable:  new(true), Data: map[string][]byte{tokenKey: []byte(token)},
	}
}

// coordinator renders the Master replica. The operator replaces it like a worker, and its successor learns the run
// from the workers.
func (r renderer) coordinator(workers *taskPod) *kubeflowv1.ReplicaSpec {
	container := r.runtimeContainer(r.Terms.Container, workers.Container(),
		setup.Coordinate, fmt.Sprint("--listen=:", storePort), "--workers="+strconv.Itoa(int(r.Size.Workers)))
	service := "--service=" + r.masterHost() + "." + r.Namespace // the pod's hosts file has the bare name
	container.Args = slices.Concat(container.Args, []string{service}, r.hangFlags())
	container.Env = []corev1.EnvVar{r.tokenEnv(), podFieldEnv(setup.PodIPVariable, "status.podIP")}
	container.Resources = r.masterResources(coordinatorResources(r.Size.Workers))
	replica := r.master(workers, container, nil, kubeflowv1.RestartPolicyOnFailure)
	// In a suspension it stays for as long as the workers save.
	replica.Template.Spec.TerminationGracePeriodSeconds = workers.Template.Spec.TerminationGracePeriodSeconds
	return replica
}

// coordinatorResources keeps a small job's coordinator small, since quotas count its limits too. It was measured to
// need 10 MiB and half a MiB for each 16 workers, and one core to regroup thousands in a second.
func coordinatorResources(workers int32) (requests, limits corev1.ResourceList) {
	amounts := func(millicores, mebibytes int64) corev1.ResourceList {
		return corev1.ResourceList{
			corev1.ResourceCPU:    *resource.NewMilliQuantity(min(millicores, 1000), resource.DecimalSI),
			corev1.ResourceMemory: *resource.NewQuantity(mebibytes<<20, resource.BinarySI),
		}
	}
	sixteens := int64(workers / 16)
	return amounts(100+3*sixteens, 64+sixteens), amounts(200+32*sixteens, 128+4*sixteens)
}

// runtimeContainer takes the task's security context, which is what the namespace admits.
func (r renderer) runtimeContainer(name string, task *corev1.Container, args ...string) corev1.Container {
	return corev1.Container{
		Name: name, Image: r.Runtime.Image, Command: []string{setup.Program}, Args: args,
		SecurityContext: task.SecurityContext.DeepCopy(), TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
}
