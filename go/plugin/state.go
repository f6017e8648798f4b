package plugin

import (
	"fmt"
	"time"

	pluginscore "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	pluginsk8s "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/k8s"
	"github.com/flyteorg/flyte/flytepropeller/pkg/controller/nodes/task/k8s"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/build"
	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/plan"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
)

// stateVersion is also the stock plugins'. Propeller does not pass it on reliably, so formats differ only by fields.
const stateVersion = 1

// state is what propeller saves for an attempt, with gob. It is a flat superset of the stock plugins' state, so each
// can take over the other's tasks. Add fields; never rename one or change its type.
type state struct {
	Phase           k8s.PluginPhase
	K8sPluginState  pluginsk8s.PluginState
	LastEventUpdate time.Time

	// Shape is empty for a task that a stock plugin launched, until its object is found.
	Shape  plan.Shape
	Memory attempt.Memory
	// Links is a digest of the pods whose log links were last sent.
	Links uint64
	// FirstPodsUntil is when the last pod that replaced no other was created, in Unix seconds.
	FirstPodsUntil int64
	// RefusedSince is when the launch was first refused for a reason that may pass, in Unix seconds.
	RefusedSince int64
	// ReturnVersion is from earlier releases: the next version of the waiting phase that the task had left for the other.
	ReturnVersion uint32
	// NextVersion is above that of every event so far. It is 0 in the state of a stock plugin or an earlier release.
	NextVersion uint32
	// Untold holds lines for the next event.
	Untold string
}

func (s state) launched() bool { return s.Phase != k8s.PluginPhaseNotStarted }

func (r *round) loadState() error {
	if _, err := r.task.PluginStateReader().Get(&r.saved); err != nil {
		return fmt.Errorf("reading the plugin state of %s: %w", r.key, err)
	}
	if r.stateless() {
		if kept := r.watch.recall(r.possibleKeys[0]); kept != nil && kept.launched() == r.saved.launched() {
			r.saved = *kept
		}
	}
	r.state = r.saved
	// A stock plugin has left no memory but the phase, from which there is no going back.
	r.state.Memory.Ran = r.saved.Memory.Ran || r.saved.K8sPluginState.Phase == pluginscore.PhaseRunning
	return nil
}

func (r *round) saveState() error {
	r.watch.with(r.possibleKeys[0], func(f *jobPods) { f.task.state = new(r.state) })
	if err := r.task.PluginStateWriter().Put(stateVersion, &r.state); err != nil {
		return fmt.Errorf("writing the plugin state of %s: %w", r.key, err)
	}
	return nil
}

// stateless is true under an ArrayNode, which keeps only the phase. The rest then lasts as long as this process.
func (r *round) stateless() bool { return build.IsMapSubtask(r.task.TaskExecutionMetadata()) }
