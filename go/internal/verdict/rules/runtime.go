package rules

import (
	"syscall"

	pluginscore "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"

	"github.com/flyte-elastic/flyte-elastic/go/internal/diagnose"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/outcome"
	"github.com/flyte-elastic/flyte-elastic/go/internal/timing"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
)

// runtimeCannotRun is for a runtime image that lacks the program, or has it for another architecture.
func runtimeCannotRun(a *attempt.Attempt) *Verdict {
	broken := a.Members.First(func(m *attempt.Member) bool {
		return m.State == attempt.Exited && m.UsesRuntimeImage(m.Container.Name)
	})
	if broken == nil || a.Memory.Ran && broken.Role == attempt.Coordinator {
		return nil
	}
	return fail(outcome.ContainerStartFailed, RuntimeCannotStart).about(broken, a.Now).chargedTo(system).retryable(true)
}

// hung blames the straggler, and not a rank that gave up waiting for it.
func hung(a *attempt.Attempt) *Verdict {
	ending := a.HungEnding()
	if ending == nil || a.Facts.Any(attempt.Says(diagnose.MachineFault, diagnose.OutOfMemory)) {
		return nil
	}
	verdict := fail(outcome.Hung, Hung)
	verdict.Worker, verdict.At = ending.Pod.Name, ending.At
	return verdict
}

func launchedAlone(a *attempt.Attempt) *Verdict {
	if a.Ending == nil || !a.Ending.LoneLaunches {
		return nil
	}
	return fail(outcome.WorkerFailed, LaunchedAlone).retryable(false)
}

// operatorGaveUp is for a job that the operator has ended after a loss. The runtime would have gone on.
func operatorGaveUp(a *attempt.Attempt) *Verdict {
	if !a.Job.Finished() || a.Memory.LossesSinceResume() == 0 || a.LastIncident() == nil || a.Ending != nil {
		return nil
	}
	return fail(outcome.Preempted, PodLost).because(a.LastIncident().Loss)
}

// afterLastSave holds back a retry for a loss while the lost pod may be saving what the next attempt resumes from.
func afterLastSave(a *attempt.Attempt, v *Verdict) *Verdict {
	if v.Code != outcome.Preempted && v.Code != outcome.TooManyReplacements {
		return v
	}
	if saving := a.Members.First(a.MayBeSaving); saving != nil {
		return inPhase(pluginscore.PhaseRunning, AwaitingSave).because(saving.Left)
	}
	return v
}

// killedRankAwaitsExit is for a SIGKILL, of which only the container's end tells whether memory had run out.
func killedRankAwaitsExit(a *attempt.Attempt) *Verdict {
	stillRuns := func(m *attempt.Member) bool { return a.EndedRun(m) && m.State == attempt.Running }
	if !a.Members.Any(stillRuns) || a.Ending.ExitCode != -int(syscall.SIGKILL) || a.Since(a.Ending.At) >= timing.Settle {
		return nil
	}
	return inPhase(pluginscore.PhaseRunning, AwaitingError)
}

// notRestartable retries in fresh pods a task that never asked to be started twice in the same ones.
func notRestartable(a *attempt.Attempt) *Verdict {
	failure := a.Facts.First(a.IsErrorThatEndedRun)
	if failure == nil || !a.Ending.NotRestartable || a.Facts.Any(attempt.Says(diagnose.MachineFault, diagnose.OutOfMemory, diagnose.WrongWorldSize)) {
		return nil
	}
	return fail(outcome.Preempted, NotRestartable).because(failure)
}

// failedRunAwaitsError gives the pod that failed the time to write its error file, which says whether to retry.
func failedRunAwaitsError(a *attempt.Attempt) *Verdict {
	if !a.RunFailed() || a.Facts.Any(a.IsErrorThatEndedRun) {
		return nil
	}
	return inPhase(pluginscore.PhaseRunning, AwaitingError)
}

// resultLostAfterRun is for a pod that is lost between rank 0's return and its own end.
func resultLostAfterRun(a *attempt.Attempt) *Verdict {
	holdsResult := func(m *attempt.Member) bool {
		return a.EndedRun(m) && (m.State == attempt.Running || m.State == attempt.Exited)
	}
	if !a.RunFinished() || a.Members.Any(holdsResult) || a.HasOutputs() {
		return nil
	}
	loss := a.Facts.Last(func(f *attempt.Fact) bool { return attempt.IsLoss(f) && f.Pod == a.Ending.Pod.Name })
	return fail(outcome.Preempted, RankZeroLost).because(loss)
}
