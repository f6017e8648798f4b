package plan

import "strings"

func (c choices) prefersOperator() bool {
	return c.backend == byOperator || c.backend == auto && c.place.Installed.Operator
}

// needsOperator says why the plugin cannot create the pods of the task's job, or returns "".
func (c choices) needsOperator() string {
	switch misfit := c.runtimeMisfit(); {
	case c.backend == byOperator:
		return OptionPrefix + optBackend + " is " + byOperator
	case !c.torchElastic():
		return "the task is not an elastic PyTorch task"
	case c.runtime == noRuntime:
		return OptionPrefix + optRuntime + " is " + noRuntime
	case misfit != nil:
		return "the task runs without the runtime: " + strings.TrimSuffix(misfit.why, onlyAutoOrNone)
	case c.commandBarsRuntime != "":
		return "the task runs without the runtime: " + c.commandBarsRuntime
	case c.place.RuntimeImage == "":
		return noRuntimeImage
	case !c.replacesWorkers():
		return "the task's workers are not replaced"
	default:
		return ""
	}
}

func fitBackend(c choices) *misfit {
	switch why := c.needsOperator(); {
	case c.backend != ownPods || why == "" || c.shape() == ShapePod:
		return nil
	case why == noRuntimeImage:
		return unfit(why, optBackend)
	default:
		return unfit("the operator is needed, because "+why, optBackend)
	}
}

// gangQueue is "" where the plugin would have to create a kind that the cluster lacks.
func (c choices) gangQueue() string {
	if c.shape() == ShapeOwnPods && !c.place.Installed.PodGroups {
		return ""
	}
	return c.queue
}

func (f *findings) adviseOnOwnPods(c choices) {
	if c.queue != c.gangQueue() {
		f.warn("%s is not applied, because the cluster has no PodGroup kind of Volcano's, or propeller may not create one", optQueue)
	}
	if c.priorityClass != "" && c.gangQueue() == "" {
		f.warn("%s is not applied, because the job has no PodGroup; %s gives it one", optPriorityClass, optQueue)
	}
	if c.task.runPolicy.GetTtlSecondsAfterFinished() > 0 {
		f.warn("ttlSecondsAfterFinished is not applied without the operator; the pods go when Flyte removes the workflow")
	}
}
