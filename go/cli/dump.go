package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/input"
	"github.com/flyte-elastic/flyte-elastic/go/internal/plaintext"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/inspect"
)

// dumpStore has a dump's pods and events by their job, so that a list of jobs takes linear time.
type dumpStore struct {
	jobs   []metav1.Object
	pods   map[jobID][]*corev1.Pod
	events map[types.UID][]corev1.Event
	latest time.Time
}

type jobID struct {
	name string
	uid  types.UID
}

func newDumpStore(dump *input.Dump) *dumpStore {
	d := &dumpStore{jobs: matching(dump.Jobs, isJob), pods: map[jobID][]*corev1.Pod{}, events: map[types.UID][]corev1.Event{}, latest: dump.Latest}
	for _, pod := range dump.Pods {
		if isSingleNodeJob(pod) {
			d.jobs = append(d.jobs, pod)
		}
		if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
			job := jobID{owner.Name, owner.UID}
			d.pods[job] = append(d.pods[job], pod)
		}
	}
	for _, event := range dump.Events {
		d.events[event.InvolvedObject.UID] = append(d.events[event.InvolvedObject.UID], event)
	}
	return d
}

func (d *dumpStore) now() time.Time { return d.latest }

func (d *dumpStore) notes() []string {
	return []string{"Judged as of " + d.latest.UTC().Format(time.RFC3339) + ", the latest time in the dump."}
}

const whatToDump = "a dump must hold the PyTorchJob, MPIJob or PodTemplate as well as its pods"

// find needs no name to explain a dump's only job.
func (d *dumpStore) find(_ context.Context, q query) (selection, error) {
	found := q.choose(d.jobs)
	anywhere := query{name: q.name}.choose(d.jobs)
	switch {
	case len(found.jobs) == 0 && len(anywhere.jobs) > 0:
		return found, fmt.Errorf("nothing matches in namespace %s; without -n there are matches in: %s",
			q.namespace, plaintext.Line(strings.Join(anywhere.namespaces(), ", ")))
	case len(found.jobs) == 0 && q.name == "":
		return found, errors.New("it has no job; " + whatToDump)
	case len(found.jobs) == 0:
		return found, fmt.Errorf("it has no job %s, and no job of an execution with that name; %s", q.name, whatToDump)
	case len(found.jobs) == 1 && q.name == "":
		found.view = jobView
	}
	return found, nil
}

func (d *dumpStore) gather(_ context.Context, job *attempt.Job, evidence *attempt.Evidence, _ attempt.Needs) error {
	evidence.Report, evidence.Logs, evidence.Refusal = &report.Report{}, map[attempt.ID]string{}, inspect.LatestRefusal(job, d.events[job.GetUID()])
	return nil
}

func (d *dumpStore) podsOf(_ context.Context, job *attempt.Job) ([]*corev1.Pod, error) {
	if pod, single := job.Object.(*corev1.Pod); single {
		return []*corev1.Pod{pod}, nil
	}
	return slices.SortedFunc(slices.Values(d.pods[jobID{job.GetName(), job.GetUID()}]), attempt.ComparePods), nil
}
