package plan

import (
	"k8s.io/utils/ptr"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/command"
)

// choices answers what a set of options means for one task. Every "auto" is resolved here.
type choices struct {
	options
	task  *Task
	size  Size
	line  command.Line
	place Place
	// torchrun is what the task itself tells torchrun, and interpreter how the workers start Python.
	torchrun    command.Torchrun
	interpreter Interpreter
	// kueueQueue is the value of the task's Kueue label.
	kueueQueue string
	// execution is the name of the execution, as the task's container has it.
	execution string
	// commandBarsRuntime says why the runtime cannot get into the task's container, or is "".
	commandBarsRuntime string
	// onePodLauncher names a launcher in the command that knows of no other pod, or is "".
	onePodLauncher string
}

// torchElastic is true for a task with an ElasticConfig.
func (c choices) torchElastic() bool { return c.task.elastic != nil }

// horovodElastic is true for an MPI task that min-workers has made elastic.
func (c choices) horovodElastic() bool { return c.task.mpi && c.minWorkers != nil }

func (c choices) elastic() bool { return c.torchElastic() || c.horovodElastic() }

// oneNode is true for a task whose template asks for a single pod.
func (c choices) oneNode() bool {
	if c.torchElastic() {
		return c.size.Max <= 1 && c.size.Workers <= 1
	}
	return !c.task.mpi && c.size.Workers == 0
}

func (c choices) queued() bool { return c.queue != "" || c.kueueQueue != "" }

// isJob is false for a task that can run as a single Pod.
func (c choices) isJob() bool { return !c.oneNode() || c.singleNode == asJob }

func (c choices) shape() Shape {
	switch {
	case c.task.mpi:
		return ShapeMPIJob
	case c.isJob() && !c.prefersOperator() && c.needsOperator() == "":
		return ShapeOwnPods
	case c.isJob():
		return ShapePyTorchJob
	case c.singleNode == asPod || !c.place.Installed.Operator || c.backend == ownPods || c.torchElastic() && !c.queued():
		return ShapePod
	default:
		return ShapePyTorchJob
	}
}

// surplus counts the spares that the template itself asks for, with replicas above max_replicas.
func (c choices) surplus() int32 { return max(0, c.size.Workers-c.size.Max) }

// sparesAsked lets the option and the template's surplus describe the same spares, so they do not add up.
// Asking for spares also asks for lost workers to be replaced, whether or not the spares are started.
func (c choices) sparesAsked() int32 {
	count := max(ptr.Deref(c.spares, 0), c.surplus())
	if c.retryPolicy == policyHotSpare {
		return max(count, 1)
	}
	return count
}

// sparesStarted is 0 under torch's own rendezvous. When more than max_replicas agents regroup there, the one that is
// left out restarts the others, again and again.
func (c choices) sparesStarted() int32 {
	if c.torchElastic() && !c.usesRuntime() {
		return 0
	}
	return c.sparesAsked()
}

func (c choices) finalSize() Size {
	size := c.size
	if c.horovodElastic() {
		size.Min = *c.minWorkers
	}
	if c.sparesAsked() > 0 {
		size.Workers = size.Max + c.sparesStarted()
	}
	return size
}

// cannotReplace says why this task could not outlive a worker, or returns "".
func (c choices) cannotReplace() string {
	switch {
	case !c.elastic():
		return "the task is not elastic"
	case c.place.MapSubtask:
		return "a map subtask keeps no state"
	case c.oneNode() && c.singleNode != asJob:
		return "the task runs on a single node"
	case c.torchElastic() && c.task.elastic.GetMaxRestarts() <= 0 && !c.usesRuntime():
		return "max_restarts is 0"
	default:
		return ""
	}
}

func (c choices) replacesWorkers() bool {
	if c.retryPolicy != auto {
		return c.retryPolicy != policyApplication
	}
	possible := c.cannotReplace() == "" && c.rendezvous != inFirstWorker
	return possible && (c.usesRuntime() || c.hasWorkersToLose() && !c.runsAsOnStock())
}

func (c choices) hasWorkersToLose() bool {
	size := c.finalSize()
	return size.Min < size.Max || c.sparesAsked() > 0 || c.horovodElastic()
}

// runsAsOnStock is true where only a range asks for workers to be replaced, and the task's command would defeat that.
func (c choices) runsAsOnStock() bool {
	if !c.torchElastic() || c.sparesAsked() > 0 || c.rendezvous != auto || c.rendezvousImage != "" {
		return false
	}
	return c.settingAgainstRegrouping() != "" || c.storeLacksPython() && !c.torchrun.NamesRendezvous()
}

func (c choices) layout() Layout {
	switch {
	case !c.torchElastic():
		return LayoutNone
	case c.torchrun.NamesRendezvous():
		return LayoutOwn
	case c.rendezvous == outside:
		return LayoutOutside
	case c.shape() == ShapePod:
		return LayoutLocal
	case c.usesRuntime(): // for a launcher to which the shim does not attach
		return LayoutFirstWorker
	case c.rendezvous == inOwnPod || c.rendezvous == auto && c.replacesWorkers():
		return LayoutDedicated
	default:
		return LayoutFirstWorker
	}
}

func (c choices) firstWorkerHosts() bool { return c.layout() == LayoutFirstWorker && !c.usesRuntime() }

// needsStorePod is also true where the store is outside and flytekit's workers are replaced. An evicted flytekit
// worker exits 0, and without a Master replica the operator would take that for the end of the job.
func (c choices) needsStorePod() bool {
	replacesFlytekit := c.torchElastic() && c.replacesWorkers() && c.line.Flytekit()
	return c.layout() == LayoutDedicated || replacesFlytekit && !c.usesRuntime()
}
