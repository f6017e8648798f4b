// Package simulation runs one attempt of a task under faults, on a virtual clock that counts seconds.
//
// The plugin, the coordinator's state machine and the supervisor's are the real ones. Kubernetes, propeller, the network
// and the ranks are models, which know what truly happened and hold the verdict to that. A seed decides everything.
package simulation

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	clocktesting "k8s.io/utils/clock/testing"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/manifest"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
)

const never = math.MaxInt32

// Result is what came of a seed.
type Result struct {
	// Resumes counts those from a snapshot.
	Workers, Resumes int
	// Faults counts those that struck, by kind.
	Faults map[string]int
	// Verdict is "Success" or an error code. Violation is "" if every property held.
	Verdict, Violation string
	Transcript         []string
}

type world struct {
	Result
	random *rand.Rand
	now    int
	clock  *clocktesting.FakePassiveClock
	task   task

	api       *apiServer
	propeller *propeller
	nodes     nodePool
	// coordinators and supervisors are the containers that run, and groups the generations that have a rank.
	coordinators []*coordinatorProcess
	supervisors  []*supervisor
	groups       []*group
	checkpoint   int
	// holders are all that there have been, by their addresses.
	holders map[string]*supervisor
	// failedDownload is what flytekit prints for one.
	failedDownload string

	faults schedule
	truth  truth
}

// Run plays a seed to its end, or to its first violation.
func Run(t *testing.T, seed uint64, load Loader) (result Result) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{random: rand.New(rand.NewPCG(seed, 0)), clock: clocktesting.NewFakePassiveClock(fixtures.At(0).Time)}
		w.task, w.holders, w.truth.spoilt = w.drawTask(), map[string]*supervisor{}, map[manifest.ID]bool{}
		w.failedDownload = string(fixtures.Read(t, "testdata", "downloads", "busy.txt"))
		w.Workers, w.Faults = w.task.workers, map[string]int{}
		w.api, w.propeller, w.faults = newAPIServer(w), newPropeller(t, w, load), w.drawSchedule()
		w.note("%+v", w.task)
		for w.Violation == "" && !w.isOver() {
			w.tick()
		}
		w.propeller.stop()
		result = w.Result
	})
	return result
}

func (w *world) tick() {
	w.now++
	w.clock.SetTime(fixtures.At(w.now).Time)
	w.injectFaults()
	w.noteTruth()
	w.runKubernetes()
	w.train()
	w.runContainers()
	w.noteTruth()
	w.propeller.tick()
	w.checkPods()
	w.checkOutage()
	w.checkProgress()
}

func (w *world) time() time.Time { return w.clock.Now() }

func (w *world) note(format string, arguments ...any) {
	w.Transcript = append(w.Transcript, fmt.Sprintf("%5d ", w.now)+fmt.Sprintf(format, arguments...))
}

// between includes both ends.
func (w *world) between(low, high int) int { return low + w.random.IntN(high-low+1) }

func (w *world) oneIn(n int) bool { return w.random.IntN(n) == 0 }

// oneOf returns the zero value if there is no choice.
func oneOf[T any](w *world, choices ...T) (chosen T) {
	if len(choices) == 0 {
		return chosen
	}
	return choices[w.random.IntN(len(choices))]
}

func where[T any](items []T, matches func(T) bool) (matching []T) {
	for _, item := range items {
		if matches(item) {
			matching = append(matching, item)
		}
	}
	return matching
}
