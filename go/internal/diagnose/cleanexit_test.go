package diagnose

import (
	"strconv"
	"testing"
)

func TestCleanExit(t *testing.T) {
	inBarrier := func(exception string) string { return traceIn("/py/agent/server/api.py", "_exit_barrier", exception) }
	timedOut := inBarrier("torch.distributed.DistStoreError: wait timeout after 300000ms")
	barrier := "E0301 10:09:59.1 1 torch/distributed/elastic/agent/server/api.py:954] Error waiting on exit barrier. Elapsed: 300.1 seconds\n" + timedOut
	signalled := flytekitError(caught(stopped), "SignalException: Process 1 got signal: 15")
	unfinished, interrupted := want{PeersUnfinished, "exit barrier"}, want{Interrupted, "signal"}
	for name, c := range map[string]struct {
		log  string
		want want
	}{
		"a finished run":          {steps, want{}},
		"the barrier":             {steps + barrier, unfinished},
		"the barrier, cut":        {timedOut[20:], unfinished},
		"after a restart":         {rank(0, peerGone) + failedLine(1) + steps + barrier, unfinished},
		"a signal":                {steps + signalled, interrupted},
		"a signal, as JSON":       {`{"name": "flytekit", "levelname": "ERROR", "message": ` + strconv.Quote(signalled) + "}\n", interrupted},
		"a signal in the barrier": {inBarrier(stopped), interrupted},
		"trained on":              {signalled + steps, want{}},
		"an earlier generation":   {signalled + failedLine(1) + "done\n", want{}},
		"a mere mention":          {"installed a handler for SignalException\n", want{}},
	} {
		t.Run(name, func(t *testing.T) { c.want.check(t, CleanExit(c.log)) })
	}
}
