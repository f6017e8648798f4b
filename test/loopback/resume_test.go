//go:build e2e

package loopback

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// These name the points of a task with three steps in an epoch. everyPoint has all of two epochs, and the run's end.
const (
	everyStep  = "step-1 step-2 step-3 step-4 step-5 step-6 step-7 step-8"
	everyPoint = "step-1 step-2 step-3 validation-1 epoch-1 step-4 step-5 step-6 validation-2 epoch-2 step-7 step-9 epoch-3"
)

// faultsAt takes turns between the two ranks.
func faultsAt(points string, killed bool) (faults []fault) {
	for i, point := range strings.Fields(points) {
		faults = append(faults, fault{point: point, rank: i % 2, killed: killed})
	}
	return faults
}

func evictions(points string) []fault { return faultsAt(points, false) }

func kills(points string) []fault { return faultsAt(points, true) }

var frameworks = map[string]string{"Lightning": "oracle_lightning.py", "Trainer": "oracle_trainer.py"}

// inOrderOf allows for the Trainer, which calls an epoch's hooks before it evaluates.
func inOrderOf(framework string) string {
	if framework == "Trainer" {
		return regexp.MustCompile(`(validation-\d) (epoch-\d)`).ReplaceAllString(everyPoint, "$2 $1")
	}
	return everyPoint
}

func TestAShortSweep(t *testing.T) {
	for name, script := range frameworks {
		t.Run(name, func(t *testing.T) {
			o, faults := consult(t, script), append(evictions("step-2 step-3 step-4"), kills("step-8")...)
			o.agrees(t, faults...)
			o.onlySaving().agrees(t, faults...)
		})
	}
}

func TestTheWholeSweep(t *testing.T) {
	if !*thorough {
		t.Skip("needs -thorough")
	}
	for name, script := range frameworks {
		t.Run(name, func(t *testing.T) {
			o := consult(t, script)
			for _, eviction := range evictions(everyPoint) {
				t.Run("an eviction at "+eviction.point, func(t *testing.T) { o.agrees(t, eviction) })
			}
			t.Run("an eviction in each epoch's last batch", func(t *testing.T) { o.agrees(t, evictions("step-3 step-6 step-9")...) })
			t.Run("an eviction at every step in a row", func(t *testing.T) { o.agrees(t, evictions(everyStep+" step-9")...) })
			t.Run("a kill at every point", func(t *testing.T) { o.agrees(t, kills(inOrderOf(name))...) })
			t.Run("an eviction at every step, with no snapshots", func(t *testing.T) { o.onlySaving().agrees(t, evictions(everyStep+" step-9")...) })
			t.Run("a kill at every point, with no snapshots", func(t *testing.T) { o.onlySaving().agrees(t, kills(inOrderOf(name))...) })
		})
	}
}

func TestOtherTasksResumeExactly(t *testing.T) {
	for script, faults := range map[string][]fault{
		"oracle_lightning.py steps":                        append(evictions("step-1 step-3 step-4"), kills("step-5 step-7")...),
		"oracle_lightning.py persistent":                   append(evictions("step-3 step-5"), kills("step-8")...),
		"oracle_lightning.py newest pytorch_lightning":     append(evictions("step-1 step-2 step-6"), kills("step-8")...),
		"oracle_lightning.py early":                        evictions("step-7 epoch-3"),
		"oracle_lightning.py opaque":                       evictions("step-5"),
		"oracle_lightning.py sampler":                      evictions("step-1 step-5"),
		"oracle_lightning.py callbacks probe":              append(evictions("step-2 step-4"), kills("step-8")...),
		"oracle_lightning.py bucket":                       evictions("step-1 step-5"),
		"functions.py spawn run_example.py lightning_task": evictions("step-7 step-55"),
		"functions.py spawn run_example.py trainer_task":   evictions("step-7 step-55"),
		"run_example.py released.lightning_task":           evictions("step-3 step-7"),
		"run_example.py released.trainer_task":             evictions("step-3 step-7"),
		"oracle_lightning.py manual":                       evictions("step-2 step-4"),
		"oracle_trainer.py stream":                         append(evictions("step-1 step-3 step-4"), kills("step-7")...),
		"oracle_trainer.py stream workers":                 evictions("step-2 step-4"),
		"oracle_trainer.py jit even":                       evictions("step-4 step-6"),
		"imported_anew.py":                                 evictions("step-2"),
		"oracle_trainer.py bucket":                         evictions("step-2"),
		"oracle_trainer.py steps":                          append(evictions("step-1 step-3 step-5"), kills("step-7")...),
		"oracle_trainer.py persistent":                     evictions("step-3 step-5 step-7"),
		"oracle_trainer.py early":                          evictions("step-10 epoch-4"),
	} {
		t.Run(script, func(t *testing.T) {
			o := consult(t, script)
			if o.agrees(t, faults...); *thorough {
				o.onlySaving().agrees(t, faults...)
			}
		})
	}
}

func TestATrainersCheckpointHasItsGlobalsAndTheAttributesOfItsSubclass(t *testing.T) {
	consult(t, "oracle_trainer.py persistent").onlySaving().agrees(t, evictions("step-2 step-5")...)
}

func TestTheDrawsInALoadersWorkersDoNotRepeat(t *testing.T) {
	for name, script := range frameworks {
		t.Run(name, func(t *testing.T) {
			o := oracle{task: task{command: "torchrun " + script + " draws", min: 2, max: 2}}
			drawnIn := map[string]int{}
			for _, draw := range o.disturb(t, evictions("step-1 step-5")...).notes("draws") {
				if generation, known := drawnIn[draw.Point]; known {
					require.Equal(t, generation, draw.Restarts, "the draw %s has come again", draw.Point)
				}
				drawnIn[draw.Point] = draw.Restarts
			}
			require.NotEmpty(t, drawnIn)
		})
	}
}

func TestATaskWhoseStateCannotBeKeptResumesFromItsOwnCheckpoint(t *testing.T) {
	o := consult(t, "oracle_lightning.py opaque").onlySaving()
	j := o.disturb(t, evictions("step-5")...)
	require.Equal(t, o.undisturbed, j.outcome(true))
	require.Contains(t, j.coordinator.Read("log"), `"inexact":"it is not saved in mid-epoch, because Model.clock changes`)
}

func TestASaveCountsThatOutlastsAPeersGracePeriod(t *testing.T) {
	for name, script := range frameworks {
		t.Run(name, func(t *testing.T) {
			o := consult(t, script).onlySaving()
			o.task.spares = 1
			j := onNewestTorch(t).ask("hold@step-5").start(o.task)
			j.awaitRanks("reached@step-5", 2)
			peer := j.ask("hold@save").notifyAmong(j.max, fault{point: "step-5", rank: 1})
			j.awaitNote("reached@save")
			j.await("the peer's part of the save", func() bool {
				_, err := os.Stat(j.file("checkpoints/checkpoint-5/flyte_elastic_1_of_2.state"))
				return name == "Lightning" || err == nil
			})
			j.kill(peer)
			j.awaitReport(`"training":false`)
			j.release("save")
			j.finishes(2)
			require.Equal(t, o.undisturbed, j.outcome(false))
		})
	}
}
