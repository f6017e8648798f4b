package plan

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/plugins"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/plugins/kubeflow"
	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	"google.golang.org/protobuf/types/known/structpb"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flyte-elastic/flyte-elastic/go/jsonfault"
)

// The task types that have a plan.
const (
	TypePyTorch = "pytorch"
	TypeMPI     = "mpi"
)

// Task is a template's custom body, in one form for all task types and versions.
type Task struct {
	// Leader is the master or the launcher. An elastic PyTorch task has none.
	Leader *Replica
	// Workers describes the worker pods.
	Workers Replica

	mpi       bool
	elastic   *kubeflow.ElasticConfig
	runPolicy *kubeflow.RunPolicy
	slots     int32
	podSpec   *structpb.Struct
	findings
}

// Replica is what a template says about one kind of pod. Zero values mean "as the task's own container".
type Replica struct {
	Count     int32
	Image     string
	Args      []string
	Resources *core.Resources
	Restart   kubeflowv1.RestartPolicy

	countPath *field.Path
}

var (
	customPath  = field.NewPath("custom")
	elasticPath = customPath.Child("elasticConfig")
)

// ReadTask reads a body of either version, whichever version the template claims. New reports what was wrong with it.
func ReadTask(template *core.TaskTemplate) Task {
	task := Task{podSpec: template.GetK8SPod().GetPodSpec()}
	if version := template.GetTaskTypeVersion(); version != 0 && version != 1 {
		task.reject(field.NewPath("taskTypeVersion"), version, "must be 0 or 1")
	}
	switch template.GetType() {
	case TypePyTorch:
		task.readPyTorch(template)
	case TypeMPI:
		task.readMPI(template)
	default:
		task.reject(field.NewPath("type"), template.GetType(),
			"must be %s or %s; note that flytekit makes a plain task of Elastic(nnodes=1)", TypePyTorch, TypeMPI)
	}
	return task
}

// podFault names the field where the pod's spec cannot be decoded. Flyte's error for that is a dump of the whole spec.
func (t *Task) podFault(fromFlyte error) error {
	text, err := json.Marshal(t.podSpec.AsMap())
	if err != nil {
		return fromFlyte
	}
	if err := json.Unmarshal(text, &corev1.PodSpec{}); err != nil {
		return jsonfault.At("k8sPod.podSpec", err)
	}
	return fromFlyte
}

func (t *Task) readPyTorch(template *core.TaskTemplate) {
	body, legacy := &kubeflow.DistributedPyTorchTrainingTask{}, &plugins.DistributedPyTorchTrainingTask{}
	t.decode(template.GetCustom(), body, legacy)
	t.elastic, t.runPolicy = body.GetElasticConfig(), body.GetRunPolicy()
	t.Workers = t.readReplica("workerReplicas", body.GetWorkerReplicas())
	t.takeLegacyCount("workers", legacy.GetWorkers())
	if t.elastic == nil {
		t.readLeader("masterReplicas", body.GetMasterReplicas())
	}
}

func (t *Task) readMPI(template *core.TaskTemplate) {
	body, legacy := &kubeflow.DistributedMPITrainingTask{}, &plugins.DistributedMPITrainingTask{}
	t.decode(template.GetCustom(), body, legacy)
	t.mpi, t.runPolicy, t.slots = true, body.GetRunPolicy(), body.GetSlots()
	t.Workers = t.readReplica("workerReplicas", body.GetWorkerReplicas())
	t.takeLegacyCount("numWorkers", legacy.GetNumWorkers())
	t.readLeader("launcherReplicas", body.GetLauncherReplicas())
	if launchers := legacy.GetNumLauncherReplicas(); launchers < 0 || launchers > 1 {
		t.reject(customPath.Child("numLauncherReplicas"), launchers, "must be 1")
	}
	t.Leader.Args, t.Workers.Args = body.GetLauncherReplicas().GetCommand(), body.GetWorkerReplicas().GetCommand()
	if legacyCommand := template.GetConfig()["worker_spec_command"]; legacyCommand != "" && len(t.Workers.Args) == 0 {
		t.Workers.Args = strings.Split(legacyCommand, " ")
	}
}

func (t *Task) readLeader(name string, spec replicaSpec) {
	leader := t.readReplica(name, spec)
	t.rejectNegative(leader.countPath, leader.Count)
	if leader.Count > 1 {
		t.warn("%s is %d, but a job has only one", leader.countPath, leader.Count)
	}
	leader.Count = 1
	t.Leader = &leader
}

func (t *Task) takeLegacyCount(name string, count int32) {
	switch {
	case count == 0 || count == t.Workers.Count:
	case t.Workers.Count == 0:
		t.Workers.Count, t.Workers.countPath = count, customPath.Child(name)
	default:
		t.reject(customPath.Child(name), count, "contradicts %s, which is %d", t.Workers.countPath, t.Workers.Count)
	}
}

// replicaSpec is what the PyTorch and MPI replica messages have in common.
type replicaSpec interface {
	GetReplicas() int32
	GetImage() string
	GetResources() *core.Resources
	GetRestartPolicy() plugins.RestartPolicy
	GetCommon() *plugins.CommonReplicaSpec
}

var restartPolicies = map[plugins.RestartPolicy]kubeflowv1.RestartPolicy{
	plugins.RestartPolicy_RESTART_POLICY_NEVER:      kubeflowv1.RestartPolicyNever,
	plugins.RestartPolicy_RESTART_POLICY_ON_FAILURE: kubeflowv1.RestartPolicyOnFailure,
	plugins.RestartPolicy_RESTART_POLICY_ALWAYS:     kubeflowv1.RestartPolicyAlways,
}

// readReplica lets the common block win field by field, so that a value written beside it is not lost.
func (t *Task) readReplica(name string, spec replicaSpec) Replica {
	path, common := customPath.Child(name), spec.GetCommon()
	restart := cmp.Or(common.GetRestartPolicy(), spec.GetRestartPolicy())
	replica := Replica{
		Count:     cmp.Or(common.GetReplicas(), spec.GetReplicas()),
		Image:     cmp.Or(common.GetImage(), spec.GetImage()),
		Resources: cmp.Or(t.readResources(path.Child("common"), common.GetResources()), t.readResources(path, spec.GetResources())),
		Restart:   restartPolicies[restart],
		countPath: path.Child("replicas"),
	}
	if common.GetReplicas() != 0 {
		replica.countPath = path.Child("common", "replicas")
	}
	if replica.Restart == "" {
		t.reject(path.Child("restartPolicy"), int32(restart), "is not a restart policy")
	}
	return replica
}

// readResources returns nil for resources that are empty or unusable.
func (t *Task) readResources(path *field.Path, resources *core.Resources) *core.Resources {
	entries := slices.Concat(resources.GetRequests(), resources.GetLimits())
	usable := len(entries) > 0
	for _, entry := range entries {
		if quantity, err := resource.ParseQuantity(entry.GetValue()); err != nil || quantity.Sign() < 0 {
			t.reject(path.Child("resources").Key(entry.GetName().String()), entry.GetValue(), "must be a quantity such as 500m or 4Gi")
			usable = false
		}
	}
	if !usable {
		return nil
	}
	return resources
}
