package plugin

import (
	"bytes"
	"encoding/gob"
	"fmt"
	"strings"
	"testing"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/event"
	taskconfig "github.com/flyteorg/flyte/flytepropeller/pkg/controller/nodes/task/config"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
)

// told counts the lines of FlyteAdmin's timeline that have a text.
func (p *propeller) told(text string) int {
	return strings.Count(strings.Join(p.admin.AttemptOf(p.last()).Timeline, "\n"), text)
}

// startSlowly has an event for each pod before the task runs.
func (a *trial) startSlowly() *trial {
	job := a.object(firstAttempt)
	for _, name := range fixtures.PodNames(job) {
		a.put(fixtures.NewPod(job, name, 1).On("node").Waiting("ContainerCreating").Pod)
		a.settle()
	}
	return a.training()
}

func TestTheFirstLossReachesTheTimeline(t *testing.T) {
	a := launch(t, elastic).startSlowly()
	a.evict("worker-0")
	require.Equal(t, 1, a.settle().told("was evicted"))
	a.finish().succeeds()
	a.requireAllArrived()
}

func TestAnEventForALinkAloneRepeatsNoReason(t *testing.T) {
	a := launch(t, elastic)
	pod := fixtures.NewPod(a.object(firstAttempt), "worker-0", 1).On("node").Waiting("ContainerCreating")
	a.put(pod.Pod)
	events := len(a.settle().events)
	pod.Status.ContainerStatuses[0].ContainerID = "containerd://1"
	a.put(pod.Pod)
	require.Len(t, a.settle().events, events+1)
	require.Equal(t, 1, a.told("worker-0: starting"), "%q", a.timeline())
}

func TestATaskInFlightLosesNoEventToAnUpgrade(t *testing.T) {
	for _, pending := range []uint32{3, 5000} {
		a := launch(t, elastic)
		a.pods = a.start(a.object(firstAttempt))
		// An earlier release has had many events while the task was pending, and has begun anew with Running.
		queued := proto.Clone(a.last()).(*event.TaskExecutionEvent)
		queued.PhaseVersion = pending
		require.NoError(t, a.Sink(t.Context(), queued))
		a.at(5)
		a.settle()
		old, saved := decode[state](t, a.node().TaskNodeStatus.PluginState), &bytes.Buffer{}
		old.NextVersion = 0
		require.NoError(t, gob.NewEncoder(saved).Encode(old))
		a.node().TaskNodeStatus.PluginState = saved.Bytes()

		require.NoError(t, a.restart())
		a.evict("worker-0")
		require.Equal(t, 1, a.settle().told("was evicted")+a.told("was deleted"))
		a.requireAllArrived()
	}
}

func TestNewsOutlastsAnEventWhoseStateWasNotSaved(t *testing.T) {
	for _, restart := range []bool{false, true} {
		for unsaved := 1; unsaved <= 3; unsaved++ {
			t.Run(fmt.Sprint(restart, unsaved), func(t *testing.T) {
				a := launch(t, elastic).startSlowly()
				a.put(a.pods["worker-0"].Evicted(10).Pod)
				a.at(10)
				for range unsaved {
					saved := a.savedStatus()
					a.sync()
					a.round()
					if a.workflow.Status = saved; restart {
						require.NoError(t, a.restart())
					}
				}
				a.put(a.pods["worker-1"].Evicted(11).Pod)
				a.at(11)
				require.Equal(t, 1, a.settle().told(firstAttempt+"-worker-1"), "%q", a.timeline())
				require.Contains(t, describe(a.last()), "2 of 4 workers running")
			})
		}
	}
}

func TestATaskOutOfVersionsFallsSilentAndEnds(t *testing.T) {
	limit := &taskconfig.GetConfig().MaxPluginPhaseVersions
	defer func(before int32) { *limit = before }(*limit)
	*limit = 2
	a := launch(t, elastic).startSlowly()
	a.evict("worker-0")
	require.Equal(t, core.TaskExecution_RUNNING, a.settle().last().GetPhase())
	a.finish().succeeds()
}
