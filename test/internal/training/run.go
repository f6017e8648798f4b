package training

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/flyteorg/flyte/flytepropeller/pkg/apis/flyteworkflow/v1alpha1"
	"github.com/flyteorg/flyte/flytepropeller/pkg/compiler/transformers/k8s"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-elastic/flyte-elastic/test/internal/cluster"
	"github.com/flyte-elastic/flyte-elastic/test/workflows"
)

// Run is one execution, in a namespace of the same name.
type Run struct {
	Cluster   *cluster.Cluster
	Propeller *cluster.Propeller
	Name      string
}

// NewRun prepares a run's namespace and its folder.
func NewRun(ctx context.Context, propeller *cluster.Propeller, name string, namespaceLabels map[string]string) (*Run, error) {
	c := propeller.Cluster
	r := &Run{Cluster: c, Propeller: propeller, Name: name}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: namespaceLabels}}
	if err := errors.Join(os.MkdirAll(r.File(""), 0o777), c.Client.Create(ctx, namespace)); err != nil {
		return nil, err
	}
	return r, Await(ctx, time.Minute, func() bool {
		return c.Client.Get(ctx, client.ObjectKey{Namespace: name, Name: "default"}, &corev1.ServiceAccount{}) == nil
	})
}

// Await polls until done.
func Await(ctx context.Context, timeout time.Duration, done func() bool) error {
	return wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, timeout, true, func(context.Context) (bool, error) { return done(), nil })
}

// Submit starts the task. The execution gives its inputs and its plugin, if any.
func (r *Run) Submit(ctx context.Context, task Task, execution workflows.Execution) (err error) {
	execution.Namespace, execution.Name = r.Name, cmp.Or(execution.Name, r.Name)
	if execution.Task, err = task.Template(r.Name); err != nil {
		return err
	}
	workflow, err := execution.Workflow()
	if err != nil {
		return err
	}
	workflow.Labels[k8s.ShardKeyLabel] = r.Propeller.Shard
	return r.Cluster.Client.Create(ctx, workflow)
}

// File returns a path in the folder that the run's pods share.
func (r *Run) File(name string) string { return r.Cluster.Data("runs", r.Name, name) }

// Release lets the remaining steps run without pause.
func (r *Run) Release() error { return os.WriteFile(r.File("released"), nil, 0o644) }

// Events returns the task's events so far.
func (r *Run) Events() []cluster.Event { return r.Cluster.Admin.Events(r.Name) }

// Result is how a workflow ended.
type Result struct {
	Ended, Succeeded bool
	// Attempts counts all of them, and SystemFailures those that the platform paid for.
	Attempts, SystemFailures int
	Message                  string
}

// Result returns the workflow's result so far.
func (r *Run) Result(ctx context.Context) Result {
	var workflow v1alpha1.FlyteWorkflow
	if err := r.Cluster.Client.Get(ctx, client.ObjectKey{Namespace: r.Name, Name: r.Name}, &workflow); err != nil {
		return Result{Message: err.Error()}
	}
	result := Result{Ended: workflow.Status.IsTerminated(), Succeeded: workflow.Status.Phase == v1alpha1.WorkflowPhaseSuccess, Message: workflow.Status.Message}
	if failure := workflow.Status.Error; failure != nil {
		result.Message = failure.GetMessage()
	}
	if node := workflow.Status.NodeStatus[workflows.NodeID]; node != nil {
		result.Attempts, result.SystemFailures = int(node.Attempts)+1, int(node.SystemFailures)
	}
	return result
}

// Job returns the name of an attempt's object. Attempts count from 0.
func (r *Run) Job(attempt int) string {
	return fmt.Sprintf("%s-%s-%d", r.Name, workflows.NodeID, attempt)
}

// Pods returns the pods in the run's namespace.
func (r *Run) Pods(ctx context.Context) ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := r.Cluster.Client.List(ctx, &pods, client.InNamespace(r.Name))
	return pods.Items, err
}

// LivePods returns the names of the pods that have not finished.
func (r *Run) LivePods(ctx context.Context) ([]string, error) {
	pods, err := r.Pods(ctx)
	var live []string
	for _, pod := range pods {
		if pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed {
			live = append(live, pod.Name)
		}
	}
	return live, err
}

// Evict evicts a pod, as draining its node would.
func (r *Run) Evict(ctx context.Context, pod string) error {
	return r.Cluster.Clientset.CoreV1().Pods(r.Name).EvictV1(ctx, &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: r.Name, Name: pod}})
}

// ForceDelete removes a pod at once, as the loss of its node would.
func (r *Run) ForceDelete(ctx context.Context, pod string) error {
	return r.Cluster.Clientset.CoreV1().Pods(r.Name).Delete(ctx, pod, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))})
}

// Close aborts the run if need be, and removes its namespace.
func (r *Run) Close(ctx context.Context) error {
	c, inside := r.Cluster.Client, client.InNamespace(r.Name)
	return errors.Join(
		c.DeleteAllOf(ctx, &v1alpha1.FlyteWorkflow{}, inside),
		c.Delete(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: r.Name}}),
		c.DeleteAllOf(ctx, &corev1.Pod{}, inside, client.GracePeriodSeconds(0)),
	)
}
