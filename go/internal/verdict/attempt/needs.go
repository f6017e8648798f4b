package attempt

import (
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/timing"
)

// maxLogs bounds the logs of crashes that one round reads. The first crashes have the cause.
const maxLogs = 16

// Needs is the evidence without which the attempt is not fully known.
type Needs struct {
	Files, Checkpoint, Refusal bool
	Logs                       []LogRequest
	// Report names the coordinator's log.
	Report *LogRequest
}

// Any reports whether anything is needed.
func (n Needs) Any() bool {
	return n.Files || n.Checkpoint || n.Refusal || len(n.Logs) > 0 || n.Report != nil
}

// LogRequest names the log of one member.
type LogRequest struct {
	Member         ID
	Pod, Container string
	// Previous is true if the kubelet has moved on from the member's run, and MayRestart if it is about to.
	Previous, MayRestart bool
	// Since is zero for the whole log.
	Since time.Time
}

// Needs returns the evidence to gather before advancing again. An attempt that is simply running needs none but
// its coordinator's report.
func (a *Attempt) Needs() Needs {
	if coordinator := a.RunningCoordinator(); coordinator != nil && a.Evidence.Report == nil {
		return Needs{Report: &appendRequest(nil, coordinator)[0]}
	}
	if a.Evidence.Files == nil && a.mayHaveFiles() {
		return Needs{Files: true} // they decide which logs matter
	}
	needs := Needs{
		Checkpoint: a.Evidence.Checkpoint == nil && a.Job.Terms.GuardCheckpoint && a.AboutToStartOver(),
		Refusal:    a.Evidence.Refusal == nil && a.LacksPods(),
	}
	if a.Evidence.Logs == nil {
		needs.Logs = a.logRequests()
	}
	return needs
}

func (a *Attempt) mayHaveFiles() bool {
	if a.Memory.Suspended {
		return false
	}
	return a.Job.Finished() || a.Ending != nil || a.Change.Losses > 0 || a.Memory.Symptom.At != 0 || a.Members.Any((*Member).endedByItself)
}

// LacksPods reports whether the operator has had time to create pods that do not exist.
func (a *Attempt) LacksPods() bool {
	if a.Job.Layout == SinglePod || a.Memory.Suspended || a.NodeKeepsRejecting() {
		return false
	}
	return a.Count.Pods < a.Job.Pods() && a.Since(a.Job.GetCreationTimestamp().Time) >= timing.OperatorStart
}

func (a *Attempt) logRequests() (requests []LogRequest) {
	for _, fact := range a.Facts {
		if fact.Kind == Raised && fact.Source == FromLog && len(requests) < maxLogs {
			requests = appendRequest(requests, fact.Member)
		}
	}
	if a.exitCodesNeedBacking() {
		requests = appendRequest(requests, a.Facts.Last(IsFinish).Member)
	}
	if a.storeMayKnowMore() {
		requests = appendRequest(requests, a.Leader)
	}
	return requests
}

// exitCodesNeedBacking reports whether a success would rest on exit codes that can mislead.
func (a *Attempt) exitCodesNeedBacking() bool {
	switch {
	case a.Job.Layout.HasLeader() || !a.Facts.Any(IsFinish) || a.Ending != nil:
		return false
	case a.Job.Terms.Flytekit:
		return !a.HasOutputs() && len(a.StillWorking) == 0
	case len(a.StillWorking) > 0:
		return a.Since(a.Facts.First(IsFinish).At) > timing.Upload
	default:
		return a.disturbed()
	}
}

func appendRequest(requests []LogRequest, m *Member) []LogRequest {
	if m == nil || m.Gone {
		return requests
	}
	request := LogRequest{Member: m.ID, Pod: m.Pod.Name, Container: m.Container.Name}
	if m.Exit != nil {
		request.Previous, request.Since = m.Exit != m.Container.State.Terminated, m.Exit.FinishedAt.Add(-timing.LogWindow)
		request.MayRestart = m.Exit.ExitCode != 0 && restartsContainers(m.Pod)
	}
	return append(requests, request)
}
