package simulation

import (
	"cmp"
	"fmt"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	pluginscore "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	"google.golang.org/protobuf/proto"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/ownpods"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/manifest"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/outcome"
)

const (
	// settleTime is how long after the last fault a slot may still have two pods.
	settleTime = 120
	// recoveryTime is how long after the last fault a job may lack its quorum. It covers the kubelet's longest back-off.
	recoveryTime = maxBackOff + 100
	// stallTime is how long a run may go without a step or a verdict, once nothing disturbs it.
	stallTime = 2400
	// cleanUpTime is longer than a pod's grace period.
	cleanUpTime = 150
	// maxHangs in one place end a run that has a hang-timeout.
	maxHangs = 3
)

// truth is what has happened, whoever has seen it.
type truth struct {
	// ownErrors counts the generations in which the task's code raised or hung.
	ownErrors, hangs, machineErrors   int
	strikes, failedStarts             int
	erredAfterRestart, ranksWereReset bool
	// steppedAt is the last step, and reportedAt the last of which a coordinator could tell the plugin.
	steppedAt, reportedAt int
	// finishedIn is the pod in which rank 0 last returned.
	finishedIn                   *pod
	resultAtRisk, outputsWritten bool
	// counted is the last snapshot that did, and spoilt has those that a rank could not restore.
	counted manifest.ID
	spoilt  map[manifest.ID]bool
}

func (w *world) noteTruth() {
	t := &w.truth
	if p := t.finishedIn; p != nil {
		t.resultAtRisk = t.resultAtRisk || p.isStopping() || w.now < p.node.backAt || p.exit != nil && p.exit.code != 0
	}
	for _, c := range w.coordinators {
		canBeHeard := w.propeller.plugin != nil && c.pod.isLive() && c.pod.node.reports(w.now) && w.now >= w.propeller.staleUntil
		if canBeHeard && c.reported.Training && t.steppedAt == w.now {
			t.reportedAt = w.now
		}
	}
}

func (w *world) violate(format string, arguments ...any) {
	w.Violation = cmp.Or(w.Violation, fmt.Sprintf(format, arguments...))
}

func (w *world) checkPhase(info pluginscore.PhaseInfo) {
	p := w.propeller
	switch first := p.verdict; {
	case first.Phase().IsTerminal():
		if first.Phase() != info.Phase() || !proto.Equal(first.Err(), info.Err()) {
			w.violate("a propeller restart changed the verdict")
		}
	case info.Phase().IsSuccess():
		p.verdict, w.Verdict = info, "Success"
		w.checkSuccess()
	case info.Phase().IsFailure():
		p.verdict, w.Verdict = info, info.Err().GetCode()
		w.note("VERDICT %s %s: %s", info.Err().GetKind(), w.Verdict, info.Err().GetMessage())
		w.checkFailure(info.Err())
	case info.Phase() < p.last.Phase() && p.last.Phase() >= pluginscore.PhaseInitializing:
		w.violate("the phase fell back")
	}
}

func (w *world) checkSuccess() {
	if w.truth.finishedIn == nil || w.task.declaresOutputs && !w.truth.outputsWritten {
		w.violate("a success, though rank 0 has not finished")
	}
}

func (w *world) checkFailure(failure *core.ExecutionError) {
	switch {
	case w.truth.outputsWritten:
		w.violate("%s, though the outputs are written", failure.GetCode())
	case failure.GetKind() == core.ExecutionError_USER && !w.userIsAtFault():
		w.violate("the user is charged with %s for the platform's faults", failure.GetCode())
	case failure.GetKind() == core.ExecutionError_SYSTEM && !w.hasHappened(outcome.Code(failure.GetCode())):
		w.violate("%s is not what happened", failure.GetCode())
	}
}

func (w *world) userIsAtFault() bool {
	t := w.truth
	noRestartIsLeft := t.ownErrors > w.task.maxRestarts
	return noRestartIsLeft || w.task.hangTimeout > 0 && t.hangs >= maxHangs
}

func (w *world) hasHappened(code outcome.Code) bool {
	t := w.truth
	switch code {
	case outcome.ContainerStartFailed:
		return t.failedStarts > 1
	case outcome.QuorumLost:
		couldHaveRecovered := w.now-w.faults.allOverAt > recoveryTime
		return w.now-t.reportedAt >= w.task.quorumTimeout-silenceTime && !couldHaveRecovered
	case outcome.TooManyReplacements:
		return t.strikes+t.machineErrors+t.failedStarts > w.task.maxReplacements
	case outcome.Preempted:
		mayNotBeRestartable := w.task.maxRestarts == 0 && t.erredAfterRestart
		return t.resultAtRisk || mayNotBeRestartable
	default:
		return false
	}
}

// checkGenerations leaves out one whose workers are all cut off from the coordinator, which nothing can stop.
func (w *world) checkGenerations(stepping []*group) {
	inReach := func(g *group) bool { return g.any(func(r *rank) bool { return !r.cutOff }) }
	if len(where(stepping, inReach)) > 1 {
		w.violate("two generations train at once")
	}
}

// checkPods allows a second pod in a slot only beside one that has fallen silent, and not for long.
func (w *world) checkPods() {
	settled, held := w.now-w.faults.allOverAt > settleTime, make(map[ownpods.Slot]bool, len(w.api.pods))
	for _, p := range w.api.pods {
		if !p.isLive() || p.fellSilent && !settled {
			continue
		}
		if held[p.slot] || p.slot.Index >= w.task.workers {
			w.violate("a slot has more pods than allowed")
			w.note("%s is one too many", p.shortName())
		}
		held[p.slot] = true
	}
}

func (w *world) checkProgress() {
	if w.now-max(w.faults.allOverAt, w.truth.steppedAt) > stallTime {
		w.violate("the attempt neither trains nor ends")
	}
	if w.now-w.faults.allOverAt > 10*stallTime {
		w.violate("the attempt starts over for ever")
	}
}

// isOver also checks that the attempt has left nothing behind.
func (w *world) isOver() bool {
	if w.propeller.finalizedAt == 0 {
		return false
	}
	left := where(w.api.pods, func(p *pod) bool { return p.container != nil || !p.ended() })
	if len(left) > 0 && w.now > max(w.propeller.finalizedAt, w.faults.allOverAt)+cleanUpTime {
		w.violate("a pod is left at the end")
		w.note("%s is left", left[0].shortName())
	}
	return len(left) == 0
}
