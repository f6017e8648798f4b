// Package training runs the test tasks on the local cluster, and watches and disturbs them.
package training

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flytestdlib/utils"
	"google.golang.org/protobuf/types/known/structpb"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/flyte-elastic/flyte-elastic/test/internal/cluster"
)

// Launcher is what starts the training processes.
type Launcher string

// The launchers.
const (
	Torchrun Launcher = "torchrun"
	Flytekit Launcher = "flytekit"
)

// Launchers lists them.
var Launchers = []Launcher{Torchrun, Flytekit}

// Task describes a task. The zero value of each field is the plainest choice.
type Task struct {
	Launcher Launcher
	// Min and Max make it elastic. Without them it is a master with Workers workers.
	Min, Max, Workers, MaxRestarts int
	// Steps each take half a second, until the run is released.
	Steps int
	// Function names one in scenario_tasks.py.
	Function string
	// Fault is "KIND@VICTIM". The kind is bug, memory, ecc or hang, and with "late-" before it, it waits for the release.
	// The victim is the end of a pod's name, or "rank-N". With "slow-save", the first try at the last save never ends.
	// With sleep or sleep-once it hangs, and no timeout of torch's ends that. With slow or gil it takes 100 s over a step.
	// With "slow-start", ranks meet only once the run is released, and with "leftover" none can start twice in a pod.
	Fault     string
	OnFailure bool
	Retries   uint32
	Options   map[string]string
	Labels    map[string]string
	// Env has more variables for the scenario.
	Env map[string]string
	// Command replaces the launcher's command line.
	Command []string
	// Custom replaces the template's body, and Type its type.
	Custom map[string]any
	Type   string
	// Machine is a kind of the node's machines, of which each worker takes one.
	Machine corev1.ResourceName
	// Pod and Edit have the last word on the pod and on the template.
	Pod  func(*corev1.PodSpec)
	Edit func(*core.TaskTemplate)
}

// Saving returns a flytekit task that can save on a notice: "lightning", "trainer" or "loop". Its steps take 0.2 s, and
// its own checkpoints are 50 steps apart. Its pods have no grace period of their own.
func Saving(kind string, minWorkers, maxWorkers, steps int) Task {
	return Task{
		Launcher: Flytekit, Min: minWorkers, Max: maxWorkers, Steps: steps, Command: PyflyteExecute(kind+"_scenario", "fit"),
		Pod: func(pod *corev1.PodSpec) { pod.TerminationGracePeriodSeconds = nil },
	}
}

// PyflyteExecute returns the command line with which flytekit runs a task.
func PyflyteExecute(module, function string) []string {
	return strings.Fields("pyflyte-execute --inputs {{.input}} --output-prefix {{.outputPrefix}} --raw-output-data-prefix {{.rawOutputDataPrefix}} " +
		"--checkpoint-path {{.checkpointOutputPrefix}} --prev-checkpoint {{.prevCheckpointPrefix}} " +
		"--resolver flytekit.core.python_auto_container.default_task_resolver -- task-module " + module + " task-name " + function)
}

// Variables declares an interface's inputs or outputs.
func Variables(types map[string]core.SimpleType) *core.VariableMap {
	variables := &core.VariableMap{Variables: map[string]*core.Variable{}}
	for name, simple := range types {
		variables.Variables[name] = &core.Variable{Type: &core.LiteralType{Type: &core.LiteralType_Simple{Simple: simple}}}
	}
	return variables
}

// Template returns the task for the run of the given name.
func (t Task) Template(run string) (*core.TaskTemplate, error) {
	pod, err := utils.MarshalObjToStruct(*t.pod(run)) // a pointer would be taken for a protobuf message
	if err != nil {
		return nil, err
	}
	custom, err := structpb.NewStruct(t.custom())
	if err != nil {
		return nil, err
	}
	template := &core.TaskTemplate{
		Id:   &core.Identifier{ResourceType: core.ResourceType_TASK, Project: "p", Domain: "d", Name: "train", Version: "1"},
		Type: cmp.Or(t.Type, "pytorch"), TaskTypeVersion: 1, Custom: custom,
		Config:    map[string]string{"primary_container_name": "primary"},
		Metadata:  &core.TaskMetadata{Retries: &core.RetryStrategy{Retries: t.Retries}},
		Interface: &core.TypedInterface{Inputs: Variables(nil), Outputs: Variables(nil)},
		Target:    &core.TaskTemplate_K8SPod{K8SPod: &core.K8SPod{PodSpec: pod, Metadata: &core.K8SObjectMetadata{Labels: t.Labels}}},
	}
	if t.Launcher == Flytekit && t.Function != "without_output" {
		template.Interface.Outputs = Variables(map[string]core.SimpleType{"o0": core.SimpleType_FLOAT})
	}
	for name, value := range t.Options {
		template.Config["flyte-elastic/"+name] = value
	}
	if t.Edit != nil {
		t.Edit(template)
	}
	return template, nil
}

func (t Task) custom() map[string]any {
	if t.Custom != nil {
		return t.Custom
	}
	workers := map[string]any{"replicas": cmp.Or(t.Workers, t.Max)}
	if t.OnFailure {
		workers["restartPolicy"] = "RESTART_POLICY_ON_FAILURE"
	}
	custom := map[string]any{"workerReplicas": workers}
	if t.Max > 0 {
		custom["elasticConfig"] = map[string]any{
			"rdzvBackend": "c10d", "minReplicas": t.Min, "maxReplicas": t.Max, "nprocPerNode": 1, "maxRestarts": t.MaxRestarts,
		}
	}
	return custom
}

func (t Task) command() []string {
	switch {
	case t.Command != nil:
		return t.Command
	case t.Launcher == Flytekit && t.Max > 0:
		return PyflyteExecute("scenario_tasks", cmp.Or(t.Function, "with_output"))
	case t.Launcher == Flytekit:
		return PyflyteExecute("scenario_tasks", "not_elastic")
	case t.Max > 0:
		return []string{"torchrun", "-m", "scenario"}
	default:
		return []string{"torchrun", "--nproc-per-node=1", "-m", "scenario"}
	}
}

func (t Task) pod(run string) *corev1.PodSpec {
	env := map[string]string{
		"E2E_RUN": "/data/runs/" + run, "E2E_STEPS": strconv.Itoa(cmp.Or(t.Steps, 4)), "E2E_FAULT": t.Fault,
		"E2E_NNODES": fmt.Sprintf("%d:%d", t.Min, t.Max), "E2E_MAX_RESTARTS": strconv.Itoa(t.MaxRestarts),
	}
	maps.Copy(env, t.Env)
	container := corev1.Container{Name: "primary", Image: cluster.TorchImage, Args: t.command()}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		container.Env = append(container.Env, corev1.EnvVar{Name: name, Value: env[name]})
	}
	name := &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.name"}}
	container.Env = append(container.Env, corev1.EnvVar{Name: "E2E_POD", ValueFrom: name})
	// Workers weigh the same as the store, whose request would otherwise give it ten times their share of the CPU.
	container.Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("256Mi")}
	container.Resources.Limits = corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("1500Mi")}
	if t.Machine != "" {
		container.Resources.Limits[t.Machine] = resource.MustParse("1")
	}
	pod := &corev1.PodSpec{Containers: []corev1.Container{container}, TerminationGracePeriodSeconds: new(int64(10))}
	if t.Pod != nil {
		t.Pod(pod)
	}
	return pod
}
