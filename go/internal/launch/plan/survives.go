package plan

import (
	"fmt"
	"strings"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/setup"
)

// Survives says in one line whether the task outlives a lost worker, and if not, what would make it.
func (p *Plan) Survives() string {
	if p.whyNotSurviving != "" {
		return "The task does not outlive a lost worker, which ends the attempt; " + p.whyNotSurviving + "."
	}
	if len(p.settingsAgainstPlan) > 0 {
		return "The task may not outlive a lost worker, since its command contradicts the job; remove " + listed(p.settingsAgainstPlan) + "."
	}
	return fmt.Sprintf("The task outlives a lost worker %s, %s, %s.", p.howOften(), p.meanwhile(), p.proviso())
}

func (p *Plan) howOften() string {
	if p.lossesOutlived == 1 {
		return "once"
	}
	return fmt.Sprintf("up to %d times", p.lossesOutlived)
}

func (p *Plan) meanwhile() string {
	switch size := p.Size; {
	case size.Workers == size.Min:
		return "pausing until the replacement joins"
	case size.Max == size.Min:
		return fmt.Sprintf("with a spare keeping its size at %d", size.Max)
	default:
		return fmt.Sprintf("training on with at least %d of its %d workers", size.Min, size.Workers)
	}
}

func (p *Plan) proviso() string {
	if p.Torch == nil {
		return "as long as its launcher stays up"
	}
	if p.Runtime != nil {
		return "as long as the runtime can attach to its launcher, which takes torch 2.4 or later"
	}
	conditions := []string{"it runs torch 2.8 or later"}
	if p.Terms.GuardCheckpoint {
		conditions = append(conditions, "it has saved no ctx.checkpoint")
	}
	if p.Torch.Layout != LayoutDedicated {
		conditions = append(conditions, "your own rendezvous store stays up")
	}
	if p.Terms.Store {
		conditions = append(conditions, "the job's store pod stays up")
	}
	return "as long as " + listed(conditions)
}

// lossesOutlived is the lower of the plugin's limit and torch's, which spends one restart on each loss.
func lossesOutlived(c choices, maxReplacements int32) int64 {
	if c.torchElastic() && !c.usesRuntime() {
		return min(c.maxRestarts(), int64(maxReplacements))
	}
	return int64(maxReplacements)
}

// whyNotSurviving returns "" for a task that outlives a worker.
func whyNotSurviving(c choices) string {
	switch {
	case c.place.MapSubtask:
		return "a map subtask cannot, because Flyte saves no state for it"
	case c.line.MPIRun() && c.task.mpi:
		return "mpirun has a fixed world, so that takes Horovod and " + OptionPrefix + optMinWorkers
	case !c.task.mpi && !c.torchElastic():
		return `that takes an elastic task, such as Elastic(nnodes="2:4", max_restarts=3)`
	case c.onePodLauncher != "" && !c.task.mpi && !c.oneNode():
		return "its pods never meet, so " + useTorchrun
	case c.oneNode() && !c.replacesWorkers() && c.usesRuntime() && c.singleNode != asJob:
		return "to change that, set " + OptionPrefix + optSingleNode + " to " + asJob
	case c.oneNode() && !c.replacesWorkers():
		return `that takes more than one node, as in Elastic(nnodes="1:2", max_restarts=3)`
	}
	if changes := changesToSurvive(c); len(changes) > 0 {
		return "to change that, " + listed(changes) + runtimeInstead(c)
	}
	return ""
}

// runtimeInstead is a further sentence, for a task that lacks only the runtime's image.
func runtimeInstead(c choices) string {
	if c.place.RuntimeImage = "any"; len(changesToSurvive(c)) > 0 {
		return ""
	}
	return ". Or set " + setup.ImageSetting + " in propeller's configuration, which needs no change to the task"
}

func changesToSurvive(c choices) (changes []string) {
	need := func(needed bool, change string) {
		if needed {
			changes = append(changes, change)
		}
	}
	need(c.maxReplacements != nil && *c.maxReplacements == 0, "raise "+OptionPrefix+optMaxReplacements+" above 0")
	allowReplacements := "set " + OptionPrefix + optRetryPolicy + " to auto"
	byDefault := c
	byDefault.retryPolicy = auto
	if byDefault.usesRuntime() {
		need(c.retryPolicy == policyApplication, allowReplacements)
		return changes
	}
	stopped, setting := !c.replacesWorkers(), c.settingAgainstRegrouping()
	need(c.task.mpi && !c.horovodElastic(), "use Horovod with "+OptionPrefix+optMinWorkers)
	need(c.torchElastic() && c.task.elastic.GetMaxRestarts() == 0, "raise max_restarts above 0")
	need(stopped && c.torchElastic() && !c.hasWorkersToLose(), changeToFixedSize(c))
	need(setting != "", "remove "+setting)
	need(c.retryPolicy == policyApplication, allowReplacements)
	need(c.rendezvous == inFirstWorker, "set "+OptionPrefix+optRendezvous+" to auto")
	need(c.storeLacksPython() && (c.needsStorePod() || c.layout() == LayoutFirstWorker), "set "+OptionPrefix+optRendezvousImage)
	return changes
}

// changeToFixedSize leaves out retry-policy where another change is about that option.
func changeToFixedSize(c choices) string {
	change := fmt.Sprintf(`give nnodes a range such as "%d:%d"`, c.size.Max, c.size.Max+1)
	if c.retryPolicy != auto {
		return change
	}
	return change + " (or set " + OptionPrefix + optRetryPolicy + " to " + policyReplica + ")"
}

func listed(items []string) string {
	last := len(items) - 1
	if last == 0 {
		return items[0]
	}
	return strings.Join(items[:last], ", ") + " and " + items[last]
}
