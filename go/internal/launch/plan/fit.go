package plan

import (
	"fmt"
	"slices"

	"k8s.io/utils/ptr"
)

// misfit says why some options cannot hold for a task. Giving up any one of them may settle it.
type misfit struct {
	options []string
	why     string
}

func unfit(why string, options ...string) *misfit {
	return &misfit{options: options, why: why}
}

// fitRules are tried in order, so each may assume that those before it hold.
var fitRules = []func(choices) *misfit{
	fitSingleNode, fitMinWorkers, fitRuntime, fitBackend, fitHangTimeout, fitKeepState,
	fitRetryPolicy, fitSpares, fitRendezvous, fitStoreSettings, fitJobSettings,
}

// fit gives up settings until the rest fit the task. That is a problem for the task's own settings, and a warning
// for those of the cluster and the execution.
func (f *findings) fit(c choices, settings []setting) choices {
	for {
		c.options = apply(settings)
		m := firstMisfit(c)
		if m == nil {
			return c
		}
		i := blame(settings, m.options)
		if s := settings[i]; s.byTask {
			f.reject(s.path, s.value, "%s", m.why)
		} else {
			f.warn("%s=%s is skipped: %s", s.path, s.value, m.why)
		}
		settings = slices.Delete(settings, i, i+1)
	}
}

// firstMisfit returns only misfits that name an option which is set: the defaults fit every task.
func firstMisfit(c choices) *misfit {
	for _, rule := range fitRules {
		if m := rule(c); m != nil {
			return m
		}
	}
	return nil
}

func fitSingleNode(c choices) *misfit {
	if c.singleNode == asPod && !c.oneNode() {
		return unfit("the task has more than one pod; auto and job are supported", optSingleNode)
	}
	return nil
}

func fitMinWorkers(c choices) *misfit {
	switch {
	case c.minWorkers == nil:
		return nil
	case !c.task.mpi:
		return unfit("it is for Horovod tasks; a PyTorch task sets min_replicas", optMinWorkers)
	case c.line.MPIRun():
		return unfit("mpirun has a fixed world; horovodrun and horovod.run are supported", optMinWorkers)
	case *c.minWorkers < 1 || *c.minWorkers > c.size.Workers:
		return unfit(fmt.Sprintf("must be from 1 to the number of workers, %d", c.size.Workers), optMinWorkers)
	}
	if _, err := parseHorovodrun(c.line); err != nil {
		return unfit(err.Error(), optMinWorkers)
	}
	return nil
}

func fitRetryPolicy(c choices) *misfit {
	size := c.finalSize()
	switch {
	case c.retryPolicy == auto || c.retryPolicy == policyApplication:
		return nil
	case c.cannotReplace() != "":
		return unfit(c.cannotReplace()+", so only application is supported", optRetryPolicy)
	case c.rendezvous == inFirstWorker:
		return unfit("rendezvous worker-0 supports only application; dedicated and HOST:PORT support all policies", optRetryPolicy, optRendezvous)
	case c.retryPolicy == policyHotSpare && size.Min < size.Max:
		return unfit(fmt.Sprintf("hot-spare needs a fixed size, not %d:%d; a range supports replica and application", size.Min, size.Max), optRetryPolicy)
	case c.retryPolicy == policyHotSpare && c.spares != nil && *c.spares == 0 && c.surplus() == 0:
		return unfit("hot-spare needs at least one spare; without one, replica and application are supported", optSpares, optRetryPolicy)
	default:
		return nil
	}
}

func fitSpares(c choices) *misfit {
	const never = "a spare could never take over, because "
	switch {
	case ptr.Deref(c.spares, 0) == 0:
		return nil
	case c.cannotReplace() != "":
		return unfit(never+c.cannotReplace()+"; spares are supported on elastic Horovod tasks, "+
			"and with the runtime on tasks with more than one node or single-node job", optSpares)
	case c.retryPolicy == policyApplication:
		return unfit(never+"retry-policy is application; replica and hot-spare support spares", optSpares, optRetryPolicy)
	case c.rendezvous == inFirstWorker:
		return unfit(never+"rendezvous is worker-0; auto, with the runtime, supports spares", optSpares, optRendezvous)
	default:
		return nil
	}
}

func fitRendezvous(c choices) *misfit {
	switch {
	case c.rendezvous == auto:
		return nil
	case !c.torchElastic():
		return unfit("only an elastic PyTorch task has a rendezvous", optRendezvous)
	case c.layout() == LayoutOwn:
		return unfit("the task's command names its own rendezvous; only auto is supported", optRendezvous)
	case c.rendezvous == inOwnPod && c.shape() == ShapePod:
		return unfit("the task runs as a single Pod; auto, worker-0 and HOST:PORT are supported", optRendezvous)
	default:
		return nil
	}
}

func fitStoreSettings(c choices) *misfit {
	switch {
	case c.rendezvousImage != "" && !c.needsStorePod() && !c.usesRuntime():
		return unfit("the task has no store pod; rendezvous dedicated gives it one", optRendezvousImage)
	case len(c.rendezvousConf) > 0 && !c.torchElastic():
		return unfit("only an elastic PyTorch task has a rendezvous", optRendezvousConf)
	case c.startGate != nil && !c.torchElastic():
		return unfit("only an elastic PyTorch task has a start gate", optStartGate)
	default:
		return nil
	}
}

// fitJobSettings goes by the shape that the task has with an operator, so that a task which falls back to a Pod
// for want of one still runs.
func fitJobSettings(c choices) *misfit {
	c.place.Installed.Operator, c.backend = true, auto
	const why = "the task runs as a single Pod; single-node job makes it a job"
	switch {
	case c.shape() != ShapePod:
		return nil
	case c.queue != "":
		return unfit(why, optQueue, optSingleNode)
	case c.priorityClass != "":
		return unfit(why, optPriorityClass)
	case c.quorumTimeout != nil:
		return unfit(why, optQuorumTimeout)
	default:
		return nil
	}
}
