package diagnose

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"

	"github.com/flyte-elastic/flyte-elastic/go/internal/plaintext"
)

const (
	bug      = "ValueError: shard 7 has no labels"
	peerGone = "RuntimeError: [../third_party/gloo/gloo/transport/tcp/pair.cc:534] Connection closed by peer [192.0.2.7]:4100"
	noStore  = "torch.distributed.elastic.rendezvous.api.RendezvousConnectionError: The connection to the C10d store has failed."
	stopped  = "torch.distributed.elastic.multiprocessing.api.SignalException: Process 1 got signal: 15"
	ecc      = "RuntimeError: CUDA error: uncorrectable ECC error encountered"
	watchdog = "[Rank 0] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=4, OpType=ALLREDUCE, Timeout(ms)=120000) " +
		"ran for 120031 milliseconds before timing out."

	because  = "\nThe above exception was the direct cause of the following exception:\n\n"
	handling = "\nDuring handling of the above exception, another exception occurred:\n\n"
	steps    = "INFO:fit:step 410\nINFO:fit:step 420\n"
	dashes   = "--------------------------------------------------------------------------\n"

	mpirunAborted = dashes + "Primary job  terminated normally, but 1 process returned\n" +
		"a non-zero exit code. Per user-direction, the job has been aborted.\n" + dashes
)

func traceIn(file, function, exception string) string {
	return fmt.Sprintf("Traceback (most recent call last):\n  File %q, line 31, in %s\n    loss = step(batch)\n           ^^^^^^^^^^^\n%s\n",
		file, function, exception)
}

// raised is the traceback of an exception that nothing caught, and caught that of one which a function printed.
func raised(exception string) string { return traceIn("/app/fit.py", "<module>", exception) }

func caught(exception string) string { return traceIn("/app/stats.py", "push", exception) }

func prefixed(prefix, text string) string {
	return prefix + strings.ReplaceAll(strings.TrimSuffix(text, "\n"), "\n", "\n"+prefix) + "\n"
}

func rank(n int, exception string) string {
	return prefixed(fmt.Sprintf("[rank%d]: ", n), raised(exception))
}

func interleaved(a, b string) string {
	var mixed strings.Builder
	first, second := strings.SplitAfter(a, "\n"), strings.SplitAfter(b, "\n")
	for i := range first {
		mixed.WriteString(first[i] + second[i])
	}
	return mixed.String()
}

func thrown(what string) string {
	return "terminate called after throwing an instance of 'c10::DistBackendError'\n  what():  " + what +
		"\nException raised from check at ProcessGroupNCCL.cpp:632 (most recent call first):\nframe #0: c10::Error::Error() + 0x96\n\n"
}

func failedLine(code int) string {
	return fmt.Sprintf("E0301 10:09:59.100000 1 torch/distributed/elastic/multiprocessing/api.py:874] "+
		"failed (exitcode: %d) local_rank: 0 (pid: 9) of binary: /usr/bin/python3\n", code)
}

// child is an entry in torch's report.
func child(rank, code int, traceback string) string {
	if traceback == "" {
		traceback = "To enable traceback see: https://pytorch.org/docs/stable/elastic/errors.html"
	}
	return fmt.Sprintf("[%d]:\n  time      : 2026-03-01_10:09:59\n  host      : fit\n  rank      : %[1]d (local_rank: %[1]d)\n"+
		"  exitcode  : %d (pid: 9)\n  error_file: <N/A>\n  traceback : %s\n", rank, code, strings.ReplaceAll(traceback, "\n", "\n  "))
}

func childrenReport(root string, others ...string) string {
	border := strings.Repeat("=", 60)
	return "\n" + border + "\nfit.py FAILED\n" + dashes + "Failures:\n" + strings.Join(others, "") + dashes +
		"Root Cause (first observed failure):\n" + root + border
}

func childFailed(root string, others ...string) string {
	return traceIn("/py/bin/torchrun", "<module>", "torch.distributed.elastic.multiprocessing.errors.ChildFailedError: "+childrenReport(root, others...))
}

// torchrunEnds is how torchrun ends after a rank's exit.
func torchrunEnds(rank, code int, others ...string) string {
	return failedLine(code) + childFailed(child(rank, code, ""), others...)
}

func flytekitError(trace, message string) string {
	return "Trace:\n\n" + prefixed("    ", trace) + "\nMessage:\n\n" + prefixed("    ", message)
}

func richBox(exception string) string {
	return "╭───── Traceback (most recent call last) ──────╮\n│ /app/fit.py:31 in main                       │\n" +
		"│ ❱ 31 │   raise KeyError(step)                │\n╰──────────────────────────────────────────────╯\n" + exception + "\n"
}

// want is a kind, and words that the summary has.
type want struct {
	kind    Kind
	summary string
}

func (w want) check(t *testing.T, got Cause) {
	t.Helper()
	assert.Equal(t, w.kind, got.Kind, "the kind of %q", got.Summary)
	assert.Contains(t, got.Summary, w.summary)
	checkWellFormed(t, got)
}

func checkWellFormed(t *testing.T, got Cause) {
	t.Helper()
	assert.Equal(t, got.Kind == Unexplained, got.Summary == "", "only Unexplained has no summary: %+v", got)
	assert.LessOrEqual(t, len(got.Summary), 400)
	assert.LessOrEqual(t, len(got.Detail), 6000)
	assert.NotContains(t, got.Summary, "\n")
	assert.GreaterOrEqual(t, int64(got.Waited), int64(0))
	for _, text := range []string{got.Summary, got.Detail} {
		assert.True(t, utf8.ValidString(text))
		assert.Equal(t, plaintext.Clean(text), text)
	}
}
