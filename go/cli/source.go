package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	kubeflow "github.com/kubeflow/training-operator/pkg/client/clientset/versioned/typed/kubeflow.org/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/kubernetes"

	"github.com/flyte-elastic/flyte-elastic/go/internal/assess"
	"github.com/flyte-elastic/flyte-elastic/go/internal/input"
	"github.com/flyte-elastic/flyte-elastic/go/internal/inspect"
	"github.com/flyte-elastic/flyte-elastic/go/internal/terms"
)

// source is a job as explain can see it, which is without its result files and without the plugin's memory.
type source struct {
	observation assess.Observation
	// gather adds the logs and the refusal that a verdict asks for, as far as they can be had.
	gather func(context.Context, *assess.Observation, assess.Needs) error
	notes  []string
}

func fromCluster(ctx context.Context, kubectl *genericclioptions.ConfigFlags, name string) (*source, error) {
	namespace, _, err := kubectl.ToRawKubeConfigLoader().Namespace()
	if err != nil {
		return nil, err
	}
	config, err := kubectl.ToRESTConfig()
	if err != nil {
		return nil, err
	}
	clientset, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	jobs, err := kubeflow.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	job, err := findJob(ctx, clientset, jobs, namespace, path.Base(name))
	if err != nil {
		return nil, err
	}
	pods, err := inspect.Pods(ctx, clientset, job)
	return &source{
		observation: assess.Observation{Job: job, Pods: pods, Now: time.Now()},
		gather: func(ctx context.Context, o *assess.Observation, needs assess.Needs) error {
			return inspect.Gather(ctx, clientset, o, needs)
		},
	}, err
}

func findJob(ctx context.Context, clientset kubernetes.Interface, jobs kubeflow.KubeflowV1Interface, namespace, name string) (*assess.Job, error) {
	var denied error
	for _, get := range []func() (metav1.Object, error){
		func() (metav1.Object, error) { return jobs.PyTorchJobs(namespace).Get(ctx, name, metav1.GetOptions{}) },
		func() (metav1.Object, error) { return jobs.MPIJobs(namespace).Get(ctx, name, metav1.GetOptions{}) },
		func() (metav1.Object, error) {
			return clientset.CoreV1().Pods(namespace).Get(ctx, name, metav1.GetOptions{})
		},
	} {
		switch object, err := get(); {
		case err == nil:
			if owner := metav1.GetControllerOf(object); owner != nil && strings.HasPrefix(owner.APIVersion, "kubeflow.org/") {
				return nil, fmt.Errorf("%s is one pod of %s %s; name that instead", name, owner.Kind, owner.Name)
			}
			return assess.NewJob(object)
		case apierrors.IsForbidden(err):
			denied = cmp.Or(denied, err)
		case !apierrors.IsNotFound(err):
			return nil, err
		}
	}
	return nil, cmp.Or(denied, fmt.Errorf("namespace %s has no PyTorchJob, MPIJob or Pod named %s", namespace, name))
}

func fromDump(reader io.Reader, namespace, name string) (*source, error) {
	dump, err := input.ReadDump(reader)
	if err != nil {
		return nil, err
	}
	object, err := pickJob(dump, namespace, name)
	if err != nil {
		return nil, err
	}
	job, err := assess.NewJob(object)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(dump.Pods, assess.ComparePods)
	return &source{
		observation: assess.Observation{Job: job, Pods: dump.Pods, Now: dump.Latest},
		gather: func(_ context.Context, o *assess.Observation, _ assess.Needs) error {
			o.Evidence.Logs, o.Evidence.Refusal = map[string]string{}, new(inspect.LatestRefusal(job, dump.Events))
			return nil
		},
		notes: []string{"Judged as of " + dump.Latest.UTC().Format(time.RFC3339) + ", the latest time in the dump."},
	}, nil
}

func pickJob(dump *input.Dump, namespace, name string) (metav1.Object, error) {
	candidates := dump.Jobs
	for _, pod := range dump.Pods {
		if _, single := pod.Annotations[terms.Annotation]; single {
			candidates = append(candidates, pod)
		}
	}
	candidates = slices.DeleteFunc(candidates, func(job metav1.Object) bool {
		return name != "" && job.GetName() != path.Base(name) || namespace != "" && job.GetNamespace() != namespace
	})
	var names []string
	for _, job := range candidates {
		names = append(names, job.GetName())
	}
	switch len(candidates) {
	case 0:
		return nil, fmt.Errorf("it has no %s; a dump must hold the job as well as its pods", strings.TrimSpace("job "+name))
	case 1:
		return candidates[0], nil
	default:
		return nil, fmt.Errorf("it has %d jobs; name one of %s", len(names), assess.Reason(strings.Join(names, ", ")))
	}
}
