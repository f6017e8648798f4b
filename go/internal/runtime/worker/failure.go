package worker

import (
	"cmp"
	"fmt"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/flyte-elastic/flyte-elastic/go/internal/diagnose"
	"github.com/flyte-elastic/flyte-elastic/go/internal/plaintext"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
)

// RankEnd is how one rank ended. Its exit code is negative for a signal, and 0 too for a rank that torch has ended.
type RankEnd struct {
	ExitCode  int
	Traceback string
	// Printed is the end of a log that may have its last words.
	Printed string
	// Returned is true if the task's code came to its end.
	Returned bool
}

// mostTelling returns the failure that is likeliest to have begun in this pod. If the supervisor killed the ranks,
// their SIGKILL is none.
func mostTelling(ends []RankEnd, killed bool) (most wire.Failure) {
	if !slices.ContainsFunc(ends, func(end RankEnd) bool { return end.ExitCode != 0 }) {
		return most
	}
	var timedOut, aborted, lostPeer, returned bool
	for i, end := range ends {
		failure := end.orWhatItPrinted(end.failure(killed))
		timedOut, aborted = timedOut || failure.TimedOut, aborted || failure.Aborted
		lostPeer, returned = lostPeer || failure.LostPeer, returned || end.Returned && failure.Blame == wire.NoFailure
		if failure.Blame > most.Blame {
			most = failure
			most.LocalRank = i
		}
	}
	most.TimedOut, most.Aborted, most.LostPeer = timedOut, aborted, most.Blame == wire.Effect && lostPeer && !returned
	return most
}

// orWhatItPrinted looks there for a machine's fault, and for why NCCL has aborted the rank.
func (e RankEnd) orWhatItPrinted(failure wire.Failure) wire.Failure {
	if e.Printed == "" || failure.Blame == wire.NoFailure || failure.Blame == wire.MachineFault {
		return failure
	}
	switch cause := crashOf(e.ExitCode, e.Printed+"\n"+failure.Traceback); {
	case cause.Kind == diagnose.MachineFault:
		return wire.Failure{Blame: wire.MachineFault, Summary: wire.Text(cause.Summary), Traceback: fitted(cause.Detail), ExitCode: e.ExitCode}
	case failure.Aborted:
		failure.LostPeer, failure.TimedOut = cause.Kind == diagnose.LostPeer, cause.Kind == diagnose.CollectiveTimeout
	}
	return failure
}

// crashOf takes a negative exit code for a signal.
func crashOf(exitCode int, printed string) diagnose.Cause {
	if exitCode < 0 {
		exitCode = 128 - exitCode
	}
	return diagnose.Crash(printed, diagnose.Exit{Code: int32(exitCode)}) //nolint:gosec // an exit code
}

func errorOf(cause diagnose.Cause) report.Error {
	return report.Error{Kind: string(cause.Kind), Summary: wire.Text(cause.Summary), Detail: fitted(cause.Detail)}
}

func fitted(traceback string) string { return plaintext.End(traceback, wire.MaxTraceback-len("...")) }

func (e RankEnd) failure(killed bool) wire.Failure {
	failure := wire.Failure{Blame: wire.OwnError, ExitCode: e.ExitCode}
	switch signal := syscall.Signal(-e.ExitCode); {
	case e.Traceback != "":
		cause := diagnose.Crash(e.Traceback, diagnose.Exit{Code: 1})
		if failure.Summary = wire.Text(cmp.Or(cause.Summary, "an exception")); cause.Kind.CanBeEffect() {
			failure.Blame = wire.Effect // and no traceback, since the log may show its cause
			failure.TimedOut = cause.Kind == diagnose.CollectiveTimeout || cause.Kind == diagnose.StoreUnreachable
			failure.LostPeer = cause.Kind == diagnose.LostPeer
		} else {
			failure.Traceback = fitted(cmp.Or(cause.Detail, plaintext.Clean(e.Traceback)))
		}
		if cause.Kind == diagnose.MachineFault {
			failure.Blame = wire.MachineFault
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
