package simulation

import (
	"fmt"
	"testing"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"

	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
)

// task is a flytekit Elastic task with one rank a pod, whose steps take a second. Its times are in seconds.
type task struct {
	minWorkers, maxWorkers, workers int
	maxRestarts, maxReplacements    int
	quorumTimeout, hangTimeout      int
	declaresOutputs                 bool

	steps, checkpointEvery int
	savesOnNotice          bool
	// snapshotEvery is 0 for a task without snapshots.
	snapshotEvery int
	// seesPeersGo is true for Gloo. Under NCCL a rank waits for a lost peer until collectiveTimeout.
	seesPeersGo       bool
	collectiveTimeout int
	// seesWaits is true where a rank can tell that it waits in a collective.
	seesWaits bool
	// lastSaveTime is how long rank 0 works on after the last step.
	lastSaveTime int
	// machineTime is how long the cluster takes to add a node.
	machineTime int
}

func (w *world) drawTask() task {
	size := w.drawSize()
	t := task{
		maxWorkers: size, minWorkers: oneOf(w, size, size-1, (size+1)/2), workers: size + oneOf(w, 0, 0, 1, 2),
		maxRestarts: oneOf(w, 0, 0, 1, 3), maxReplacements: oneOf(w, 20, 1000, 1000, 1000) + 2*size,
		quorumTimeout: oneOf(w, 600, 1200), hangTimeout: oneOf(w, 0, 120), declaresOutputs: w.oneIn(2),
		steps: oneOf(w, 20, 100, 300, 900), checkpointEvery: oneOf(w, 1, 5, 30), savesOnNotice: w.oneIn(2),
		seesPeersGo: w.oneIn(2), collectiveTimeout: oneOf(w, 180, 600), lastSaveTime: oneOf(w, 0, 3, 20),
		machineTime: oneOf(w, 1, 30, 120), seesWaits: !w.oneIn(4), snapshotEvery: oneOf(w, 0, 1, 10),
	}
	if t.snapshotEvery > 0 && w.oneIn(2) {
		t.checkpointEvery, t.minWorkers = 100, size
	}
	t.workers = min(t.workers, mostWorkers)
	return t
}

const mostWorkers = 4096

// drawSize favours small jobs, in which each fault matters most.
func (w *world) drawSize() int {
	switch {
	case w.oneIn(400):
		return oneOf(w, 512, 1024, mostWorkers)
	case w.oneIn(20):
		return w.between(9, 64)
	default:
		return oneOf(w, 2, 2, 3, 3, 4, 8)
	}
}

func (t task) template(tb testing.TB) *core.TaskTemplate {
	template := fixtures.Template(tb, "elastic-2-defaults",
		fixtures.Custom(fmt.Sprintf("elasticConfig: {minReplicas: %d, maxReplicas: %d, nprocPerNode: 1, maxRestarts: %d}", t.minWorkers, t.maxWorkers, t.maxRestarts)),
		fixtures.Options(fmt.Sprint("spares=", t.workers-t.maxWorkers), fmt.Sprint("max-replacements=", t.maxReplacements),
			fmt.Sprintf("quorum-timeout=%ds", t.quorumTimeout), fmt.Sprintf("hang-timeout=%ds", t.hangTimeout)))
	if !t.declaresOutputs {
		template.Interface.Outputs = nil
	}
	return template
}
