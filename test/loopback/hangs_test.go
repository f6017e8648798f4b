//go:build e2e

package loopback

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAHangIsNamedAndOutlived(t *testing.T) {
	for fault, c := range map[string]struct{ command, function string }{
		"sleep":     {"python functions.py fork", "strike"},
		"gil":       {"python functions.py spawn", "strike"},
		"latecomer": {torchrun, "train"},
	} {
		t.Run(fault, func(t *testing.T) {
			onEachTorch(t, func(t *testing.T, j *job) {
				j.ask(fault + "@1").start(task{command: c.command, min: 2, max: 2, hangTimeout: "6s"})
				j.awaitReport(`"reason":"hung"`)
				require.Regexp(t, `"straggler":{"rank":1,"place":"[^"]*/steps.py:\d+ in `+c.function, j.lastReport())
				require.Contains(t, j.pods["worker-0"].Read("log"), "the others are waiting for rank 1. The stacks of rank 0:")
				j.finishes(2)
			})
		})
	}
}

func TestASingleNodeFailsOfItsThirdHang(t *testing.T) {
	j := onNewestTorch(t).ask("sleep@1", "lasting@1").start(task{command: torchrun, min: 1, max: 1, processes: 2, hangTimeout: "4s"})
	j.fails()
	require.Len(t, j.notes("starts"), 6)
	require.Regexp(t, `(?s)"hang":{"rank":1,.*"times":3.* in strike$`, j.pods["worker-0"].Read("message"))
}

func TestATimeoutBlamesTheStraggler(t *testing.T) {
	j := onNewestTorch(t).ask("sleep@1", "impatient@0").start(task{command: torchrun, min: 1, max: 1, processes: 2})
	j.fails()
	require.Regexp(t, `(?s)"hang":{"rank":1,"place":"[^"]*steps.py:\d+ in strike","waited":\d+}`, j.pods["worker-0"].Read("message"))
}

func TestRanksThatAllWaitAreRestarted(t *testing.T) {
	for fault, how := range map[string]string{
		"both-receive": `"rank":0,"place":"[^"]*steps.py:\d+ in strike_link","how":"one-collective"`,
		"mismatch":     `"how":"different-collectives"`,
		"returns":      `"rank":1,"how":"returned"`,
	} {
		t.Run(fault, func(t *testing.T) {
			onEachTorch(t, func(t *testing.T, j *job) {
				j.ask(fault+"@0", fault+"@1").start(task{command: torchrun, min: 2, max: 2, hangTimeout: "6s"})
				j.awaitReport(`"reason":"hung"`)
				require.Regexp(t, how, j.lastReport())
				j.finishes(2)
			})
		})
	}
}

func TestARankThatHasReturnedIsNamedWithinItsPod(t *testing.T) {
	j := onNewestTorch(t).ask("returns@0", "returns@1").start(task{command: torchrun, min: 1, max: 1, processes: 2, hangTimeout: "6s"})
	j.await("the stacks", func() bool {
		return strings.Contains(j.pods["worker-0"].Read("log"), "the others are waiting for rank 1")
	})
	j.awaitStep(2)
	j.finishes(2)
}

func TestRanksThatAllWaitInNativeCodeAreRestarted(t *testing.T) {
	j := onNewestTorch(t).ask("native-wait@0", "native-wait@1").start(task{command: torchrun, min: 2, max: 2, hangTimeout: "6s"})
	j.awaitReport(`"how":"one-collective"`)
	j.finishes(2)
}

func TestRanksThatAllWorkAloneAreLeftAlone(t *testing.T) {
	j := onNewestTorch(t).ask("compile@0", "compile@1", "released").start(task{command: torchrun, min: 2, max: 2, hangTimeout: "4s"})
	j.finishes(1)
}

func TestTheFirstTimeoutOfAllInOneCollectiveSpendsNoRestart(t *testing.T) {
	j := onNewestTorch(t).ask("both-receive@0", "both-receive@1", "impatient@0", "impatient@1").start(task{command: torchrun, min: 2, max: 2})
	j.awaitReport(`"reason":"stuck"`)
	j.finishes(2)
}
