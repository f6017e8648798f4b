package plugin

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/logs"
	pluginscore "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/tasklog"
	corev1 "k8s.io/api/core/v1"

	"github.com/flyte-elastic/flyte-elastic/go/internal/assess"
)

// linkBudget, in bytes, keeps an event well under gRPC's limit of 4 MB. The last pods of a huge job get no link.
const linkBudget = 2 << 20

// linksDigest changes when a pod or a container does, and so a link may have.
func linksDigest(o *assess.Observation) uint64 {
	var digest uint64
	for _, pod := range o.Pods {
		if o.Job.Owns(pod) {
			digest += xxhash.Sum64String(cmp.Or(containerID(pod, o.Job.Terms.Container), string(pod.UID)))
		}
	}
	return digest
}

func containerID(pod *corev1.Pod, container string) string {
	for i := range pod.Status.ContainerStatuses {
		if status := &pod.Status.ContainerStatuses[i]; status.Name == container {
			return status.ContainerID
		}
	}
	return ""
}

// logLinks returns each pod's links, named after the pod.
func logLinks(ctx context.Context, task pluginscore.TaskExecutionContext, o *assess.Observation) ([]*core.TaskLog, error) {
	linker, err := logs.InitializeLogPlugins(logs.GetLogConfig())
	if err != nil {
		return nil, err
	}
	template, err := task.TaskReader().Read(ctx)
	if err != nil {
		return nil, err
	}
	var (
		links []*core.TaskLog
		size  int
	)
	for _, pod := range o.Pods {
		if !o.Job.Owns(pod) || size > linkBudget {
			continue
		}
		input := linkInput(o, pod)
		input.TaskExecutionID, input.TaskTemplate = task.TaskExecutionMetadata().GetTaskExecutionID(), template
		output, err := linker.GetTaskLogs(input)
		if err != nil {
			return nil, err
		}
		for _, link := range output.TaskLogs {
			links, size = append(links, link), size+len(link.GetUri())+len(link.GetName())
		}
	}
	return links, nil
}

func linkInput(o *assess.Observation, pod *corev1.Pod) tasklog.Input {
	name, partOfJob := strings.CutPrefix(pod.Name, o.Job.GetName()+"-")
	if !partOfJob {
		name = "User" // as for a plain task
	} else if name == "master-0" && o.Job.Terms.Store {
		name = "rendezvous store"
	}
	return tasklog.Input{
		LogName: " (" + name + ")",
		PodName: pod.Name, PodUID: string(pod.UID), Namespace: pod.Namespace, HostName: pod.Spec.Hostname, NodeName: pod.Spec.NodeName,
		ContainerName: o.Job.Terms.Container, ContainerID: containerID(pod, o.Job.Terms.Container),
		PodUnixStartTime: pod.CreationTimestamp.Unix(), PodRFC3339StartTime: pod.CreationTimestamp.Format(time.RFC3339),
		PodUnixFinishTime: o.Now.Unix(), PodRFC3339FinishTime: o.Now.Format(time.RFC3339),
	}
}
