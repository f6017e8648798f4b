package simulation

import (
	"slices"
	"strings"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/event"
	pluginscore "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	eventerrors "github.com/flyteorg/flyte/flytepropeller/events/errors"
	taskhandler "github.com/flyteorg/flyte/flytepropeller/pkg/controller/nodes/task"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// witness is what propeller had seen when it last had nothing to tell.
type witness struct {
	// well are the workers that ran, whose loss cannot go unnoticed. told is how long the timeline was.
	well []*pod
	told int
	// ran has all that have been well. miscounted is true if another has been restarted since. Its status no longer
	// tells when it first started, so the plugin may count it in the place of a pod that went meanwhile.
	ran        map[*pod]bool
	miscounted bool
	// deletedAnew no longer show their first deletion. The second may be told in the place of a pod that went unseen.
	deletedAnew []*pod
}

func (s *witness) noteRestarts(pods []*pod) {
	s.miscounted = s.miscounted || slices.ContainsFunc(pods, func(p *pod) bool {
		return !p.coordinates() && !s.ran[p] && len(p.Status.ContainerStatuses) > 0 && p.Status.ContainerStatuses[0].RestartCount > 0
	})
}

func reasonsOf(info pluginscore.PhaseInfo) (reasons []string) {
	if info.Reason() != "" {
		reasons = append(reasons, info.Reason())
	}
	for _, reason := range info.Info().AdditionalReasons {
		reasons = append(reasons, reason.Reason)
	}
	return reasons
}

// send passes over an event that FlyteAdmin takes for one that it has had, as propeller does.
func (p *propeller) send(info pluginscore.PhaseInfo) {
	e := &event.TaskExecutionEvent{Phase: taskhandler.ToTaskEventPhase(info.Phase()), PhaseVersion: info.Version(), OccurredAt: timestamppb.New(p.world.time())}
	for _, reason := range reasonsOf(info) {
		e.Reasons = append(e.Reasons, &event.EventReason{Reason: reason})
	}
	if err := p.sink.Sink(p.t.Context(), e); eventerrors.IsAlreadyExists(err) {
		p.world.note("FlyteAdmin drops version %d of %s", info.Version(), info.Phase())
	} else {
		require.NoError(p.t, err)
	}
}

// checkTimeline is for a round that had nothing more to tell. Every loss must have reached FlyteAdmin by then, unless
// the cache is behind, or the run is at its end, when pods go for that reason.
func (p *propeller) checkTimeline() {
	w := p.world
	hasEnded := slices.ContainsFunc(w.coordinators, func(c *coordinatorProcess) bool { return c.reported.Ending != nil })
	if p.cacheIsBehind() || p.last.Phase() != pluginscore.PhaseRunning || w.truth.finishedIn != nil || hasEnded {
		return
	}
	timeline := p.admin.AttemptOf(&event.TaskExecutionEvent{}).Timeline
	seen := &p.witness
	isTold := func(lost *pod) bool { return tellsOfLoss(timeline[seen.told:], lost) }
	for _, worker := range seen.well {
		isMistaken := worker.removed && slices.ContainsFunc(seen.deletedAnew, isTold)
		if taken := worker.removed || worker.DeletionTimestamp != nil; taken && !seen.miscounted && !isTold(worker) && !isMistaken {
			w.violate("a loss is missing from the timeline")
			w.note("nothing tells of the loss of %s", worker.shortName())
		}
	}
	seen.well = where(w.api.pods, func(p *pod) bool { return !p.coordinates() && p.isLive() && p.isReady() })
	seen.told, seen.miscounted, seen.deletedAnew = len(timeline), false, nil
	for _, worker := range seen.well {
		seen.ran[worker] = true
	}
}

// cacheIsBehind is also true for what the round itself has just deleted.
func (p *propeller) cacheIsBehind() bool {
	return len(p.informer.pending) > 0 || slices.ContainsFunc(p.world.api.pods, func(live *pod) bool {
		sent := p.informer.sent[live]
		return sent != nil && (live.removed || sent != live.Pod.Pod)
	})
}

// tellsOfLoss accepts a line without the name, which is for a pod that went unseen or with many others.
func tellsOfLoss(lines []string, lost *pod) bool {
	return slices.ContainsFunc(lines, func(line string) bool {
		return strings.HasPrefix(line, "Pod "+lost.Name+" ") || line == "A pod of the job was deleted" || strings.HasSuffix(line, "pods were lost in all")
	})
}
