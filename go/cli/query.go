package cli

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/ownpods"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/terms"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
)

// executionLabel is where propeller names the execution on all that it creates.
const executionLabel = "execution-id"

// jobStore is a cluster or a dump. Neither has a job's result files, or the plugin's memory.
type jobStore interface {
	// find returns an error where a name matches nothing.
	find(context.Context, query) (selection, error)
	podsOf(context.Context, *attempt.Job) ([]*corev1.Pod, error)
	// gather adds the logs and the refusal that a verdict asks for, as far as they can be had.
	gather(context.Context, *attempt.Job, *attempt.Evidence, attempt.Needs) error
	now() time.Time
	notes() []string
}

// query is what explain was asked about.
type query struct {
	// name is a job, as NAME or KIND/NAME, or an execution. Without it, the query is for every job.
	name string
	// namespace is empty for all of them.
	namespace string
}

// view is the form of an answer.
type view int

const (
	jobView view = iota
	executionView
	listView
)

// selection is the jobs that a query means.
type selection struct {
	view view
	jobs []metav1.Object
}

func (q query) jobName() string { return path.Base(q.name) }

// choose prefers a job to an execution with the same name.
func (q query) choose(jobs []metav1.Object) selection {
	jobs = matching(jobs, func(job metav1.Object) bool { return q.namespace == "" || job.GetNamespace() == q.namespace })
	slices.SortStableFunc(jobs, byNamespaceAndAge)
	if q.name == "" {
		return selection{listView, jobs}
	}
	if named := matching(jobs, func(job metav1.Object) bool { return job.GetName() == q.jobName() }); len(named) > 0 {
		return selection{jobView, named}
	}
	return selection{executionView, matching(jobs, func(job metav1.Object) bool { return job.GetLabels()[executionLabel] == q.name })}
}

func matching(jobs []metav1.Object, wanted func(metav1.Object) bool) []metav1.Object {
	return slices.DeleteFunc(slices.Clone(jobs), func(job metav1.Object) bool { return !wanted(job) })
}

func byNamespaceAndAge(a, b metav1.Object) int {
	return cmp.Or(
		strings.Compare(a.GetNamespace(), b.GetNamespace()),
		a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time),
		strings.Compare(a.GetName(), b.GetName()),
	)
}

// namespaces lists those that the jobs are in.
func (s selection) namespaces() (namespaces []string) {
	for _, job := range s.jobs {
		namespaces = append(namespaces, job.GetNamespace())
	}
	return slices.Compact(namespaces)
}

// isJob is for an object of a kind that a job may have.
func isJob(object metav1.Object) bool {
	switch object := object.(type) {
	case *corev1.Pod:
		return isSingleNodeJob(object)
	case *corev1.PodTemplate:
		return ownpods.Is(object)
	default:
		return true
	}
}

// isSingleNodeJob tells a Pod that the plugin launched from an operator's pods and from other tasks.
func isSingleNodeJob(pod *corev1.Pod) bool {
	_, launchedByPlugin := pod.Annotations[terms.Annotation]
	return launchedByPlugin
}
