//go:build e2e

package loopback

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// trainsOn waits until the ranks have stepped for that long.
func (j *job) trainsOn(d time.Duration) {
	j.t.Helper()
	until := float64(time.Now().Add(d).UnixMilli()) / 1000
	j.await("more steps", func() bool { return j.awaitNote("steps").Time > until })
}

func (j *job) resetAllConnections() {
	j.t.Helper()
	for name, pod := range j.pods {
		j.await("a connection of "+name, func() bool { return pod.host.reset(j.coordinatorHost) > 0 })
	}
}

// reports counts them, so that a test can show that the plugin has heard nothing.
func (j *job) reports() int { return strings.Count(j.coordinator.Read("log"), "\n") }

func TestOnANetworkResetsRestartNothingAndASaveCompletesThroughThem(t *testing.T) {
	j := onNewestTorch(t).onNetwork(ipv4).ask("slow-save@0").start(task{command: "torchrun saves.py loop", min: 2, max: 2, spares: 1})
	j.awaitReport(`"training":true,"workers":2,"standby":1`)
	victim, reports := j.pods[j.stepsOn(1).Pod], j.reports()
	for range map[bool]int{false: 2, true: 24}[*thorough] {
		j.resetAllConnections()
		j.trainsOn(5 * time.Second)
	}
	require.Equal(t, reports, j.reports())

	j.resetAllConnections()
	require.NoError(t, victim.Cmd.Process.Signal(syscall.SIGTERM))
	j.awaitNote("saving")
	j.resetAllConnections()
	j.ask("save-goes-on").hasLeft(victim)
	j.stepsOn(2)
	j.finishes(2)
	j.redidNoStep()
	require.Contains(t, j.lastReport(), `"saved":true`)
}

func (j *job) hasLeft(pod *process) {
	j.t.Helper()
	j.exitCode(pod)
	for name, other := range j.pods {
		if other == pod {
			delete(j.pods, name)
		}
	}
}

func TestOnANetworkASaveGoesOnWhenAMeshsProxyEndsFirst(t *testing.T) {
	j := onNewestTorch(t).onNetwork(ipv4).ask("slow-save@0").start(task{command: "torchrun saves.py loop", min: 2, max: 2, spares: 1})
	victim := j.pods[j.stepsOn(1).Pod]
	require.NoError(t, victim.Cmd.Process.Signal(syscall.SIGTERM))
	j.awaitNote("saving")
	victim.host.refuse(j.coordinatorHost)
	require.Never(t, func() bool { return strings.Contains(j.lastReport(), `"training":false`) }, 12*time.Second, 100*time.Millisecond)
	j.ask("save-goes-on").hasLeft(victim)
	j.stepsOn(2)
	j.finishes(2)
	j.redidNoStep()
	require.Contains(t, j.lastReport(), `"saved":true`)
}

func TestOnANetworkAKillIsSeenWhileThePeersRanksNoticeNothing(t *testing.T) {
	j := onNewestTorch(t).onNetwork(ipv4).start(task{command: torchrun, min: 2, max: 2, spares: 1})
	j.awaitReport(`"training":true,"workers":2,"standby":1`)
	j.ask("hold-on@0").awaitNote("held")
	j.kill(j.awaitRanks("starts", 2)[1].Pod)
	j.awaitReport(`"training":false`)
	j.ask("go-on").awaitStep(2)
	j.awaitReport(`"reason":"vanished"`)
	j.finishes(2)
}

func TestOnANetworkResetsBetweenRanksSpendNoRestart(t *testing.T) {
	j := onNewestTorch(t).onNetwork(ipv4).start(task{command: "python functions.py spawn", min: 2, max: 2, processes: 2})
	j.awaitStep(1)
	require.Positive(t, j.pods["worker-0"].host.reset(j.pods["worker-1"].host)+j.pods["worker-1"].host.reset(j.pods["worker-0"].host))
	j.awaitReport(`"reason":"disconnected"`)
	j.finishes(2)
}

func TestOnANetworkACoordinatorThatIsAwayForAWhileRestartsNothing(t *testing.T) {
	for name, c := range map[string]struct{ leave, comeBack func(*job) }{
		"frozen":  {func(j *job) { j.coordinator.SignalAll(syscall.SIGSTOP) }, func(j *job) { j.coordinator.SignalAll(syscall.SIGCONT) }},
		"cut off": {func(j *job) { j.coordinatorHost.cut() }, func(j *job) { j.coordinatorHost.mend() }},
	} {
		t.Run(name, func(t *testing.T) {
			j := onNewestTorch(t).onNetwork(ipv4).start(task{command: torchrun, min: 2, max: 2, spares: 1})
			j.awaitReport(`"training":true,"workers":2,"standby":1`)
			reports := j.reports()
			c.leave(j)
			j.trainsOn(25 * time.Second)
			c.comeBack(j)
			j.trainsOn(12 * time.Second)
			require.Contains(t, j.lastReport(), `"training":true,"workers":2,"standby":1`)
			require.NotContains(t, j.lastReport(), "ilent")
			require.Equal(t, name == "frozen", reports == j.reports())
			j.finishes(1)
		})
	}
}

func TestOnANetworkAStuckLinkIsNamedAndOutlived(t *testing.T) {
	j := onNewestTorch(t).onNetwork(ipv4).start(task{command: torchrun, min: 2, max: 2, hangTimeout: "6s"})
	j.awaitStep(1)
	isolate := func(on bool) {
		for _, pod := range j.pods {
			pod.host.isolate(on)
		}
	}
	isolate(true)
	j.await("the stacks", func() bool {
		return strings.Contains(j.pods["worker-1"].Read("log"), "all ranks are waiting in a collective")
	})
	j.awaitReport(`"reason":"hung"`)
	isolate(false)
	require.Contains(t, j.lastReport(), `"how":"one-collective"`)
	j.finishes(2)
}

func TestOnANetworkASlowLinkIsNoFault(t *testing.T) {
	j := onNewestTorch(t).onNetwork(ipv4).ask("large-collective@0", "large-collective@1").start(task{command: torchrun, min: 2, max: 2, hangTimeout: "30s"})
	j.pods["worker-1"].host.slow(100 << 10)
	sent := j.awaitNote("sent")
	require.Greater(t, sent.Step, 10, "the seconds for which the link was full")
	j.finishes(1)
}

func TestOnANetworkPodsWithOnlyIPv6(t *testing.T) {
	onEachTorch(t, func(_ *testing.T, j *job) {
		j.onNetwork(ipv6).ask("by-url@0", "by-url@1").start(task{command: torchrun, min: 2, max: 2, spares: 1})
		j.kill(j.awaitStep(1).Pod)
		j.awaitStep(2)
		j.finishes(2)
	})
}
