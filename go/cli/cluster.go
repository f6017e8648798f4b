package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	kubeflow "github.com/kubeflow/training-operator/pkg/client/clientset/versioned/typed/kubeflow.org/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/pager"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/ownpods"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/inspect"
)

// A list makes a request for each job, which the client's default of 5 a second would hold up.
const (
	requestsPerSecond = 50
	requestBurst      = 300
)

// clusterStore reads a live cluster. It passes over a kind that is not installed, or that the user may not read.
type clusterStore struct {
	core     kubernetes.Interface
	kubeflow kubeflow.KubeflowV1Interface
	warn     func(string)
}

func newClusterStore(kubectl *genericclioptions.ConfigFlags, warn func(string)) (*clusterStore, error) {
	config, err := kubectl.ToRESTConfig()
	if err != nil {
		return nil, err
	}
	if config.Host == clientcmd.ClusterDefaults.Server && !namesServer(kubectl, config.Host) {
		return nil, errors.New("no kubeconfig selects a cluster; set KUBECONFIG, --kubeconfig or --context, or read a dump with -f")
	}
	config.QPS, config.Burst = requestsPerSecond, requestBurst
	c := &clusterStore{warn: warn}
	if c.core, err = kubernetes.NewForConfig(config); err != nil {
		return nil, err
	}
	c.kubeflow, err = kubeflow.NewForConfig(config)
	return c, err
}

// namesServer tells an address that the user chose from the one on which client-go falls back.
func namesServer(kubectl *genericclioptions.ConfigFlags, server string) bool {
	kubeconfig, _ := kubectl.ToRawKubeConfigLoader().RawConfig() // one that cannot be read names nothing
	for _, cluster := range kubeconfig.Clusters {
		if cluster.Server == server {
			return true
		}
	}
	return *kubectl.APIServer == server
}

func (*clusterStore) now() time.Time { return time.Now() }

func (*clusterStore) notes() []string { return nil }

func (c *clusterStore) podsOf(ctx context.Context, job *attempt.Job) ([]*corev1.Pod, error) {
	return inspect.Pods(ctx, c.core, job)
}

func (c *clusterStore) gather(ctx context.Context, job *attempt.Job, evidence *attempt.Evidence, needs attempt.Needs) error {
	return inspect.Gather(ctx, c.core, job, evidence, needs)
}

func (c *clusterStore) find(ctx context.Context, q query) (selection, error) {
	if q.name == "" {
		jobs, err := c.list(ctx, q.namespace)
		return q.choose(jobs), err
	}
	named, getErr := c.named(ctx, q)
	if getErr != nil && !apierrors.IsForbidden(getErr) {
		return selection{}, getErr
	}
	if len(named) > 0 {
		return q.choose(named), nil
	}
	jobs, listErr := c.ofExecution(ctx, q)
	if len(jobs) == 0 {
		return selection{}, cmp.Or(getErr, listErr, errNotInCluster(q))
	}
	return q.choose(jobs), nil
}

func errNotInCluster(q query) error {
	if q.namespace == metav1.NamespaceAll {
		return fmt.Errorf("no namespace has a job of an execution named %s; to name one job, use -n instead of -A", q.name)
	}
	return fmt.Errorf("namespace %s has no PyTorchJob, MPIJob, PodTemplate or Pod named %s, and no job of an execution with that name; "+
		"-A without a name lists the jobs of all namespaces", q.namespace, q.jobName())
}

// named returns the job with the query's name, if there is one. Kubernetes finds a name only within a namespace.
func (c *clusterStore) named(ctx context.Context, q query) (_ []metav1.Object, denied error) {
	if q.namespace == metav1.NamespaceAll {
		return nil, nil
	}
	name, options := q.jobName(), metav1.GetOptions{}
	for _, get := range []func() (metav1.Object, error){
		func() (metav1.Object, error) { return c.kubeflow.PyTorchJobs(q.namespace).Get(ctx, name, options) },
		func() (metav1.Object, error) { return c.kubeflow.MPIJobs(q.namespace).Get(ctx, name, options) },
		func() (metav1.Object, error) { return c.core.CoreV1().Pods(q.namespace).Get(ctx, name, options) },
		func() (metav1.Object, error) {
			return c.core.CoreV1().PodTemplates(q.namespace).Get(ctx, name, options)
		},
	} {
		switch object, err := get(); {
		case err == nil:
			return []metav1.Object{object}, checkWholeJob(object)
		case apierrors.IsForbidden(err):
			denied = cmp.Or(denied, err)
		case !apierrors.IsNotFound(err):
			return nil, err
		}
	}
	return nil, denied
}

func checkWholeJob(object metav1.Object) error {
	if owner := metav1.GetControllerOf(object); owner != nil && (strings.HasPrefix(owner.APIVersion, "kubeflow.org/") || owner.Kind == ownpods.Kind) {
		return fmt.Errorf("%s is one pod of %s %s; name that instead", object.GetName(), owner.Kind, owner.Name)
	}
	return nil
}

func (c *clusterStore) ofExecution(ctx context.Context, q query) ([]metav1.Object, error) {
	if canBeLabel := len(validation.IsValidLabelValue(q.name)) == 0; !canBeLabel {
		return nil, nil
	}
	return c.list(ctx, q.namespace, executionLabel+"="+q.name)
}

// list returns the jobs that meet the label selectors. A denied kind is a warning, unless no job is found.
func (c *clusterStore) list(ctx context.Context, namespace string, selectors ...string) (jobs []metav1.Object, _ error) {
	var denied []error
	for _, list := range []func() ([]metav1.Object, error){
		func() ([]metav1.Object, error) {
			return listJobs(ctx, c.kubeflow.PyTorchJobs(namespace).List, selectors)
		},
		func() ([]metav1.Object, error) { return listJobs(ctx, c.kubeflow.MPIJobs(namespace).List, selectors) },
		func() ([]metav1.Object, error) {
			return listJobs(ctx, c.core.CoreV1().PodTemplates(namespace).List, selectors)
		},
		func() ([]metav1.Object, error) {
			return listJobs(ctx, c.core.CoreV1().Pods(namespace).List, append([]string{"!" + kubeflowv1.JobNameLabel}, selectors...))
		},
	} {
		switch found, err := list(); {
		case err == nil:
			jobs = append(jobs, found...)
		case apierrors.IsForbidden(err):
			denied = append(denied, err)
		case !apierrors.IsNotFound(err):
			return nil, err
		}
	}
	if len(jobs) == 0 {
		return nil, cmp.Or(denied...)
	}
	for _, err := range denied {
		c.warn("some jobs may be missing: " + err.Error())
	}
	return jobs, nil
}

// listJobs reads page by page, and keeps only jobs: a cluster's other pods may be many.
func listJobs[List runtime.Object](
	ctx context.Context, list func(context.Context, metav1.ListOptions) (List, error), selectors []string,
) (jobs []metav1.Object, err error) {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return list(ctx, options)
	})
	err = pages.EachListItemWithAlloc(ctx, metav1.ListOptions{LabelSelector: strings.Join(selectors, ",")}, func(item runtime.Object) error {
		if object := item.(metav1.Object); isJob(object) {
			jobs = append(jobs, object)
		}
		return nil
	})
	return jobs, err
}
