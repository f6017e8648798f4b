package supervisor

import (
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/report"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
)

// worker is what a supervisor knows of its pod. It does no I/O.
type worker struct {
	wire.Status
	order wire.Order
	// stopping is true from the order to stop the ranks until they have ended.
	stopping bool
	// noticePassedOn is true once the task has got the pod's SIGTERM.
	noticePassedOn bool
	// exit is set once the run has ended for this pod.
	exit report.Exit
}

// action is what the supervisor has to do next.
type action int

const (
	wait action = iota
	startRanks
	stopRanks
	passOnNotice
	// letReturn has the launcher return its ranks' results, or their failure, to the task's code.
	letReturn
	// dismiss ends the task's command, which would otherwise go on as if this pod had trained.
	dismiss
)

// next brings the worker in line with its order, and returns what that takes.
func (w *worker) next() action {
	if w.Notified && !w.noticePassedOn && !w.awaitsSave() {
		w.noticePassedOn = true
		return passOnNotice
	}
	if w.exit != "" {
		return wait
	}
	if wire.Ended(w.order.Ending) {
		return w.end()
	}
	w.OutOf = max(w.OutOf, w.order.OutOf, w.order.Seat.Generation-1)
	if w.order.Saved {
		w.SavedIn = w.order.OutOf
	}
	superseded := w.Seat.Generation <= w.OutOf
	if superseded && w.Phase == wire.Succeeded {
		w.Phase = wire.Ready
	}
	switch {
	case w.Notified: // the ranks are saving, or torch is ending them and gives them their time
		return wait
	case superseded && w.Phase == wire.Running && !w.stopping:
		w.stopping = true
		return stopRanks
	case w.Phase == wire.Ready && w.order.Seat.Generation > max(w.Seat.Generation, w.OutOf):
		w.Phase, w.Seat, w.Failure = wire.Launching, w.order.Seat, wire.Failure{}
		return startRanks
	default:
		return wait
	}
}

// awaitsSave needs no timer: the kubelet ends the pod when its grace period does.
func (w *worker) awaitsSave() bool {
	return w.Phase == wire.Running && w.order.Seat == w.Seat && w.order.Save.Possible
}

func (w *worker) end() action {
	w.Ending = w.order.Ending
	hasResult := w.Phase == wire.Succeeded && !w.Ending.Failed
	hasFailure := w.Phase == wire.Ready && w.Failure.Blame != wire.NoFailure
	outlastsRankZero := w.Phase == wire.Running && !w.Ending.Failed
	switch tookPart := w.Seat.Generation == w.Ending.Generation; {
	case w.Notified:
		w.exit = report.Terminated
		return wait
	case tookPart && outlastsRankZero:
		return wait
	case tookPart && (hasResult || hasFailure):
		w.exit = report.Returned
		return letReturn
	default:
		w.exit = report.Dismissed
		return dismiss
	}
}

// ranksEnded takes no rank for finished that was told to stop, since a framework may return normally from that.
func (w *worker) ranksEnded(failure wire.Failure) {
	signalled := w.noticePassedOn || w.stopping && w.order.Gently
	switch {
	case signalled:
		w.Phase = wire.Ready
	case w.stopping || failure.Blame != wire.NoFailure:
		w.Phase, w.Failure = wire.Ready, failure
	default:
		w.Phase = wire.Succeeded
	}
	w.stopping = false
}

// launcherLeft keeps a success, which the coordinator may yet have to count.
func (w *worker) launcherLeft() {
	if w.stopping = false; w.Phase != wire.Succeeded || !w.Notified {
		w.Phase = wire.Starting
	}
}

// lastWord returns the exit code for the container, and its account. That is nil where it would say less than the end
// of the log, which the kubelet otherwise takes.
func (w *worker) lastWord(code int) (int, *report.Account) {
	account := &report.Account{Exit: w.exit}
	if wire.Ended(w.Ending) {
		account.Ending = &w.Ending
	}
	switch {
	case w.exit == report.Dismissed && w.Ending.Failed:
		return 1, account
	case w.exit == report.Dismissed:
		return 0, account
	case w.Notified:
		account.Exit = report.Terminated
		return code, account
	case w.exit == "", code != 0 && w.Ending.Traceback == "":
		return code, nil
	default:
		return code, account
	}
}
