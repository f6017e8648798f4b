package rules

import (
	"strings"

	"github.com/flyte-elastic/flyte-elastic/go/internal/diagnose"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/outcome"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
)

// podOverOwnLimit is for a pod that the kubelet stopped because of what its own template says.
func podOverOwnLimit(a *attempt.Attempt) *Verdict {
	m := a.Members.First(attempt.In(attempt.OverLimit))
	switch {
	case m == nil:
		return nil
	case m.PastDeadline():
		return fail(outcome.DeadlineExceeded, PodPastDeadline).about(m, a.Now)
	default:
		return fail(outcome.WorkerFailed, OverStorageLimit).about(m, a.Now)
	}
}

// jobPastDeadline keeps the run policy's time, for which the operator has no timer. When the operator does notice, it
// may delete the pods, which must not read as their loss.
func jobPastDeadline(a *attempt.Attempt) *Verdict {
	limit, deadline := a.Job.Deadline()
	end := a.Now
	if completed := a.Job.Status.CompletionTime; completed != nil {
		end = completed.Time
	}
	passed := !deadline.IsZero() && !end.Before(deadline)
	if !passed && !strings.Contains(a.Job.FailureMessage(), "specified deadline") {
		return nil
	}
	return fail(outcome.DeadlineExceeded, JobPastDeadline).after(limit)
}

// restartsUsedUp applies the run policy's backoff limit, and max-replacements, to containers that restart in place.
func restartsUsedUp(a *attempt.Attempt) *Verdict {
	backoff := a.Job.RunPolicy.BackoffLimit
	overBackoffLimit := backoff != nil && a.Memory.Restarts >= max(*backoff, 1)
	overMaxReplacements := a.Job.Recovery == attempt.RestartInPlace && a.Memory.Restarts > a.Job.Terms.MaxReplacements
	if !overBackoffLimit && !overMaxReplacements && !strings.Contains(a.Job.FailureMessage(), "backoff limit") {
		return nil
	}
	crash := a.Facts.Last(attempt.HasRole(attempt.Retried))
	if crash != nil && attempt.Says(diagnose.MachineFault, diagnose.DownloadFailed)(crash) {
		return failWith(crash)
	}
	return fail(outcome.WorkerFailed, RestartsUsedUp).because(crash)
}

func tooManyReplacements(a *attempt.Attempt) *Verdict {
	if a.Job.Recovery != attempt.Replacement || a.Memory.Losses+a.Memory.Restarts <= a.Job.Terms.MaxReplacements {
		return nil
	}
	return fail(outcome.TooManyReplacements, TooManyReplacements)
}
