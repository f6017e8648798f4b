package assess

import (
	"fmt"
	"strings"
	"time"

	pluginscore "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
)

// taskFailed finds the faults that are the task's own, unless a loss came first and explains them.
func (s *situation) taskFailed() *Verdict {
	if m := s.find(func(m *member) bool { return m.role != store && overran(m.pod) }); m != nil {
		return Fail(WorkerFailed, compose(m.subject()+" was evicted: "+m.pod.Status.Message, "")).blaming(m, m.lostAt)
	}
	r := s.firstReport(isBug)
	if m := s.outOfMemory(); m != nil && !s.followsLoss(m.exit.FinishedAt.Time) && (r == nil || r.who == m || r.who == nil || r.at.After(m.exit.FinishedAt.Add(-settleTime))) {
		return Fail(OOMKilled, m.subject()+" ran out of memory: "+m.memoryLimit()).blaming(m, m.exit.FinishedAt.Time)
	}
	if r == nil || s.followsLoss(r.at) {
		return nil
	}
	return r.verdict()
}

// outOfMemory spares a pod whose agent restarted the killed process and saw training to its end.
func (s *situation) outOfMemory() *member {
	return s.earliestExit(func(m *member) bool {
		recovered := m.clean() && (s.Evidence.Files.Outputs || len(s.stillWorking()) > 0 && !s.Job.led)
		return m.role != store && m.oomKilled() && !recovered
	})
}

// followsLoss reports whether a loss that the attempt cannot outlive came before the given time.
func (s *situation) followsLoss(at time.Time) bool {
	fatal := s.firstLoss
	if s.Job.Terms.Replace {
		fatal = s.chief
	}
	if fatal == nil || fatal.state != lost {
		return false
	}
	return fatal.lostAt.Before(at.Add(clockSlack)) && !fatal.reported
}

// pastLimits applies the run policy. The operator has no timer for the deadline, and on either limit it may delete
// the pods, which must not read as their loss.
func (s *situation) pastLimits() *Verdict {
	failure, _ := s.Job.failure()
	policy, start := s.Job.runPolicy, s.Job.Status.StartTime
	if deadline := policy.ActiveDeadlineSeconds; deadline != nil {
		limit := time.Duration(*deadline) * time.Second
		end := s.Now
		if completed := s.Job.Status.CompletionTime; completed != nil {
			end = completed.Time
		}
		if strings.Contains(failure, "deadline") || start != nil && end.Sub(start.Time) >= limit {
			return Fail(DeadlineExceeded, fmt.Sprintf("%s %s ran past its active deadline of %s", s.Job.Kind, s.Job.GetName(), limit))
		}
	}
	overBackoff := strings.Contains(failure, "backoff limit") || policy.BackoffLimit != nil && s.next.Restarts >= max(*policy.BackoffLimit, 1)
	if !overBackoff && (!s.Job.Terms.RestartInPlace || s.next.Restarts <= s.Job.Terms.MaxReplacements) {
		return nil
	}
	if m := s.find(func(m *member) bool { return m.exit != nil && m.exit.ExitCode != 0 }); m != nil {
		r := report{exception: readLog(m.exit.Message), who: m, at: m.exit.FinishedAt.Time}
		return Fail(WorkerFailed, compose(fmt.Sprintf("%s (after %d restarts)", r.sentence(), s.next.Restarts), r.trace)).blaming(m, r.at)
	}
	return Fail(WorkerFailed, compose(fmt.Sprintf("%s %s has used up its restarts", s.Job.Kind, s.Job.GetName()), failure))
}

// storeBroken catches a store that could never have worked.
func (s *situation) storeBroken() *Verdict {
	m := s.chief
	if m == nil || m.role != store || !m.crashed() {
		return nil
	}
	if m.oomKilled() {
		return Fail(RendezvousLost, m.subject()+" ran out of memory: "+m.memoryLimit()+". Raise it in plugins.elastic.rendezvous-pod").
			blaming(m, m.exit.FinishedAt.Time)
	}
	if s.next.Ran {
		return nil
	}
	headline := fmt.Sprintf("%s could not start. Image %s must have python3 with torch; name one that does in the option "+
		"flyte-elastic/rendezvous-image, or set flyte-elastic/rendezvous to worker-0", m.subject(), m.status.Image)
	return Fail(RendezvousLost, compose(headline, m.exit.Message)).charged(user, false).blaming(m, m.exit.FinishedAt.Time)
}

// storeLost ends the attempt, since torch's agents do not outlive their store, even if it comes back.
func (s *situation) storeLost() *Verdict {
	if !s.Job.Terms.Store {
		return nil
	}
	const consequence = ". Training cannot go on without it"
	switch m := s.chief; {
	case m == nil && s.Memory.Ran && s.Memory.Census.Total > 0 && s.losses() > 0, m != nil && s.chiefReplaced():
		return Fail(RendezvousLost, "The rendezvous store, pod "+s.Job.GetName()+"-master-0, was deleted"+consequence)
	case m != nil && m.state == lost:
		return Fail(RendezvousLost, compose(s.lossSentence(m)+consequence, "")).blaming(m, m.lostAt)
	case m != nil && m.state == unreachable && len(s.reports) > 0:
		return Fail(RendezvousLost, compose(s.lossSentence(m)+consequence, "")).blaming(m, m.lostAt)
	case m != nil && m.ended():
		return Fail(RendezvousLost, compose(fmt.Sprintf("%s exited with code %d%s", m.subject(), m.exit.ExitCode, consequence), m.exit.Message)).
			blaming(m, m.exit.FinishedAt.Time)
	default:
		return nil
	}
}

// chiefReplaced recognises a store or launcher that was recreated unseen: it is younger than a worker's run.
func (s *situation) chiefReplaced() bool {
	return s.chief.state != lost && s.losses() > 0 && s.Memory.Census.Total > 0 && s.Memory.Ran &&
		s.chief.pod.CreationTimestamp.Unix() > max(s.Memory.Census.Newest, s.Memory.LastStartAt)
}

// peersFailed handles errors that are only effects: a lost connection, a missing store, a closed rendezvous.
func (s *situation) peersFailed() *Verdict {
	if len(s.reports) == 0 {
		return nil
	}
	first := s.firstReport(func(c class) bool { return c != closed })
	survivors := len(s.filter(func(m *member) bool {
		return m.role != store && m.state == running && m.exit == nil && !m.reported && (m.role == leader || !s.Job.mpi())
	}))
	thriving := !s.Job.led && survivors >= int(max(s.Job.Terms.MinWorkers, 1))
	if first == nil && thriving {
		return s.progress() // spares and latecomers, turned away as training ends
	}
	if first == nil {
		first = &s.reports[0]
	}
	if m := s.find(func(m *member) bool { return m.state == unreachable }); m != nil && !thriving {
		return Fail(Preempted, compose(s.lossSentence(m), "")).blaming(m, m.lostAt)
	}
	switch explained := s.losses() > 0 && !thriving; {
	case !explained && survivors > 0 && s.since(first.endedAt()) < settleTime:
		return inPhase(pluginscore.PhaseRunning, first.sentence()+"; waiting for the other pods to show the cause")
	case thriving && s.canReplace():
		s.removeAll(s.filter(func(m *member) bool { return m.reported && m.state == exited }))
		return nil
	default:
		return s.blameEffect(first)
	}
}

// endedAt is when the report came to light, as near as the objects tell.
func (r *report) endedAt() time.Time {
	if r.who != nil && r.who.exit != nil {
		return r.who.exit.FinishedAt.Time
	}
	return r.at
}

func (s *situation) blameEffect(r *report) *Verdict {
	switch {
	case s.losses() > 0:
		return Fail(Preempted, compose(s.next.LastLoss+", and the other workers did not recover. Each loss costs them one of max_restarts",
			r.sentence()+"\n"+r.trace))
	case r.class == interrupted:
		return Fail(Preempted, compose(r.sentence(), r.trace)).blaming(r.who, r.at)
	case r.who != nil && r.who.status != nil && r.who.status.Name == operatorInit:
		return Fail(QuorumLost, r.who.subject()+" gave up waiting for the master to start").blaming(r.who, r.at)
	case r.class == storeGone:
		const advice = "If pods start far apart, raise read_timeout and join_timeout: in rdzv_configs for flytekit, " +
			"in the option flyte-elastic/rendezvous-conf for torchrun.\n\n"
		return Fail(RendezvousLost, compose(r.sentence(), advice+keepEnd(r.trace, maxTrace/2))).blaming(r.who, r.at)
	default:
		return r.verdict()
	}
}

// endedWithoutResult is for a job that has stopped with nothing to show and nobody to blame.
func (s *situation) endedWithoutResult() *Verdict {
	if first := s.firstToFinish(); first != nil && len(s.stillWorking()) == 0 {
		if s.losses() > 0 {
			return Fail(Preempted, s.next.LastLoss+", and training ended without a result")
		}
		return Fail(NoResult, first.subject()+" exited with code 0, but the task wrote no outputs").blaming(first, first.exit.FinishedAt.Time)
	}
	if failure, failed := s.Job.failure(); failed {
		return Fail(WorkerFailed, compose(fmt.Sprintf("%s %s failed, and its pods show no cause: %s", s.Job.Kind, s.Job.GetName(), failure), ""))
	}
	if s.Job.Finished() && s.running == 0 {
		return Fail(NoResult, fmt.Sprintf("%s %s is marked Succeeded, but neither a pod nor a result file shows that training finished",
			s.Job.Kind, s.Job.GetName())).charged(system, true)
	}
	return nil
}

// deleted is for a job that someone removed. A single Pod that is gone is a lost worker instead.
func (s *situation) deleted() *Verdict {
	if s.Job.Kind == kindPod || !s.Job.Gone && s.Job.GetDeletionTimestamp() == nil || s.firstReport(isBug) != nil {
		return nil
	}
	return Vanished(s.Job.GetName(), s.Memory)
}

// Vanished is the verdict for a task whose object no longer exists.
func Vanished(name string, memory Memory) *Verdict {
	return Fail(JobDeleted, compose(name+" was deleted before the task had ended", memory.LastLoss))
}
