//go:build e2e

package loopback

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestASpareTakesTheSeatOfABrokenMachine(t *testing.T) {
	for name, c := range map[string]struct{ command, fault string }{
		"an error":                     {torchrun, "ecc"},
		"an abort":                     {"python functions.py spawn", "ecc-abort"},
		"an abort, with logs in files": {"torchrun --redirects=3 steps.py", "ecc-abort"},
	} {
		t.Run(name, func(t *testing.T) {
			j := onNewestTorch(t).start(task{command: c.command, min: 2, max: 2, spares: 1})
			j.awaitReport(`"training":true,"workers":2,"standby":1`)
			broken := j.pods[j.awaitStep(1).Pod]
			j.ask(c.fault + "@0").hasLeft(broken)
			require.Zero(t, j.exitCode(broken), "or the kubelet would start it again")
			require.Regexp(t, `"exit":"terminated","error":{"kind":"machine","summary":"[^"]*uncorrectable ECC error`, broken.Read("message"))
			j.awaitReport(`"reason":"broken"`)
			j.finishes(2)
		})
	}
}

func TestAMachinesErrorInEveryPodIsTheTasks(t *testing.T) {
	j := onNewestTorch(t).ask("ecc@0", "ecc@1").start(task{command: torchrun, min: 2, max: 2})
	j.fails()
	require.Contains(t, j.lastReport(), `"inEveryPod":true`)
}

func TestASinglePodTellsWhyItsRankWasAborted(t *testing.T) {
	j := onNewestTorch(t).ask("ecc-abort@0").start(task{command: "python functions.py spawn", min: 1, max: 1})
	j.fails()
	require.Contains(t, j.pods["worker-0"].Read("message"), "uncorrectable ECC error")
}

func TestAPodThatFailsBeforeItJoinsSaysSo(t *testing.T) {
	j := onNewestTorch(t).start(task{command: "sh -c test $POD != worker-0 || python -c 'import no_such_module' && exec " + torchrun, min: 2, max: 2, spares: 1})
	failed := j.pods["worker-0"]
	j.hasLeft(failed)
	require.Equal(t, 1, j.exitCode(failed))
	require.Contains(t, failed.Read("message"), `"exit":"unjoined","error":{"kind":"task","summary":"ModuleNotFoundError`)
	j.finishes(1)
}

func TestAToolThatStartsTorchrunForOneNodeInEachPod(t *testing.T) {
	j := onNewestTorch(t).start(task{command: "sh -c torchrun --nnodes=1 steps.py; exit", min: 2, max: 2})
	j.fails()
	require.Contains(t, j.pods["worker-0"].Read("message"), `"loneLaunches":true`)
}

func TestAllThatATaskPrintsIsPassedOn(t *testing.T) {
	j := onNewestTorch(t).start(task{command: "sh -c for i in $(seq 1000); do echo out; echo err >&2; done; seq 300000", min: 1, max: 1})
	pod := j.pods["worker-0"]
	require.Zero(t, j.exitCode(pod))
	require.Regexp(t, `^(out\nerr\n){1000}1\n(?s:.*)\n300000\n$`, pod.Read("log"))
}
