package plugin

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/logs"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/tasklog"
	"github.com/flyteorg/flyte/flytestdlib/logger"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/ownpods"
	"github.com/flyte-elastic/flyte-elastic/go/internal/timing"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
)

// linkBudget, in bytes, keeps an event well under gRPC's limit of 4 MB. The last pods of a huge job get no link.
const linkBudget = 2 << 20

// linksHaveFinishTime reports whether any of Flyte's templates for log links asks for a pod's finish time.
func linksHaveFinishTime() bool {
	return strings.Contains(strings.ToLower(fmt.Sprint(*logs.GetLogConfig())), "finishtime")
}

// finishTime is never before the end of a member's log, since a link stays as it is until the next event.
func (r *round) finishTime(a *attempt.Attempt, m *attempt.Member) time.Time {
	switch {
	case m.Exit != nil && !m.Exit.FinishedAt.IsZero():
		return m.Exit.FinishedAt.Add(timing.LinkMargin)
	case r.state.K8sPluginState.Phase.IsTerminal():
		grace := ptr.Deref(m.Pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
		return a.Now.Add(time.Duration(grace)*time.Second + timing.LinkMargin)
	default:
		return nextRenewal(a).Add(timing.LinkRenewal)
	}
}

// nextRenewal counts from the job's creation, so that not all tasks send their links at once.
func nextRenewal(a *attempt.Attempt) time.Time {
	created := a.Job.GetCreationTimestamp().Time
	return created.Add(a.Since(created).Truncate(timing.LinkRenewal) + timing.LinkRenewal)
}

// linkKey changes when a pod, its container or its finish time does, and so its links may have.
func (r *round) linkKey(a *attempt.Attempt, m *attempt.Member) uint64 {
	run := containerID(m.Pod, a.Job.Terms.Container)
	if r.timedLinks {
		run += fmt.Sprint(m.UID, r.finishTime(a, m).Unix())
	}
	return xxhash.Sum64String(string(m.UID)) ^ xxhash.Sum64String(run)
}

func containerID(pod *corev1.Pod, container string) string {
	for i := range pod.Status.ContainerStatuses {
		if status := &pod.Status.ContainerStatuses[i]; status.Name == container {
			return status.ContainerID
		}
	}
	return ""
}

// linkedPods returns a member for each pod whose log may be of use. Where a node rejects pods, a stream of them comes
// and goes, and only those that have run count.
func linkedPods(a *attempt.Attempt) attempt.Members {
	return a.Members.Where(func(m *attempt.Member) bool {
		mayRun := !m.Gone && a.Memory.Rejection.At == 0
		return !m.Restarted && (m.HasRun() || m.Exit != nil || mayRun)
	})
}

// noteLinks changes the state if any link has changed, so that an event is sent.
func (r *round) noteLinks(a *attempt.Attempt) {
	if a.Memory.Suspended {
		return
	}
	noneReplaced := a.Memory.Losses == 0 && a.Memory.ResumedAt == 0
	r.state.Links = 0
	for _, m := range linkedPods(a) {
		if !m.Gone {
			r.state.Links += r.linkKey(a, m)
		}
		if noneReplaced {
			r.state.FirstPodsUntil = max(r.state.FirstPodsUntil, m.Pod.CreationTimestamp.Unix())
		}
	}
}

// sentLinks holds the link keys behind a value of state.Links. Only the saved state tells which event arrived.
type sentLinks map[uint64]sets.Set[uint64]

func (r *round) links(ctx context.Context, a *attempt.Attempt) []*core.TaskLog {
	links, err := r.newLinks(ctx, a)
	if err != nil {
		logger.Warnf(ctx, "Task %s has no log links: %v", r.key, err)
	}
	return links
}

// newLinks returns the links that FlyteAdmin lacks: it keeps the earlier ones, by name. A new phase gets them all,
// since FlyteAdmin discards those that come while a task is pending.
func (r *round) newLinks(ctx context.Context, a *attempt.Attempt) ([]*core.TaskLog, error) {
	linker, err := logs.InitializeLogPlugins(logs.GetLogConfig())
	if err != nil {
		return nil, err
	}
	template, err := r.task.TaskReader().Read(ctx)
	if err != nil {
		return nil, err
	}
	var (
		links     []*core.TaskLog
		size      int
		sent, all = r.linksSent(), sets.New[uint64]()
	)
	for _, m := range linkedPods(a) {
		if size > linkBudget {
			break
		}
		input := r.linkInput(a, m)
		input.TaskTemplate = template
		output, err := linker.GetTaskLogs(input)
		if err != nil {
			return nil, err
		}
		for _, link := range output.TaskLogs {
			size += len(link.GetUri()) + len(link.GetName())
		}
		key := r.linkKey(a, m)
		if all.Insert(key); !sent.Has(key) {
			links = append(links, output.TaskLogs...)
		}
	}
	r.watch.with(r.key, func(f *jobPods) { f.task.links = sentLinks{r.saved.Links: sent, r.state.Links: all} })
	return links, nil
}

func (r *round) linksSent() (sent sets.Set[uint64]) {
	// An ArrayNode reports a subtask's links as a whole.
	if samePhase := r.state.K8sPluginState.Phase == r.saved.K8sPluginState.Phase; samePhase && !r.stateless() {
		r.watch.with(r.key, func(f *jobPods) { sent = f.task.links[r.saved.Links] })
	}
	return sent
}

var masterLinks = map[attempt.Role]string{attempt.RendezvousStore: "rendezvous store", attempt.Coordinator: "coordinator"}

// linkName tells a replacement from the pod whose place it took.
func (r *round) linkName(m *attempt.Member) string {
	name := cmp.Or(masterLinks[m.Role], m.Slot, "User") // the last is as for a plain task
	created := m.Pod.CreationTimestamp
	cameLater := r.state.FirstPodsUntil != 0 && created.Unix() > r.state.FirstPodsUntil
	if cameLater || ownpods.IDOf(m.Pod).Replacement > 0 {
		name += ", from " + created.UTC().Format("Jan 2 15:04:05 MST")
	}
	return name
}

func (r *round) linkInput(a *attempt.Attempt, m *attempt.Member) tasklog.Input {
	pod, container, finish := m.Pod, a.Job.Terms.Container, r.finishTime(a, m)
	return tasklog.Input{
		LogName: " (" + r.linkName(m) + ")", TaskExecutionID: r.task.TaskExecutionMetadata().GetTaskExecutionID(),
		PodName: pod.Name, PodUID: string(pod.UID), Namespace: pod.Namespace, HostName: pod.Spec.Hostname, NodeName: pod.Spec.NodeName,
		ContainerName: container, ContainerID: containerID(pod, container),
		PodUnixStartTime: pod.CreationTimestamp.Unix(), PodRFC3339StartTime: pod.CreationTimestamp.Format(time.RFC3339),
		PodUnixFinishTime: finish.Unix(), PodRFC3339FinishTime: finish.Format(time.RFC3339),
	}
}
