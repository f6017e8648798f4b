package rules

import (
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/outcome"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
)

// storeCannotRun catches a store that could never have worked.
func storeCannotRun(a *attempt.Attempt) *Verdict {
	crash := a.Facts.First(func(f *attempt.Fact) bool { return attempt.IsError(f) && fromStore(f) })
	switch {
	case crash == nil:
		return nil
	case crash.Member.OutOfMemory():
		return fail(outcome.RendezvousLost, StoreOutOfMemory).because(crash)
	case !a.Memory.Ran:
		return fail(outcome.RendezvousLost, StoreCannotStart).because(crash).chargedTo(user).retryable(false)
	default:
		return nil
	}
}

// storeLost ends the attempt, since torch's agents do not outlive their store, even if it comes back.
func storeLost(a *attempt.Attempt) *Verdict {
	store := a.Leader
	switch {
	case a.Job.Layout != attempt.PeersAndStore:
		return nil
	case a.LeaderLost():
		return fail(outcome.RendezvousLost, StoreLost).because(a.Facts.First(isLossOfLeader))
	case store == nil:
		return nil
	case store.State == attempt.Silent && a.Facts.Any(attempt.IsError):
		return fail(outcome.RendezvousLost, StoreLost).because(store.Left)
	case store.State == attempt.Exited:
		return fail(outcome.RendezvousLost, StoreExited).about(store, store.Exit.FinishedAt.Time)
	default:
		return nil
	}
}

func isLossOfLeader(f *attempt.Fact) bool {
	return attempt.IsLoss(f) && f.Member != nil && f.Member.Role != attempt.Worker
}
