package attempt

import (
	"github.com/flyte-elastic/flyte-elastic/go/internal/diagnose"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
)

func causeOf(told report.Error) diagnose.Cause {
	return diagnose.Cause{Kind: diagnose.Kind(told.Kind), Summary: told.Summary, Detail: told.Detail}
}

// weighFaultInEveryPod puts it down to the task, unless the pods may share it: by their node, a switch or a driver.
func (b *builder) weighFaultInEveryPod() {
	if !b.RunFailed() || !b.Ending.InEveryPod || !b.workersSpanNodes() {
		return
	}
	for _, f := range b.Facts.Where(Says(diagnose.MachineFault)) {
		if f.Cause.StrikesOneGPU() {
			f.Cause.Kind = diagnose.TaskError
		}
	}
}

func (b *builder) workersSpanNodes() bool {
	workers := b.Members.Where(func(m *Member) bool { return m.isWorkerThatRan() && m.State != Lost })
	return workers.Any(func(m *Member) bool { return m.Pod.Spec.NodeName != workers[0].Pod.Spec.NodeName })
}

// readFaultsBehindErrors goes by the runtime, which has seen what an aborted rank printed. Its error file has only the
// signal.
func (b *builder) readFaultsBehindErrors() {
	for _, f := range b.Facts.Where(IsError) {
		traceback := ""
		if f.Member != nil {
			traceback = f.Member.ownTraceback()
		}
		if b.IsErrorThatEndedRun(f) {
			traceback = b.Ending.Traceback
		}
		if traceback == "" || f.Source != FromResultFile {
			continue
		}
		if cause := diagnose.Crash(traceback, diagnose.Exit{Code: 1}); cause.Kind == diagnose.MachineFault {
			f.Cause = cause
		}
	}
}

// FaultsOfLostPods returns the losses that are their nodes' fault, and would strike a replacement there too.
func (a *Attempt) FaultsOfLostPods() Facts {
	return append(a.Facts.Where(func(f *Fact) bool { return IsLoss(f) && f.Member != nil && IsMachineFault(f) }), a.repeatedFailedStarts()...)
}
