// Package inspect reads what a verdict needs from Kubernetes and from Flyte's configuration, for the plugin and the
// explain command alike. It changes nothing.
package inspect

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	k8sconfig "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/flytek8s/config"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/plugins/k8s/kfoperators/common"
	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
	"github.com/flyte-elastic/flyte-elastic/go/internal/timing"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
)

const (
	logLines = 400
	// logBytes has room for them all, since the kubelet's limit cuts off the end. It splits a line, such as a progress bar's, at 16 KiB.
	logBytes  = logLines * 17 << 10
	keptBytes = 1 << 20
)

// Limits returns the waits that Flyte's configuration sets.
func Limits() attempt.Limits {
	pods := k8sconfig.GetK8sPluginConfig()
	return attempt.Limits{
		Operator:        common.GetConfig().Timeout.Duration,
		ImagePull:       pods.ImagePullBackoffGracePeriod.Duration,
		CreateContainer: pods.CreateContainerErrorGracePeriod.Duration,
		ContainerConfig: pods.CreateContainerConfigErrorGracePeriod.Duration,
		Pending:         pods.PodPendingTimeout.Duration,
	}
}

// Pods lists a job's pods, in order.
func Pods(ctx context.Context, clientset kubernetes.Interface, job *attempt.Job) ([]*corev1.Pod, error) {
	if pod, single := job.Object.(*corev1.Pod); single {
		if job.Gone {
			return nil, nil
		}
		return []*corev1.Pod{pod}, nil
	}
	return PodsByJobName(ctx, clientset, job.GetNamespace(), job.GetName())
}

// PodsByJobName also finds those of a job that is gone.
func PodsByJobName(ctx context.Context, clientset kubernetes.Interface, namespace, job string) ([]*corev1.Pod, error) {
	list, err := clientset.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: kubeflowv1.JobNameLabel + "=" + job})
	if err != nil {
		return nil, fmt.Errorf("listing the pods of %s: %w", job, err)
	}
	pods := make([]*corev1.Pod, len(list.Items))
	for i := range list.Items {
		pods[i] = &list.Items[i]
	}
	slices.SortFunc(pods, attempt.ComparePods)
	return pods, nil
}

// Gather meets those of the needs that Kubernetes can. Logs and events only add detail, so it does without those that
// it may not read.
func Gather(ctx context.Context, clientset kubernetes.Interface, job *attempt.Job, evidence *attempt.Evidence, needs attempt.Needs) error {
	if needs.Report != nil {
		evidence.Report = readReport(ctx, clientset.CoreV1().Pods(job.GetNamespace()), *needs.Report)
	}
	if len(needs.Logs) > 0 {
		evidence.Logs = readLogs(ctx, clientset, job.GetNamespace(), needs.Logs)
	}
	if !needs.Refusal {
		return nil
	}
	events, err := clientset.CoreV1().Events(job.GetNamespace()).List(ctx, metav1.ListOptions{FieldSelector: "involvedObject.uid=" + string(job.GetUID())})
	if err != nil && !apierrors.IsForbidden(err) {
		return fmt.Errorf("listing the events of %s: %w", job.GetName(), err)
	}
	evidence.Refusal = LatestRefusal(job, events.Items)
	return nil
}

// LatestRefusal returns why the operator last failed to create one of the job's pods.
func LatestRefusal(job *attempt.Job, events []corev1.Event) *attempt.Refusal {
	latest := &attempt.Refusal{}
	for _, event := range events {
		_, answer, failed := strings.Cut(event.Message, "Error creating: ")
		if !failed {
			_, answer, failed = strings.Cut(event.Message, "pod created failed: ") // the MPI controller's wording
		}
		refused := failed && event.InvolvedObject.UID == job.GetUID() && !strings.Contains(answer, "already exists")
		if refused && !event.LastTimestamp.Time.Before(latest.At) {
			latest = &attempt.Refusal{Answer: answer, At: event.LastTimestamp.Time}
		}
	}
	return latest
}

// readReport returns the zero Report if the coordinator's log cannot be had. The last line may be half written.
func readReport(ctx context.Context, pods corev1client.PodInterface, request attempt.LogRequest) *report.Report {
	ctx, cancel := context.WithTimeout(ctx, timing.LogRead)
	defer cancel()
	log, _ := pods.GetLogs(request.Pod, &corev1.PodLogOptions{Container: request.Container, TailLines: new(int64(3)), LimitBytes: new(int64(logBytes))}).DoRaw(ctx)
	latest, _ := report.Latest(string(log))
	return &latest
}

// readLogs leaves out the logs that cannot be had: their node may be gone, and the termination message stands in.
func readLogs(ctx context.Context, clientset kubernetes.Interface, namespace string, requests []attempt.LogRequest) map[attempt.ID]string {
	ctx, cancel := context.WithTimeout(ctx, timing.LogRead)
	defer cancel()
	var (
		logs    = map[attempt.ID]string{}
		mutex   sync.Mutex
		readers sync.WaitGroup
	)
	for _, request := range requests {
		readers.Go(func() {
			if text, read := readLog(ctx, clientset.CoreV1().Pods(namespace), request); read {
				mutex.Lock()
				defer mutex.Unlock()
				logs[request.Member] = text
			}
		})
	}
	readers.Wait()
	return logs
}

// readLog returns the end of a member's log. The kubelet may restart a container that has crashed at any moment, which
// makes its log the previous one. So it reads the current one first, and then puts the previous one before it.
func readLog(ctx context.Context, pods corev1client.PodInterface, request attempt.LogRequest) (text string, read bool) {
	options := corev1.PodLogOptions{Container: request.Container, TailLines: new(int64(logLines)), LimitBytes: new(int64(logBytes))}
	if !request.Since.IsZero() {
		options.SinceTime = &metav1.Time{Time: request.Since}
	}
	for _, options.Previous = range []bool{false, true} {
		if wanted := options.Previous == request.Previous || options.Previous && request.MayRestart; !wanted {
			continue
		}
		part, err := pods.GetLogs(request.Pod, &options).DoRaw(ctx)
		if err == nil && !strings.HasPrefix(string(part), "unable to retrieve container logs") {
			text, read = string(part[max(0, len(part)-keptBytes):])+text, true
		}
	}
	return text, read
}
