package coordinator_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
)

func (r *run) failWith(failure wire.Failure, names ...string) *run {
	for _, name := range names {
		w := r.workers[name]
		w.Phase, w.Failure, w.Stalled = wire.Ready, failure, nil
	}
	return r.settle()
}

var lostPeer = wire.Failure{Blame: wire.Effect, LostPeer: true}

func TestAMachinesFaultIsALoss(t *testing.T) {
	for _, maxRestarts := range []int{0, 3} {
		r := newRun(t, 2, 2, 1, maxRestarts).training().fail("b", wire.Effect).fail("a", wire.MachineFault).is("2: c b")
		require.Equal(t, report.Cause{Reason: report.Broken, Pod: r.workers["a"].Pod, Error: "boom"}, r.lastGeneration().Cause)
		require.Zero(t, r.workers["b"].Seat.RestartsSpent)
		require.True(t, r.workers["a"].order.Leave && !r.workers["b"].order.Leave)
		require.True(t, r.replaceCoordinator().workers["a"].order.Leave)
	}
	newRun(t, 2, 2, 0, 0).training().fail("a", wire.MachineFault).wait(600).is("none").kill("a").join("a").is("2: a b")
	require.True(t, newRun(t, 2, 2, 2, 0).training().fail("a", wire.MachineFault).kill("b").is("2: c d").workers["a"].order.Leave)
}

func TestAMachinesFaultInEveryPodIsTheTasks(t *testing.T) {
	fault := wire.Failure{Blame: wire.MachineFault}
	r := newRun(t, 2, 2, 1, 1).training().failWith(fault, "a", "b").is("2: a b").because(report.Raised, "a", 0)
	require.True(t, r.failWith(fault, "a", "b").ending().InEveryPod)
	require.False(t, newRun(t, 1, 1, 0, 0).training().failWith(fault, "a").ending().InEveryPod, "a pod that is the whole job")
}

func TestConnectionsThatBreakBetweenRanks(t *testing.T) {
	t.Run("are the network's if the coordinator's broke too", func(t *testing.T) {
		r := newRun(t, 2, 2, 0, 0).training()
		for range 10 {
			r.wait(1).disconnect("b").reconnect("b").failWith(lostPeer, "a", "b").because(report.Disconnected, "b", 0)
		}
		require.True(t, r.wait(1).disconnect("b").reconnect("b").failWith(lostPeer, "a", "b").ending().Failed, "but not for ever")
	})
	t.Run("also where the coordinator that saw that has been lost", func(t *testing.T) {
		r := newRun(t, 2, 2, 0, 0).training().wait(1).disconnect("a").reconnect("a").failWith(lostPeer, "a")
		r.replaceCoordinator().wait(20).because(report.Disconnected, "a", 15*time.Second)
	})
	t.Run("and else once, and again after progress", func(t *testing.T) {
		r := newRun(t, 2, 2, 0, 0).training().failWith(lostPeer, "a", "b").is("2: a b").wait(60).failWith(lostPeer, "a", "b").is("3: a b")
		ending := r.wait(10).failWith(lostPeer, "a", "b").ending()
		require.True(t, ending.Failed && !ending.NotRestartable)
	})
	t.Run("unless a rank has returned", func(t *testing.T) {
		require.True(t, newRun(t, 2, 2, 0, 0).training().wait(1).disconnect("a").reconnect("a").succeed("b").failWith(lostPeer, "a").ending().PeerReturned)
	})
}

func TestPodsThatEachLaunchAloneInOneRendezvous(t *testing.T) {
	launch := func(runs ...string) *report.Ending {
		r := newRun(t, 3, 3, 0, 0).join("a", "b")
		for i, name := range r.names() {
			r.workers[name].Phase, r.workers[name].LoneLaunch = wire.Starting, runs[i]
		}
		return r.settle().ending()
	}
	require.True(t, launch("none", "none").LoneLaunches)
	require.Nil(t, launch("none", ""))
	require.Nil(t, launch("one", "another"))
}
