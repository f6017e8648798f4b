// Package worker decides what a supervisor does next, from its pod's status and its order. It does no I/O.
package worker

import (
	"github.com/flyte-elastic/flyte-elastic/go/internal/diagnose"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
)

// Worker is what a supervisor knows of its pod.
type Worker struct {
	wire.Status
	Order wire.Order
	// CutOff is true while no coordinator has been heard for some heartbeats.
	CutOff bool
	// Unjoined is true, in a job of several pods, until the command comes to a launcher.
	Unjoined bool
	// Writing is true while its holder writes to the blob store.
	Writing bool
	// stopping is true from the order to stop the ranks until they have ended.
	stopping       bool
	noticePassedOn bool
	isBroken       bool
	exit           report.Exit
}

// Action is what the supervisor has to do next.
type Action int

// The actions.
const (
	Wait Action = iota
	StartRanks
	StopRanks
	PassOnNotice
	// LetReturn has the launcher return its ranks' results, or their failure, to the task's code.
	LetReturn
	// Dismiss ends the task's command, which would otherwise go on as if this pod had trained.
	Dismiss
)

// Next brings the worker in line with its order, and returns what that takes.
func (w *Worker) Next() Action {
	if w.Notified && !w.noticePassedOn && !w.awaitsSave() {
		if next := w.followNotice(); next != Wait {
			return next
		}
	}
	if w.RunIsOver() {
		return Wait
	}
	if wire.Ended(w.Order.Ending) {
		return w.end()
	}
	w.DoneWith = max(w.DoneWith, w.Order.DoneWith, w.Order.Seat.Generation-1)
	if w.Order.Saved {
		w.SavedIn = w.Order.DoneWith
	}
	superseded := w.Seat.Generation <= w.DoneWith
	if superseded && w.Phase == wire.Succeeded {
		w.Phase = wire.Ready
	}
	switch {
	case w.Notified: // the ranks are saving, or are being stopped
		return Wait
	case w.Order.Leave && w.Phase == wire.Ready:
		w.exit, w.isBroken = report.Terminated, true
		return Dismiss
	case superseded && w.Phase == wire.Running && !w.stopping:
		w.stopping = true
		return StopRanks
	case w.Phase == wire.Ready && w.Order.Seat.Generation > max(w.Seat.Generation, w.DoneWith):
		w.Phase, w.Seat, w.Failure = wire.Launching, w.Order.Seat, wire.Failure{}
		return StartRanks
	default:
		return Wait
	}
}

// followNotice stops the ranks first. Torch would pass SIGTERM on to them at once, even in the middle of a save.
func (w *Worker) followNotice() Action {
	switch {
	case !w.Phase.HasRanks() && w.staysForSnapshots():
		return Wait
	case !w.Phase.HasRanks():
		w.noticePassedOn = true
		return PassOnNotice
	case w.Phase == wire.Running && !w.stopping:
		w.stopping = true
		return StopRanks
	default:
		return Wait
	}
}

// OwesWrite reports whether the snapshots that it holds are to go to the blob store. A spare has none.
func (w *Worker) OwesWrite() bool {
	isLeaving := w.Notified && !w.noticePassedOn && !w.isRelieved()
	isAsked := w.Order.Custody == wire.Write || w.Order.Custody == wire.WriteLater
	return (isLeaving || isAsked) && w.Seat.Generation > 0 && w.Phase == wire.Ready && !w.RunIsOver()
}

// HasRaised reports whether the coordinator has put its ranks' error down to the task, and not to a loss.
func (w *Worker) HasRaised() bool {
	return w.Failure.Raised() && (w.Order.Ending.Failed || w.Order.Seat.Errors > w.Seat.Errors)
}

func (w *Worker) isRelieved() bool { return w.Order.Custody == wire.Relieved && !w.CutOff }

func (w *Worker) staysForSnapshots() bool {
	return w.Writing && !w.isRelieved() && !w.RunIsOver() || w.Order.Custody == wire.Awaited && !w.CutOff
}

// StopsGently reports whether ranks that handle SIGTERM are to get it.
func (w *Worker) StopsGently() bool { return w.Notified || w.Order.Gently }

// NoticePassedOn reports whether the task has got the pod's SIGTERM.
func (w *Worker) NoticePassedOn() bool { return w.noticePassedOn }

// RunIsOver reports whether the run has ended for this pod.
func (w *Worker) RunIsOver() bool { return w.exit != "" }

// awaitsSave needs no timer: the kubelet ends the pod when its grace period does. A pod that is cut off goes by its own
// ranks, since it will not be told when all have saved.
func (w *Worker) awaitsSave() bool {
	hasDoneItsPart := w.CutOff && (w.Saving.Saved || w.Saving.Failed)
	return w.Phase == wire.Running && w.Order.Seat == w.Seat && w.Order.Save.Possible && !hasDoneItsPart
}

func (w *Worker) end() Action {
	w.Ending = w.Order.Ending
	hasResult := w.Phase == wire.Succeeded && !w.Ending.Failed
	hasFailure := w.Phase == wire.Ready && w.Failure.Blame != wire.NoFailure
	outlastsRankZero := w.Phase == wire.Running && !w.Ending.Failed
	switch tookPart := w.Seat.Generation == w.Ending.Generation; {
	case w.Notified:
		w.exit = report.Terminated
		return Wait
	case tookPart && outlastsRankZero, hasFailure && w.Writing: // the next attempt must find that it has raised an error
		return Wait
	case tookPart && (hasResult || hasFailure):
		w.exit = report.Returned
		return LetReturn
	default:
		w.exit = report.Dismissed
		return Dismiss
	}
}

// RanksEnded takes no rank for finished that was told to stop, since a framework may return normally from that.
func (w *Worker) RanksEnded(ends ...RankEnd) {
	failure := mostTelling(ends, w.stopping)
	switch {
	case w.stopping && w.StopsGently():
		w.Phase = wire.Ready
	case w.stopping || failure.Blame != wire.NoFailure:
		w.Phase, w.Failure = wire.Ready, failure
	default:
		w.Phase = wire.Succeeded
	}
	w.stopping = false
}

// LauncherLeft keeps a success, which the coordinator may yet have to count.
func (w *Worker) LauncherLeft() {
	if w.RunIsOver() && !w.Phase.HasRanks() {
		return
	}
	if w.stopping = false; w.Phase != wire.Succeeded || !w.Notified {
		w.Phase = wire.Starting
	}
}

// LastWord returns the exit code for the container, and its account. That is nil where it would say less than the end
// of the log, which the kubelet otherwise takes.
func (w *Worker) LastWord(code int, printed string) (int, *report.Account) {
	account := &report.Account{Exit: w.exit}
	if wire.Ended(w.Ending) {
		account.Ending = &w.Ending
	}
	switch {
	case w.isBroken: // after any other code, the kubelet would start it again on the same machine
		account.Error = errorOf(diagnose.Cause{Kind: diagnose.MachineFault, Summary: w.Failure.Summary, Detail: w.Failure.Traceback})
		return 0, account
	case w.exit == report.Dismissed && w.Ending.Failed:
		return 1, account
	case w.exit == report.Dismissed:
		return 0, account
	case w.Notified:
		account.Exit = report.Terminated
		return code, account
	case w.Unjoined && !w.RunIsOver():
		if account.Exit = report.Unjoined; code != 0 {
			account.Error = errorOf(crashOf(code, printed))
		}
		return code, account
	case !w.RunIsOver(), code != 0 && w.Ending.Traceback == "":
		return code, nil
	default:
		return code, account
	}
}
