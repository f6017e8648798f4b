package plugin

import (
	"bytes"
	"encoding/gob"
	"encoding/json"
	"flag"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	pluginscore "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	pluginsk8s "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/k8s"
	"github.com/flyteorg/flyte/flytepropeller/pkg/controller/nodes/task/k8s"
	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/plan"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/outcome"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/story"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/terms"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
)

var writeState = flag.Bool("write-state", false, "write the current state version's fixture, unless it exists")

// stateV1 has every field of version 1 set.
var stateV1 = state{
	Phase:           k8s.PluginPhaseStarted,
	K8sPluginState:  pluginsk8s.PluginState{Phase: pluginscore.PhaseRunning, PhaseVersion: 7, Reason: "3 of 4 workers running"},
	LastEventUpdate: fixtures.At(9).Time, Shape: plan.ShapePyTorchJob, Links: 1 << 63, RefusedSince: 1,
	Memory: attempt.Memory{
		Placed: true, Ran: true, Suspended: true, ResumedAt: 2, Census: attempt.Census{Total: 3, Newest: 4, AtNewest: 5},
		Losses: 6, EarlierLosses: 7, Restarts: 8, LastLoss: "Pod a was evicted", LastLossAt: 9, LastStartAt: 10,
		BelowQuorumSince: 11, DegradedSince: 12, OutputsSeenAt: 13,
	},
}

// stateV2 also has every field that version 2 added.
func stateV2() state {
	s, note := stateV1, attempt.Note{Pod: "a", Node: "b", At: 14, Reason: "evicted", Summary: "c", Detail: "d", Waited: time.Minute}
	s.FirstPodsUntil, s.ReturnVersion = 15, 16
	m := &s.Memory
	m.Started, m.StartedRestarts, m.Leader, m.IncidentAt, m.ErrorsSeenAt = 17, 18, "uid", 19, 20
	m.ExitedZero, m.IncidentClosedAt = 21, 22
	m.GenerationAtMilli, m.Detached, m.Cold = 23, true, true
	m.Loss, m.Symptom, m.Rejection = note, note, note
	return s
}

// stateV3 also has every field that version 3 added.
func stateV3() state {
	s := stateV2()
	s.Memory.Inexact, s.Memory.KeepsSize = true, true
	return s
}

// stateV4 also has every field that version 4 added.
func stateV4() state {
	s := stateV3()
	s.NextVersion, s.Untold = 24, "Pod a was evicted\nA spare takes its place"
	s.Memory.Told = attempt.Told{Until: 25, AtUntil: 26}
	return s
}

// stateV5 also has every field that version 5 added.
func stateV5() state {
	s := stateV4()
	s.Memory.ResumeAtMilli = 27
	s.Memory.Totals = story.Totals{FromMilli: 28, SetUp: 29, Redone: 30, AwaitedMilli: 31, Unsettled: 32}
	return s
}

func decode[T any](t *testing.T, saved []byte) (value T) {
	require.NoError(t, gob.NewDecoder(bytes.NewReader(saved)).Decode(&value))
	return value
}

// The files in testdata/stored are what releases wrote. They never change.
func TestStoredDataKeepsOpening(t *testing.T) {
	if *writeState {
		file, err := os.OpenFile(fixtures.Path("testdata", "stored", "state-v5.gob"), os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o644)
		require.NoError(t, err)
		require.NoError(t, gob.NewEncoder(file).Encode(stateV5()))
		require.NoError(t, file.Close())
	}
	require.Equal(t, stateV5(), decode[state](t, fixtures.Read(t, "testdata", "stored", "state-v5.gob")))
	require.Equal(t, stateV4(), decode[state](t, fixtures.Read(t, "testdata", "stored", "state-v4.gob")))
	require.Equal(t, stateV3(), decode[state](t, fixtures.Read(t, "testdata", "stored", "state-v3.gob")))
	require.Equal(t, stateV2(), decode[state](t, fixtures.Read(t, "testdata", "stored", "state-v2.gob")))
	saved := fixtures.Read(t, "testdata", "stored", "state-v1.gob")
	require.Equal(t, stateV1, decode[state](t, saved))
	require.Equal(t, k8s.PluginState{Phase: stateV1.Phase, K8sPluginState: stateV1.K8sPluginState, LastEventUpdate: stateV1.LastEventUpdate},
		decode[k8s.PluginState](t, saved), "the stock plugins can read it too")

	var object kubeflowv1.PyTorchJob
	require.NoError(t, json.Unmarshal(fixtures.Read(t, "testdata", "stored", "job-v1.json"), &object))
	job, err := attempt.NewJob(&object)
	require.NoError(t, err)
	require.Equal(t, terms.Terms{
		Container: "pytorch", Flytekit: true, MinWorkers: 2, MaxWorkers: 4, Store: true, FirstWorkerHosts: true, Replace: true,
		RestartInPlace: true, GuardCheckpoint: true, QuorumTimeoutSeconds: 1200, MaxReplacements: 20, CleanPods: kubeflowv1.CleanPodPolicyAll,
	}, job.Terms)
	require.Equal(t, &outcome.Outcome{
		Phase: pluginscore.PhaseRetryableFailure, Code: outcome.Preempted, Kind: core.ExecutionError_SYSTEM,
		Message: "Pod a was evicted", Worker: "a", At: fixtures.At(10).Time, Unused: []string{"b"},
	}, job.Recorded)
}

func TestATaskInFlightGoesOnFromVersion1(t *testing.T) {
	upgrade := func(t *testing.T, meanwhile func(*trial)) *trial {
		a := launch(t, elastic)
		a.pods = a.start(a.object(firstAttempt))
		a.put(fixtures.NewPod(a.object(firstAttempt), "worker-3", 1).Unschedulable("no GPU").Pod)
		delete(a.pods, "worker-3")
		a.at(5)
		a.settle()
		old := decode[state](t, a.node().TaskNodeStatus.PluginState)
		old.Memory = attempt.Memory{
			Placed: true, Ran: true, LastStartAt: fixtures.At(2).Unix(), Census: attempt.Census{Total: 5, Newest: fixtures.At(1).Unix(), AtNewest: 5},
		}
		var saved bytes.Buffer
		require.NoError(t, gob.NewEncoder(&saved).Encode(old))
		a.node().TaskNodeStatus.PluginState = saved.Bytes()
		meanwhile(a)
		require.NoError(t, a.restart())
		a.at(30)
		a.settle()
		return a
	}
	replace := func(name string) func(*trial) {
		return func(a *trial) {
			a.pods[name] = fixtures.NewPod(a.object(firstAttempt), name, 20).Running(21)
			a.put(a.pods[name].Pod)
		}
	}
	t.Run("undisturbed", func(t *testing.T) {
		a := upgrade(t, func(*trial) {})
		a.finish().succeeds()
		require.NotContains(t, strings.Join(a.timeline(), "\n"), "deleted")
	})
	t.Run("a worker is replaced during the upgrade", func(t *testing.T) {
		a := upgrade(t, replace("worker-0"))
		require.Contains(t, describe(a.last()), "A pod of the job was deleted | worker-0 joined as a replacement")
		a.finish().succeeds()
	})
	t.Run("the store is", func(t *testing.T) {
		require.Equal(t, "RendezvousLost", upgrade(t, replace("master-0")).failure().GetCode())
	})
}

func TestTakingOverFromStock(t *testing.T) {
	for _, name := range []string{elastic, "elastic-1-str", "pytorch-2-workers", "mpi"} {
		takeOver := func(t *testing.T) *trial {
			template := fixtures.Template(t, name)
			a := launchWith(t, "stock-"+template.GetType(), template).training()
			a.workflow.ExecutionConfig.TaskPluginImpls = nil
			require.NoError(t, a.restart())
			require.Equal(t, core.TaskExecution_RUNNING, a.settle().last().GetPhase())
			require.Contains(t, a.last().GetMetadata().GetPluginIdentifier(), "elastic")
			return a
		}
		t.Run(name+" succeeds", func(t *testing.T) { takeOver(t).finish().succeeds() })
		t.Run(name+" is evicted", func(t *testing.T) {
			a := takeOver(t)
			a.evict("worker-0")
			require.Equal(t, "Preempted", a.settle().failure().GetCode())
		})
	}
}

func TestTimersAndCountersSurviveARestart(t *testing.T) {
	a := launch(t, elastic, fixtures.Options("quorum-timeout=100s")).training()
	for _, name := range []string{"worker-0", "worker-1", "worker-2"} {
		a.evict(name)
	}
	a.settle()
	require.NoError(t, a.restart())
	a.at(109)
	require.Equal(t, core.TaskExecution_RUNNING, a.settle().last().GetPhase())
	require.EqualValues(t, 3, decode[state](t, a.node().TaskNodeStatus.PluginState).Memory.Losses)
	a.at(110)
	require.Equal(t, "QuorumLost", a.settle().failure().GetCode())
}

// Each round is run, forgotten as in a crash before the workflow is saved, and run again.
func TestACrashAtAnyPointChangesNothing(t *testing.T) {
	for name, shape := range map[string]plan.Shape{elastic: plan.ShapePyTorchJob, "elastic-1-str": plan.ShapePod} {
		t.Run(name, func(t *testing.T) {
			a := launch(t, name)
			crashing := func() {
				for range 8 {
					saved := a.savedStatus()
					if saved.IsTerminated() {
						return
					}
					a.sync()
					a.round()
					a.workflow.Status = saved
					require.NoError(t, a.restart())
					a.sync()
					a.round()
				}
			}
			a.node().TaskNodeStatus = nil // the launch was not saved either
			crashing()
			a.pods = a.start(a.object(firstAttempt))
			crashing()
			a.finish()
			crashing()
			a.succeeds()
			require.Equal(t, []string{firstAttempt}, a.names(shape))
		})
	}
}
