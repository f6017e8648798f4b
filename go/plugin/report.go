package plugin

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	pluginscore "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	k8sconfig "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/flytek8s/config"
	pluginsk8s "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/k8s"
	"github.com/flyteorg/flyte/flytestdlib/utils"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/outcome"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/judge"
)

// waiting is a verdict that leaves the memory as it is.
func waiting(phase pluginscore.Phase, reason string) *judge.Judgment {
	return &judge.Judgment{Outcome: outcome.Outcome{Phase: phase}.Saying(reason)}
}

func failed(code outcome.Code, message string) *judge.Judgment {
	return &judge.Judgment{Outcome: outcome.Failure(code, message)}
}

// delayed keeps the task in its phase while an error passes.
func (r *round) delayed(err error) *judge.Judgment {
	r.memo = memo{}
	last := r.saved.K8sPluginState
	switch {
	case !r.state.launched():
		last.Phase = pluginscore.PhaseWaitingForResources
	case last.Phase == pluginscore.PhaseUndefined || last.Phase.IsTerminal():
		last.Phase = pluginscore.PhaseQueued
	}
	if errors.Is(err, errStale) {
		return waiting(last.Phase, last.Reason)
	}
	return waiting(last.Phase, delayReason(err))
}

// report turns a verdict into Flyte's terms. Propeller sends an event, and saves the state, only when the phase or
// the version changes. So any change within a phase takes the next version.
func (r *round) report(ctx context.Context, verdict *judge.Judgment) (pluginscore.PhaseInfo, error) {
	if verdict.Phase == pluginscore.PhaseWaitingForResources && r.state.launched() && r.stateless() {
		verdict.Phase = pluginscore.PhaseQueued // an ArrayNode takes a waiting task for one that is yet to be launched
	}
	verdict.Lines = append(r.saved.untoldLines(), verdict.Lines...)
	now := r.clock.Now()
	info := &pluginscore.TaskInfo{OccurredAt: &now, AdditionalReasons: append(r.objectEvents(ctx, verdict), reasons(now, verdict.Lines...)...)}
	r.noteVerdict(verdict)
	if r.state == r.saved && len(info.AdditionalReasons) == 0 && !verdict.Phase.IsTerminal() {
		return phaseInfo(verdict, r.saved.K8sPluginState.PhaseVersion, info), nil
	}

	r.advanceVersion()
	r.metrics.observe(verdict)
	r.countRestarts(verdict)
	if r.versionMayBeTaken() {
		r.holdNews(verdict.Lines)
		verdict, info = waiting(verdict.Phase, ""), &pluginscore.TaskInfo{OccurredAt: &now}
	} else {
		r.describe(ctx, verdict, info, now)
	}
	if verdict.Phase.IsTerminal() {
		info.Logs = append(info.Logs, r.leavePage(ctx, verdict)...)
		// Propeller drops the link to the Deck unless this reader finds it.
		if err := r.task.OutputWriter().Put(ctx, results{r.task.DataStore(), r.task.OutputWriter()}.outputs(ctx)); err != nil {
			return pluginscore.PhaseInfoUndefined, fmt.Errorf("handing over the outputs of %s: %w", r.key, err)
		}
	}
	return phaseInfo(verdict, r.state.K8sPluginState.PhaseVersion, info), r.saveState()
}

// noteVerdict brings the state up to date, but for its version.
func (r *round) noteVerdict(verdict *judge.Judgment) {
	r.state.K8sPluginState = pluginsk8s.PluginState{Phase: verdict.Phase, PhaseVersion: r.saved.K8sPluginState.PhaseVersion}
	r.state.Untold = ""
	if !verdict.Phase.IsTerminal() {
		r.state.K8sPluginState.Reason = verdict.Message
	}
	if verdict.Attempt != nil {
		r.state.Memory = verdict.Attempt.Memory
		r.noteLinks(verdict.Attempt)
	}
}

func reasons(now time.Time, lines ...string) (all []pluginscore.ReasonInfo) {
	for _, line := range lines {
		all = append(all, pluginscore.ReasonInfo{Reason: line, OccurredAt: &now})
	}
	return all
}

// describe fills in what only an event needs, and a quiet round must not pay for.
func (r *round) describe(ctx context.Context, verdict *judge.Judgment, info *pluginscore.TaskInfo, now time.Time) {
	last := r.saved.K8sPluginState
	switch repeats := verdict.Phase == last.Phase && verdict.Message == last.Reason && len(verdict.Lines) == 0; {
	case repeats && !verdict.Phase.IsTerminal():
		verdict.Message = "" // FlyteAdmin would add it to the timeline again
	case verdict.Phase == pluginscore.PhaseRunning:
		info.AdditionalReasons = append(info.AdditionalReasons, reasons(now, verdict.Message)...)
	}
	if verdict.Attempt == nil {
		return
	}
	info.Logs = r.links(ctx, verdict.Attempt)
	if r.state.Shape == r.shapes[0] && !verdict.Phase.IsTerminal() {
		info.CustomInfo, _ = utils.MarshalObjToStruct(verdict.Attempt.Job.Status) // as the stock plugins send it; a status always marshals
	}
}

// objectEvents returns the object's new Kubernetes events, under Flyte's send-object-events.
func (r *round) objectEvents(ctx context.Context, verdict *judge.Judgment) []pluginscore.ReasonInfo {
	if !k8sconfig.GetK8sPluginConfig().SendObjectEvents || verdict.Attempt == nil || verdict.Phase.IsTerminal() || r.managers[r.state.Shape] == nil {
		return nil
	}
	task := r.managed()
	transition, err := r.managers[r.state.Shape].Handle(ctx, task)
	if err != nil || transition.Info().Phase() != pluginscore.PhaseRunning {
		return nil
	}
	events := transition.Info().Info().AdditionalReasons
	if len(events) > 0 {
		r.state.LastEventUpdate = task.state.LastEventUpdate
	}
	return events
}

// phaseInfo never asks for clean-up on failure, which would delete the pods and their logs.
func phaseInfo(verdict *judge.Judgment, version uint32, info *pluginscore.TaskInfo) pluginscore.PhaseInfo {
	switch verdict.Phase {
	case pluginscore.PhaseWaitingForResources:
		return pluginscore.PhaseInfoWaitingForResourcesInfo(version, verdict.Message, info)
	case pluginscore.PhaseQueued:
		return pluginscore.PhaseInfoQueuedWithTaskInfo(version, verdict.Message, info)
	case pluginscore.PhaseInitializing:
		return pluginscore.PhaseInfoInitializing(version, verdict.Message, info)
	case pluginscore.PhaseRunning:
		return pluginscore.PhaseInfoRunning(version, info)
	case pluginscore.PhaseSuccess:
		return pluginscore.PhaseInfoSuccess(info)
	default:
		failure := &core.ExecutionError{Code: string(verdict.Code), Message: verdict.Message, Kind: verdict.Kind, Worker: verdict.Worker}
		if !verdict.At.IsZero() {
			failure.Timestamp = timestamppb.New(verdict.At)
		}
		return pluginscore.PhaseInfoFailed(verdict.Phase, failure, info)
	}
}
