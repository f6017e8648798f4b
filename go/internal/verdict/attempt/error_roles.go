package attempt

import (
	"slices"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"

	"github.com/flyte-elastic/flyte-elastic/go/internal/diagnose"
)

// weighErrors gives each error its role, and drops those that training has outlived.
func (b *builder) weighErrors() {
	b.recallSymptom()
	if !b.Facts.Any(IsError) {
		return
	}
	if b.Memory.LossesSinceResume() > 0 {
		b.Facts = slices.DeleteFunc(b.Facts, func(f *Fact) bool { return isFileOfUnknownPod(f) && !b.IsErrorThatEndedRun(f) })
	}
	canDoWithout := b.QuorumTrains() && b.Job.ReplacesWorkers()
	for _, fact := range b.Facts.Where(IsError) {
		fact.Incident = incidentBehind(b.Attempt, fact)
		fact.ErrorRole = roleOfError(b.Attempt, fact, canDoWithout)
	}
	if symptom := b.Facts.First(IsEffect); symptom != nil && symptom.Pod != "" {
		b.Memory.Symptom = noteOf(symptom)
	}
}

// recallSymptom brings back an error whose log or pod has gone since.
func (b *builder) recallSymptom() {
	recalled := b.before.Symptom.fact(Raised)
	b.Memory.Symptom = Note{}
	if recalled == nil {
		return
	}
	same := b.Facts.First(func(f *Fact) bool {
		return f.Member != nil && f.Pod == recalled.Pod && f.At.Unix() == recalled.At.Unix() && Says(recalled.Cause.Kind)(f)
	})
	if same != nil {
		// Once the log has gone, the termination message may still show the error, without its traceback.
		if len(same.Cause.Detail) < len(recalled.Cause.Detail) {
			same.Cause.Detail = recalled.Cause.Detail
		}
		return
	}
	if files := b.Evidence.Files; files != nil {
		recalled.File = List[core.ContainerError](files.Errors).First(func(file *core.ContainerError) bool {
			return file.GetWorker() == recalled.Pod && file.GetTimestamp().GetSeconds() == recalled.At.Unix()
		})
	}
	b.Facts = append(b.Facts, recalled)
	sortByTime(b.Facts)
}

// isFileOfUnknownPod recognises the error file of a pod that is gone, and the co-pilot's, which is unsigned.
func isFileOfUnknownPod(f *Fact) bool {
	if f.Source != FromResultFile || f.Member != nil {
		return false
	}
	return f.Pod != "" || f.Cause.Kind == diagnose.UploadFailed
}

func roleOfError(a *Attempt, f *Fact, canDoWithout bool) ErrorRole {
	neverTookPart := Says(diagnose.StoreUnreachable, diagnose.TooFewPeers, diagnose.Interrupted)(f)
	mayBeFromLostPod := f.Pod == "" && a.Memory.LossesSinceResume() > 0
	switch {
	case willBeRestarted(a.Job, f):
		return Retried
	case f.Cause.Kind == diagnose.RunOver, neverTookPart && canDoWithout, outlivedLeader(a, f):
		return Bystander
	case f.Incident != nil:
		return Explained
	case a.RunFailed() && a.Ending.Traceback != "":
		return roleInFailedRun(a, f)
	case f.Cause.Kind.CanBeEffect(), mayBeFromLostPod:
		return Symptom
	default:
		return OwnCause
	}
}

// roleInFailedRun goes by the runtime, which has heard from every rank. Only the kubelet knows of a lack of memory.
func roleInFailedRun(a *Attempt, f *Fact) ErrorRole {
	if a.IsErrorThatEndedRun(f) || Says(diagnose.OutOfMemory, diagnose.MachineFault)(f) {
		return OwnCause
	}
	return Bystander
}

func willBeRestarted(job *Job, f *Fact) bool {
	if job.Recovery != RestartInPlace || f.Source != FromLog || f.Cause.Kind == diagnose.OutOfMemory {
		return false
	}
	return f.Member.Restarted || f.Member.State == Exited && !job.Finished() && restartsContainers(f.Member.Pod)
}

// outlivedLeader is true for a worker that crashes because the master has finished and gone.
func outlivedLeader(a *Attempt, f *Fact) bool {
	if f.Source != FromLog || !a.Job.Layout.HasLeader() || a.Leader == nil {
		return false
	}
	return a.Leader.exitedClean() && !f.At.Before(a.Leader.Exit.FinishedAt.Time)
}
