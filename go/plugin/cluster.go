package plugin

import (
	"context"
	"errors"
	"fmt"
	"strings"

	pluginscore "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	propellerconfig "github.com/flyteorg/flyte/flytepropeller/pkg/controller/config"
	"github.com/flyteorg/flyte/flytepropeller/pkg/utils"
	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/plan"
	"github.com/flyte-elastic/flyte-elastic/go/internal/timing"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/inspect"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/rules"
)

// cluster is the plugin's ways into Kubernetes.
type cluster struct {
	cache client.Reader
	// live goes straight to the API server. Propeller's own client may answer from its cache, and silently skips
	// the second deletion of a name, which a replaced worker needs.
	live      client.Client
	clientset kubernetes.Interface
	events    record.EventRecorder
}

type connector func(context.Context, pluginscore.KubeClient) (*cluster, error)

func connect(ctx context.Context, kube pluginscore.KubeClient) (*cluster, error) {
	clientset, restConfig, err := utils.GetKubeConfig(ctx, propellerconfig.GetConfig())
	if err != nil {
		return nil, err
	}
	live, err := client.New(restConfig, client.Options{Scheme: kube.GetClient().Scheme(), Mapper: kube.GetClient().RESTMapper()})
	if err != nil {
		return nil, fmt.Errorf("connecting to Kubernetes: %w", err)
	}
	events := record.NewBroadcaster(record.WithContext(ctx))
	events.StartRecordingToSink(&corev1client.EventSinkImpl{Interface: clientset.CoreV1().Events("")})
	recorder := events.NewRecorder(live.Scheme(), corev1.EventSource{Component: "flyte-elastic"})
	return &cluster{cache: kube.GetCache(), live: live, clientset: clientset, events: recorder}, nil
}

// identity returns an empty object of the shape's kind. It has no TypeMeta, after which a manager would name its
// queue's metrics, and so panic beside another plugin that did the same.
func identity(shape plan.Shape) client.Object {
	switch shape {
	case plan.ShapePyTorchJob:
		return &kubeflowv1.PyTorchJob{}
	case plan.ShapeMPIJob:
		return &kubeflowv1.MPIJob{}
	case plan.ShapeOwnPods:
		return &corev1.PodTemplate{}
	default:
		return &corev1.Pod{}
	}
}

func operatorsKind(shape plan.Shape, version string) schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: kubeflowv1.SchemeGroupVersion.Group, Version: version, Kind: string(shape)}
}

// serves reports whether the cluster has a CRD. A "no" is asked afresh each time.
func (c *cluster) serves(kind schema.GroupVersionKind) (bool, error) {
	_, err := c.live.RESTMapper().RESTMapping(kind.GroupKind(), kind.Version)
	if meta.IsNoMatchError(err) {
		return false, nil
	}
	return err == nil, unavailable(apiServer, err)
}

// cached returns the object from the informer cache, or nil. The result is shared, and must not be modified.
func (c *cluster) cached(ctx context.Context, shape plan.Shape, key types.NamespacedName) client.Object {
	ctx, cancel := context.WithTimeout(ctx, timing.CacheRead)
	defer cancel()
	object := identity(shape)
	if c.cache.Get(ctx, key, object, client.UnsafeDisableDeepCopy) != nil {
		return nil
	}
	return object
}

// get returns the object from the API server, or nil if there is none.
func (c *cluster) get(ctx context.Context, shape plan.Shape, key types.NamespacedName) (client.Object, error) {
	object := identity(shape)
	switch err := c.live.Get(ctx, key, object); {
	case apierrors.IsNotFound(err) || meta.IsNoMatchError(err):
		return nil, nil
	case err != nil:
		return nil, unavailable(apiServer, err)
	default:
		return object, nil
	}
}

func (c *cluster) pods(ctx context.Context, job *attempt.Job) ([]*corev1.Pod, error) {
	pods, err := inspect.Pods(ctx, c.clientset, job)
	return pods, unavailable(apiServer, err)
}

// deletePod deletes that very pod, and never a successor with its name.
func (c *cluster) deletePod(ctx context.Context, removal rules.Removal) error {
	options := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &removal.Pod.UID}}
	if removal.Force {
		options.GracePeriodSeconds = new(int64(0))
	} else if usual := int64(corev1.DefaultTerminationGracePeriodSeconds); removal.Frozen {
		options.GracePeriodSeconds = new(min(usual, ptr.Deref(removal.Pod.Spec.TerminationGracePeriodSeconds, usual)))
	}
	err := c.clientset.CoreV1().Pods(removal.Pod.Namespace).Delete(ctx, removal.Pod.Name, options)
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
		return fmt.Errorf("deleting pod %s: %w", removal.Pod.Name, err)
	}
	return nil
}

// unlessGone says what failed, and returns nil for an object that no longer exists.
func unlessGone(doing string, object client.Object, err error) error {
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("%s %s: %w", doing, object.GetName(), err)
	}
	return nil
}

// The services that a verdict can be waiting for.
const (
	apiServer = "the Kubernetes API server"
	blobStore = "the blob store"
)

// outage is an error from a service, which is expected to pass.
type outage struct {
	service string
	err     error
}

func (o *outage) Error() string { return o.service + ": " + o.err.Error() }
func (o *outage) Unwrap() error { return o.err }

func unavailable(service string, err error) error {
	if err == nil {
		return nil
	}
	return &outage{service: service, err: err}
}

// delayReason leaves out the error's own text, which may differ each time and would make an event of every round.
func delayReason(err error) string {
	var down *outage
	switch {
	case errors.As(err, &down) && apierrors.IsForbidden(err):
		return "Waiting for a permission: " + strings.TrimSpace(down.err.Error())
	case errors.As(err, &down):
		return "Waiting for " + down.service + ", which is failing; propeller's log has the error"
	default:
		return "Waiting: " + err.Error()
	}
}

// inParallel makes a request for each item, a few at a time, and returns the first error.
func inParallel[T any](ctx context.Context, items []T, request func(context.Context, T) error) error {
	var group errgroup.Group
	group.SetLimit(8)
	for _, item := range items {
		group.Go(func() error { return request(ctx, item) })
	}
	return group.Wait()
}
