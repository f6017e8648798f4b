// Package inspect reads what a verdict needs from Kubernetes and from Flyte's configuration, for the plugin and the
// explain command alike. It changes nothing.
package inspect

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	k8sconfig "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/flytek8s/config"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/plugins/k8s/kfoperators/common"
	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/flyte-elastic/flyte-elastic/go/internal/assess"
)

const (
	logLines   = 400
	logBytes   = 1 << 20
	logTimeout = 5 * time.Second
)

// Limits returns the waits that Flyte's configuration sets.
func Limits() assess.Limits {
	pods := k8sconfig.GetK8sPluginConfig()
	return assess.Limits{
		Operator:        common.GetConfig().Timeout.Duration,
		ImagePull:       pods.ImagePullBackoffGracePeriod.Duration,
		CreateContainer: pods.CreateContainerErrorGracePeriod.Duration,
		ContainerConfig: pods.CreateContainerConfigErrorGracePeriod.Duration,
		Pending:         pods.PodPendingTimeout.Duration,
	}
}

// Pods lists a job's pods, in order.
func Pods(ctx context.Context, clientset kubernetes.Interface, job *assess.Job) ([]*corev1.Pod, error) {
	if pod, single := job.Object.(*corev1.Pod); single {
		if job.Gone {
			return nil, nil
		}
		return []*corev1.Pod{pod}, nil
	}
	list, err := clientset.CoreV1().Pods(job.GetNamespace()).List(ctx, metav1.ListOptions{LabelSelector: kubeflowv1.JobNameLabel + "=" + job.GetName()})
	if err != nil {
		return nil, fmt.Errorf("listing the pods of %s: %w", job.GetName(), err)
	}
	pods := make([]*corev1.Pod, len(list.Items))
	for i := range list.Items {
		pods[i] = &list.Items[i]
	}
	slices.SortFunc(pods, assess.ComparePods)
	return pods, nil
}

// Gather adds to the observation those of the needs that Kubernetes can meet. Logs and events only add detail, so
// it does without those that it may not read.
func Gather(ctx context.Context, clientset kubernetes.Interface, o *assess.Observation, needs assess.Needs) error {
	if len(needs.Logs) > 0 {
		o.Evidence.Logs = readLogs(ctx, clientset, o.Job.GetNamespace(), needs.Logs)
	}
	if !needs.Refusal {
		return nil
	}
	events, err := clientset.CoreV1().Events(o.Job.GetNamespace()).List(ctx, metav1.ListOptions{FieldSelector: "involvedObject.uid=" + string(o.Job.GetUID())})
	if apierrors.IsForbidden(err) {
		o.Evidence.Refusal = new("")
		return nil
	}
	if err != nil {
		return fmt.Errorf("listing the events of %s: %w", o.Job.GetName(), err)
	}
	o.Evidence.Refusal = new(LatestRefusal(o.Job, events.Items))
	return nil
}

// LatestRefusal returns why the operator last failed to create one of the job's pods, or "".
func LatestRefusal(job *assess.Job, events []corev1.Event) string {
	var (
		refusal string
		latest  time.Time
	)
	for _, event := range events {
		_, words, failed := strings.Cut(event.Message, "Error creating: ")
		if !failed {
			_, words, failed = strings.Cut(event.Message, "pod created failed: ") // the MPI controller's wording
		}
		if failed && event.InvolvedObject.UID == job.GetUID() && !strings.Contains(words, "already exists") && !event.LastTimestamp.Time.Before(latest) {
			refusal, latest = words, event.LastTimestamp.Time
		}
	}
	return refusal
}

// readLogs leaves out the logs that cannot be had: their node may be gone, and the termination message stands in.
func readLogs(ctx context.Context, clientset kubernetes.Interface, namespace string, requests []assess.LogRequest) map[string]string {
	ctx, cancel := context.WithTimeout(ctx, logTimeout)
	defer cancel()
	texts := make([]string, len(requests))
	var readers sync.WaitGroup
	for i, request := range requests {
		readers.Go(func() { texts[i] = crashLog(ctx, clientset, namespace, request) })
	}
	readers.Wait()
	logs := map[string]string{}
	for i, request := range requests {
		logs[request.Pod] = texts[i]
	}
	return logs
}

// crashLog returns the end of a crashed container's log, or "". The kubelet may restart the container at any moment,
// which makes that log the previous one, so it reads the current one first and then puts the previous one before it.
func crashLog(ctx context.Context, clientset kubernetes.Interface, namespace string, request assess.LogRequest) string {
	read := func(previous bool) string {
		text, err := clientset.CoreV1().Pods(namespace).GetLogs(request.Pod, &corev1.PodLogOptions{
			Container: request.Container, Previous: previous, SinceTime: &metav1.Time{Time: request.Since},
			TailLines: new(int64(logLines)), LimitBytes: new(int64(logBytes)),
		}).DoRaw(ctx)
		if err != nil || strings.HasPrefix(string(text), "unable to retrieve container logs") {
			return ""
		}
		return string(text)
	}
	var current string
	if !request.Previous {
		current = read(false)
	}
	return read(true) + current
}
