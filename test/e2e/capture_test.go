//go:build e2e

package e2e

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"flag"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flytestdlib/storage"
	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-elastic/flyte-elastic/test/captured"
	"github.com/flyte-elastic/flyte-elastic/test/internal/cluster"
)

var capturing = flag.Bool("capture", false, "rewrite testdata/captured with what the operator and the kubelet produce")

// change is a watch event, with the time it was seen.
type change struct {
	watch.Event
	at time.Time
}

// record watches the run's namespace. The function that it returns gives the changes so far.
func (s *scenario) record(lists ...client.ObjectList) func() []change {
	var (
		mutex   sync.Mutex
		changes []change
	)
	for _, list := range lists {
		// Without a version, the watch needs progress notifications that this etcd does not send.
		watcher, err := local.Client.Watch(context.Background(), list, &client.ListOptions{Namespace: s.Name, Raw: &metav1.ListOptions{ResourceVersion: "0"}})
		require.NoError(s.t, err)
		s.t.Cleanup(watcher.Stop)
		go func() {
			for event := range watcher.ResultChan() {
				mutex.Lock()
				changes = append(changes, change{event, time.Now()})
				mutex.Unlock()
			}
		}()
	}
	return func() []change {
		mutex.Lock()
		defer mutex.Unlock()
		return slices.Clone(changes)
	}
}

// capture saves, when the test ends, what the plugin had before it as it judged the first attempt.
func (s *scenario) capture(name string) {
	if !*capturing {
		return
	}
	history := s.record(&corev1.PodList{}, &kubeflowv1.PyTorchJobList{}, &kubeflowv1.MPIJobList{})
	// The files are read while propeller waits for its last event's answer, before it stops the other pods.
	var (
		files   captured.Moment
		readErr error
	)
	read := sync.OnceFunc(func() { readErr = s.results(&files) })
	local.Admin.OnEvent(s.Name, func(event cluster.Event) {
		if event.GetError() != nil || event.GetPhase() == core.TaskExecution_SUCCEEDED {
			read()
		}
	})
	s.t.Cleanup(func() {
		if s.t.Failed() {
			return
		}
		moment := s.replay(history())
		require.NotNil(s.t, moment.Job(), "the watch saw no object")
		require.NoError(s.t, readErr)
		moment.Outputs, moment.Errors = files.Outputs, files.Errors
		s.addLogsAndEvents(moment)
		text, err := moment.Marshal()
		require.NoError(s.t, err)
		text = bytes.ReplaceAll(text, []byte(local.Env("")), []byte("/opt/envs"))
		file := strings.NewReplacer(" ", "-", ":", "-to-").Replace(name) + ".json"
		require.NoError(s.t, os.WriteFile(local.Checkout("testdata", "captured", file), text, 0o644))
	})
}

// replay follows the first attempt's objects until the verdict is recorded on one, or its event is sent.
func (s *scenario) replay(changes []change) *captured.Moment {
	moment, pods := &captured.Moment{}, map[types.UID]*corev1.Pod{}
	for _, event := range s.Events() {
		if ended := event.GetError() != nil || event.GetPhase() == core.TaskExecution_SUCCEEDED; ended && moment.Now.IsZero() {
			moment.Now = event.Received
		}
	}
	for _, change := range changes {
		object, ok := change.Object.(client.Object)
		if !ok || !strings.HasPrefix(object.GetName(), s.Job(0)) {
			continue
		}
		if change.at.After(moment.Now) || captured.HasVerdict(object) {
			break
		}
		if object.GetName() == s.Job(0) {
			moment.SetJob(object)
		}
		if pod, isPod := object.(*corev1.Pod); isPod {
			if before := pods[pod.UID]; before != nil && before.DeletionTimestamp == nil && (pod.DeletionTimestamp != nil || change.Type == watch.Deleted) {
				moment.Departures = append(moment.Departures, captured.Departure{Pod: before, At: change.at})
			}
			if pods[pod.UID] = pod; change.Type == watch.Deleted {
				delete(pods, pod.UID)
			}
		}
	}
	moment.Pods = slices.SortedFunc(maps.Values(pods), func(a, b *corev1.Pod) int { return strings.Compare(a.Name, b.Name) })
	return moment
}

// results reads the first attempt's result files into the moment.
func (s *scenario) results(moment *captured.Moment) error {
	ctx, folder := context.Background(), storage.DataReference(cluster.MetadataBucket+"/metadata/propeller/p-d-"+s.Name+"/n0/data/0/")
	files, _, err := local.Blobs.List(ctx, folder, 100, storage.NewCursorAtStart())
	for _, file := range files {
		var document core.ErrorDocument
		name := path.Base(file.String())
		moment.Outputs = moment.Outputs || name == "outputs.pb"
		if strings.HasPrefix(name, "error") {
			err = errors.Join(err, local.Blobs.ReadProtobuf(ctx, folder+storage.DataReference(name), &document))
			moment.Errors = append(moment.Errors, document.GetError())
		}
	}
	return err
}

func (s *scenario) addLogsAndEvents(moment *captured.Moment) {
	moment.Logs = map[string]string{}
	for _, pod := range moment.Pods {
		for _, status := range pod.Status.ContainerStatuses {
			if exit := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated); exit == nil || exit.ExitCode == 0 {
				continue
			}
			for _, previous := range []bool{true, false} { // it may have been restarted since
				options := &corev1.PodLogOptions{Container: status.Name, Previous: previous, TailLines: new(int64(400))}
				if log, err := local.Clientset.CoreV1().Pods(s.Name).GetLogs(pod.Name, options).DoRaw(context.Background()); err == nil {
					moment.Logs[pod.Name] += string(log)
				}
			}
		}
	}
	var events corev1.EventList
	require.NoError(s.t, local.Client.List(context.Background(), &events, client.InNamespace(s.Name), client.MatchingFields{"reason": "FailedCreatePod"}))
	moment.Events = events.Items
}
