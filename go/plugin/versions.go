package plugin

import (
	"strings"

	pluginscore "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	taskconfig "github.com/flyteorg/flyte/flytepropeller/pkg/controller/nodes/task/config"
)

// advanceVersion numbers the attempt's events through all its phases, since FlyteAdmin drops one whose version is not
// above the last other than 0, in whichever phase that was.
func (r *round) advanceVersion() {
	// Past its limit on versions, propeller would fail the task. Falling silent is the lesser harm.
	limit := uint32(max(taskconfig.GetConfig().MaxPluginPhaseVersions, 0))
	number := min(r.saved.nextVersion(limit), limit)
	r.state.NextVersion, r.state.K8sPluginState.PhaseVersion = number+1, number
	if r.stateless() || startsAtZero(r.saved.K8sPluginState.Phase, r.state.K8sPluginState.Phase) {
		r.state.K8sPluginState.PhaseVersion = 0
	}
}

// nextVersion leaps for a task that a stock plugin or an earlier release has begun. They counted each phase anew, so
// nothing tells how far FlyteAdmin has got.
func (s state) nextVersion(limit uint32) uint32 {
	if begun := s.launched() || s.K8sPluginState.Phase != pluginscore.PhaseUndefined; s.NextVersion == 0 && begun {
		return max(limit/2, s.K8sPluginState.PhaseVersion+1, s.ReturnVersion)
	}
	return s.NextVersion
}

// startsAtZero is true for a new phase, which FlyteAdmin's metrics count only at version 0. The two waiting phases can
// recur, and propeller would not send their version 0 twice.
func startsAtZero(last, next pluginscore.Phase) bool {
	return next.IsTerminal() || next != last && (!isWaiting(last) || !isWaiting(next))
}

func isWaiting(phase pluginscore.Phase) bool {
	return phase == pluginscore.PhaseQueued || phase == pluginscore.PhaseWaitingForResources
}

// versionMayBeTaken is true unless this process has made the last event, and seen its state saved. Propeller sends
// first and saves afterwards, so after a crash or a failed write FlyteAdmin may have the next version already.
func (r *round) versionMayBeTaken() bool {
	if !r.saved.launched() || r.stateless() || r.state.K8sPluginState.Phase.IsTerminal() {
		return false
	}
	written := r.watch.recall(r.possibleKeys[0])
	return written == nil || written.NextVersion != r.saved.NextVersion
}

// holdNews leaves all that an event would tell to the next round, which follows at once and has a version that is free.
func (r *round) holdNews(lines []string) {
	r.state.Untold = strings.Join(lines, "\n")
	r.state.K8sPluginState.Reason, r.state.LastEventUpdate = r.saved.K8sPluginState.Reason, r.saved.LastEventUpdate
	if r.state.Links = r.saved.Links; r.state.K8sPluginState.Phase != r.saved.K8sPluginState.Phase {
		r.state.Links = 0
	}
	r.memo = memo{}
}

func (s state) untoldLines() []string {
	return strings.FieldsFunc(s.Untold, func(c rune) bool { return c == '\n' })
}
