package worker

import (
	"cmp"
	"fmt"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/flyte-elastic/flyte-elastic/go/internal/diagnose"
	"github.com/flyte-elastic/flyte-elastic/go/internal/plaintext"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
)

// RankEnd is how one rank ended. Its exit code is negative for a signal.
type RankEnd struct {
	ExitCode  int
	Traceback string
}

// mostTelling returns the failure that is likeliest to have begun in this pod. If the supervisor killed the ranks,
// their SIGKILL is none.
func mostTelling(ends []RankEnd, killed bool) (most wire.Failure) {
	failed, timedOut, aborted := false, false, false
	for _, end := range ends {
		failed = failed || end.ExitCode != 0
		failure := end.failure(killed)
		timedOut, aborted = timedOut || failure.TimedOut, aborted || failure.Aborted
		if failure.Blame > most.Blame {
			most = failure
		}
	}
	if !failed {
		return wire.Failure{}
	}
	most.TimedOut, most.Aborted = timedOut, aborted
	return most
}

func (e RankEnd) failure(killed bool) wire.Failure {
	failure := wire.Failure{Blame: wire.OwnError, ExitCode: e.ExitCode}
	switch signal := syscall.Signal(-e.ExitCode); {
	case e.Traceback != "":
		cause := diagnose.Crash(e.Traceback, diagnose.Exit{Code: 1})
		if failure.Summary = wire.Text(cmp.Or(cause.Summary, "an exception")); cause.Kind.CanBeEffect() {
			failure.Blame = wire.Effect // and no traceback, since the log may show its cause
			failure.TimedOut = cause.Kind == diagnose.CollectiveTimeout || cause.Kind == diagnose.StoreUnreachable
		} else {
			failure.Traceback = plaintext.End(cmp.Or(cause.Detail, plaintext.Clean(e.Traceback)), wire.MaxTraceback-len("..."))
		}
	case e.ExitCode == 0, killed && signal == syscall.SIGKILL:
		return wire.Failure{}
	case e.ExitCode > 0:
		failure.Blame, failure.Summary = wire.Unexplained, fmt.Sprintf("exit code %d", e.ExitCode)
	case signal == syscall.SIGABRT, signal == syscall.SIGTERM: // NCCL's watchdog, and torch after another rank's failure
		failure.Blame, failure.Summary = wire.Effect, unix.SignalName(signal)
		failure.Aborted = signal == syscall.SIGABRT
	default:
		failure.Summary = unix.SignalName(signal)
	}
	return failure
}
