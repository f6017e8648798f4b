// Package plan turns a task template and its options into a validated Plan. It does no I/O.
package plan

import (
	"cmp"
	"slices"

	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/command"
	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/kueue"
	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/ownpods"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/terms"
)

// Shape is the kind of object that runs a task.
type Shape string

// The shapes.
const (
	ShapePod        Shape = "Pod"
	ShapePyTorchJob Shape = kubeflowv1.PyTorchJobKind
	ShapeMPIJob     Shape = kubeflowv1.MPIJobKind
	// ShapeOwnPods is a job whose pods the plugin creates itself.
	ShapeOwnPods Shape = ownpods.Kind
)

// container is the name that the operator wants for the primary container, if any.
func (s Shape) container() string {
	switch s {
	case ShapePyTorchJob, ShapeOwnPods:
		return kubeflowv1.PyTorchJobDefaultContainerName
	case ShapeMPIJob:
		return kubeflowv1.MPIJobDefaultContainerName
	default:
		return ""
	}
}

// Layout says where the rendezvous store of an elastic PyTorch task lives.
type Layout int

// The layouts.
const (
	LayoutNone        Layout = iota // not an elastic PyTorch task
	LayoutLocal                     // inside the single Pod
	LayoutFirstWorker               // inside worker-0
	LayoutDedicated                 // in a pod of its own
	LayoutOutside                   // at the address that the option names
	LayoutOwn                       // wherever the task's command says
)

// BasePod is the pod that a plain Flyte task would get.
type BasePod struct {
	Template corev1.PodTemplateSpec
	// Primary is the name of the container that runs the task.
	Primary string
}

// Container returns the primary container, which Flyte's pod builder guarantees.
func (p *BasePod) Container() *corev1.Container {
	containers := p.Template.Spec.Containers
	return &containers[slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == p.Primary })]
}

// Installed is which kinds a cluster has.
type Installed struct {
	Operator, PodGroups bool
}

// Place is what a plan needs to know about where the task runs.
type Place struct {
	Installed  Installed
	MapSubtask bool
	// RuntimeImage is empty where the runtime is off.
	RuntimeImage string
}

// Input is everything that a plan is made from.
type Input struct {
	Task    Task
	Sources Sources
	Place   Place
	// Labels are the cluster's defaults, the pod template's, the task's and the execution's.
	Labels map[string]string
	// Leader and Workers are the base pods of the task's replicas. PodError says why they could not be built.
	Leader, Workers *BasePod
	PodError        error
}

// Size counts worker pods.
type Size struct {
	// Min and Max bound the world. Workers is the number of pods, spares included.
	Min, Max, Workers int32
}

// Role is one kind of pod.
type Role struct {
	Pod     *BasePod
	Restart kubeflowv1.RestartPolicy
}

// Torch holds the settings of torch's elastic launcher.
type Torch struct {
	Backend string
	// ProcessesPerNode is 0 where the launcher decides.
	ProcessesPerNode int32
	MaxRestarts      int32
	Layout           Layout
	// Host and Port are those of an outside store.
	Host       string
	Port       int32
	Conf       map[string]string
	StoreImage string
	StartGate  bool
	// RunIDs are those under which the agents may meet in a dedicated store, as far as the task shows.
	RunIDs []string
	// Interpreter is how a store in the task's image starts Python.
	Interpreter Interpreter
}

// Plan is a task with every decision taken.
type Plan struct {
	Shape Shape
	Size  Size
	// Leader is the master or launcher that runs the task's code. Elastic PyTorch has none.
	Leader  *Role
	Workers Role
	// Torch is nil unless this is an elastic PyTorch task, and Horovod nil unless an elastic MPI task.
	Torch   *Torch
	Horovod *Horovod
	// Runtime is nil for a task that runs without it.
	Runtime *Runtime
	Slots   int32
	// RunPolicy has no scheduling policy yet, since that depends on the rendered pods.
	RunPolicy            kubeflowv1.RunPolicy
	Queue, PriorityClass string
	// SingleNode marks a task that could have run in the other shape, Pod or job.
	SingleNode bool
	// NeedsOperator says why the plugin cannot create the job's pods itself, or is "".
	NeedsOperator string
	Terms         terms.Terms
	Warnings      []string

	whyNotSurviving     string
	lossesOutlived      int64
	settingsAgainstPlan []string
}

// New plans a task. Its error is an *InvalidError.
func New(in Input) (*Plan, error) {
	task := &in.Task
	f := findings{problems: slices.Clone(task.problems), warnings: slices.Clone(task.warnings)}
	c := choices{task: task, size: f.readSize(task), place: in.Place, kueueQueue: in.Labels[kueue.QueueLabel]}
	if in.PodError != nil {
		f.problems = append(f.problems, field.Invalid(field.NewPath("target"), field.OmitValueType{}, task.podFault(in.PodError).Error()))
	} else {
		c.line = command.Of(cmp.Or(in.Leader, in.Workers).Container())
		c.torchrun, c.interpreter = command.TorchrunOf(in.Workers.Container()), findInterpreter(in.Workers)
		c.execution = command.Expand(in.Workers.Container().Env, "$FLYTE_INTERNAL_EXECUTION_ID")
		c.onePodLauncher = command.OnePodLauncher(in.Workers.Container())
		c.commandBarsRuntime = whyCommandBarsRuntime(in.Workers.Container())
	}
	c = f.fit(c, f.readSettings(in.Sources))
	f.noteOptionsInLabels(in.Labels)
	f.checkPodCount(c)
	f.checkRunPolicy(task.runPolicy)
	f.checkPod(in.Leader, c.shape())
	f.checkPod(in.Workers, c.shape())
	torch, runtime := f.planTorch(c), f.planRuntime(c)
	if len(f.problems) > 0 {
		return nil, &InvalidError{Problems: f.problems}
	}
	f.advise(c, &in.Workers.Template.Spec)

	p := &Plan{
		Shape: c.shape(), Size: c.finalSize(), SingleNode: c.oneNode(), NeedsOperator: c.needsOperator(),
		Workers: Role{Pod: in.Workers, Restart: workerRestart(c)},
		Torch:   torch, Runtime: runtime, Slots: max(task.slots, 1),
		RunPolicy: runPolicy(c), Queue: c.gangQueue(), PriorityClass: c.priorityClass,
		Warnings: f.warnings,
	}
	if task.Leader != nil {
		p.Leader = &Role{Pod: in.Leader, Restart: task.Leader.Restart}
	}
	p.Terms = newTerms(c, cmp.Or(in.Leader, in.Workers).Primary)
	p.whyNotSurviving, p.lossesOutlived = whyNotSurviving(c), lossesOutlived(c, p.Terms.MaxReplacements)
	p.settingsAgainstPlan = c.settingsAgainstPlan()
	if c.horovodElastic() {
		p.Horovod = planHorovod(c, p)
	}
	return p, nil
}

func (f *findings) planTorch(c choices) *Torch {
	if !c.torchElastic() {
		return nil
	}
	return &Torch{
		Backend:          f.readBackend(c),
		ProcessesPerNode: c.task.elastic.GetNprocPerNode(),
		MaxRestarts:      c.task.elastic.GetMaxRestarts(),
		Layout:           c.layout(),
		Host:             c.storeHost,
		Port:             c.storePort,
		Conf:             c.torchrunConf(),
		RunIDs:           c.runIDs(),
		StoreImage:       c.rendezvousImage,
		Interpreter:      c.interpreter,
		StartGate:        c.firstWorkerHosts() && c.finalSize().Workers > 1 && ptr.Deref(c.startGate, true),
	}
}

// workerRestart picks the policy under which the operator lets a job outlive a failed worker, where it must.
func workerRestart(c choices) kubeflowv1.RestartPolicy {
	switch {
	case c.horovodElastic():
		return kubeflowv1.RestartPolicyExitCode
	case c.replacesWorkers() || c.layout() == LayoutDedicated:
		return kubeflowv1.RestartPolicyOnFailure
	default:
		return c.task.Workers.Restart
	}
}

func runPolicy(c choices) kubeflowv1.RunPolicy {
	var policy kubeflowv1.RunPolicy
	if ttl := c.task.runPolicy.GetTtlSecondsAfterFinished(); ttl > 0 {
		policy.TTLSecondsAfterFinished = &ttl
	}
	if deadline := c.task.runPolicy.GetActiveDeadlineSeconds(); deadline > 0 {
		policy.ActiveDeadlineSeconds = new(int64(deadline))
	}
	// The operator would count the restarts of its own init container, while workers wait for the store.
	if limit := c.task.runPolicy.GetBackoffLimit(); limit > 0 && !c.replacesWorkers() && !c.needsStorePod() {
		policy.BackoffLimit = &limit
	}
	return policy
}

func newTerms(c choices, primary string) terms.Terms {
	size := c.finalSize()
	t := terms.Terms{
		Container:            cmp.Or(c.shape().container(), primary),
		Flytekit:             c.line.Flytekit(),
		MinWorkers:           size.Min,
		MaxWorkers:           size.Max,
		Store:                c.needsStorePod(),
		Coordinator:          c.needsCoordinatorPod(),
		FirstWorkerHosts:     c.firstWorkerHosts(),
		Replace:              c.replacesWorkers(),
		QuorumTimeoutSeconds: int64(c.quorumTimeoutOrDefault().Seconds()),
		MaxReplacements:      ptr.Deref(c.maxReplacements, terms.DefaultMaxReplacements(size.Workers)),
		CleanPods:            cleanPodPolicies[c.task.runPolicy.GetCleanPodPolicy()],
	}
	t.RestartInPlace = !t.Replace && !t.Store && (restarts(&c.task.Workers) || restarts(c.task.Leader))
	t.GuardCheckpoint = t.Flytekit && !c.task.mpi && c.retryPolicy != policyReplica && !c.usesRuntime()
	if c.shape() == ShapePod {
		t.MinWorkers, t.MaxWorkers, t.QuorumTimeoutSeconds = 1, 1, 0
	}
	return t
}

func restarts(replica *Replica) bool {
	return replica != nil && replica.Restart != kubeflowv1.RestartPolicyNever
}
