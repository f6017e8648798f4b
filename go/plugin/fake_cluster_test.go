package plugin

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	pluginscore "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	clientsetfake "k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/kubernetes/scheme"
	clienttesting "k8s.io/client-go/testing"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/plan"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
)

var allShapes = []plan.Shape{plan.ShapePod, plan.ShapePyTorchJob, plan.ShapeMPIJob, plan.ShapeOwnPods}

// fakeCluster is an API server, and an informer cache that sees its changes only on sync.
type fakeCluster struct {
	t        testing.TB
	clock    *clocktesting.FakePassiveClock
	objects  clienttesting.ObjectTracker
	kinds    *meta.DefaultRESTMapper
	cache    *fakeCache
	recorder *record.FakeRecorder
	// requests counts what reached the API server. fail, if set, is its answer.
	requests int
	fail     error
	denied   []string
	// refuse, if set, may answer a creation with an error.
	refuse  func(client.Object) error
	mutex   sync.Mutex
	version int
}

func newFakeCluster(t testing.TB) *fakeCluster {
	c := &fakeCluster{
		t: t, clock: clocktesting.NewFakePassiveClock(fixtures.At(0).Time), kinds: meta.NewDefaultRESTMapper(nil), version: 1000,
		objects: clienttesting.NewObjectTracker(scheme.Scheme, scheme.Codecs.UniversalDecoder()), cache: &fakeCache{}, recorder: record.NewFakeRecorder(1000),
	}
	c.kinds.Add(kindOf(&corev1.Pod{}), meta.RESTScopeNamespace)
	return c
}

func (c *fakeCluster) installOperator() *fakeCluster {
	c.kinds.Add(kindOf(&kubeflowv1.PyTorchJob{}), meta.RESTScopeNamespace)
	c.kinds.Add(kindOf(&kubeflowv1.MPIJob{}), meta.RESTScopeNamespace)
	return c
}

func kindOf(object runtime.Object) schema.GroupVersionKind {
	kind, _ := apiutil.GVKForObject(object, scheme.Scheme)
	return kind
}

func resourceOf(object runtime.Object) schema.GroupVersionResource {
	resource, _ := meta.UnsafeGuessKindToResource(kindOf(object))
	return resource
}

func (c *fakeCluster) connect(context.Context, pluginscore.KubeClient) (*cluster, error) {
	clientset := &clientsetfake.Clientset{}
	clientset.AddReactor("create", "selfsubjectaccessreviews", func(action clienttesting.Action) (bool, runtime.Object, error) {
		review := action.(clienttesting.CreateAction).GetObject().(*authorizationv1.SelfSubjectAccessReview)
		asked := review.Spec.ResourceAttributes
		review.Status.Allowed = !slices.Contains(c.denied, asked.Verb+" "+asked.Resource+"/"+asked.Subresource)
		return true, review, nil
	})
	clientset.AddReactor("*", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
		denied := slices.Contains(c.denied, action.GetVerb()+" "+action.GetResource().Resource+"/"+action.GetSubresource())
		return denied, nil, apierrors.NewForbidden(action.GetResource().GroupResource(), "", errors.New("no such right"))
	})
	clientset.AddReactor("*", "*", clienttesting.ObjectReaction(apiServerTracker{c.objects, c}))
	return &cluster{cache: c.cache, live: c.client(), clientset: clientset, events: c.recorder}, nil
}

func (c *fakeCluster) client() client.Client {
	return fake.NewClientBuilder().WithObjectTracker(apiServerTracker{c.objects, c}).WithRESTMapper(c.kinds).WithInterceptorFuncs(interceptor.Funcs{Create: c.create}).
		WithStatusSubresource(&kubeflowv1.PyTorchJob{}, &kubeflowv1.MPIJob{}).Build()
}

// create answers a dry run as it would the real request. The fake client alone allows any.
func (c *fakeCluster) create(ctx context.Context, live client.WithWatch, object client.Object, options ...client.CreateOption) error {
	if resource := resourceOf(object); slices.Contains(c.denied, "create "+resource.Resource+"/") && len(options) > 0 {
		return apierrors.NewForbidden(resource.GroupResource(), object.GetName(), errors.New("no such right"))
	}
	return live.Create(ctx, object, options...)
}

// put creates or replaces objects, as the operator or the kubelet would.
func (c *fakeCluster) put(objects ...client.Object) {
	for _, object := range objects {
		c.version += 1000
		object.SetResourceVersion(strconv.Itoa(c.version))
		c.remove(object)
		require.NoError(c.t, c.objects.Add(object))
	}
}

func (c *fakeCluster) remove(object client.Object) {
	require.NoError(c.t, client.IgnoreNotFound(c.objects.Delete(resourceOf(object), object.GetNamespace(), object.GetName())))
}

func (c *fakeCluster) list(shapes ...plan.Shape) (objects []client.Object) {
	for _, shape := range shapes {
		list, err := c.objects.List(resourceOf(identity(shape)), kindOf(identity(shape)), "")
		require.NoError(c.t, err)
		require.NoError(c.t, meta.EachListItem(list, func(item runtime.Object) error {
			objects = append(objects, item.(client.Object))
			return nil
		}))
	}
	return objects
}

func (c *fakeCluster) names(shapes ...plan.Shape) (names []string) {
	for _, object := range c.list(shapes...) {
		names = append(names, object.GetName())
	}
	slices.Sort(names)
	return names
}

func (c *fakeCluster) sync() { c.cache.replace(c.list(allShapes...)) }

func (c *fakeCluster) at(second int) { c.clock.SetTime(fixtures.At(second).Time) }

// apiServerTracker counts requests, fails them during an outage, and gives new objects their identity.
type apiServerTracker struct {
	clienttesting.ObjectTracker
	cluster *fakeCluster
}

func (a apiServerTracker) admit() error {
	a.cluster.mutex.Lock()
	defer a.cluster.mutex.Unlock()
	a.cluster.requests++
	return a.cluster.fail
}

func (a apiServerTracker) Get(resource schema.GroupVersionResource, namespace, name string, _ ...metav1.GetOptions) (runtime.Object, error) {
	if err := a.admit(); err != nil {
		return nil, err
	}
	return a.ObjectTracker.Get(resource, namespace, name)
}

func (a apiServerTracker) List(resource schema.GroupVersionResource, kind schema.GroupVersionKind, namespace string, _ ...metav1.ListOptions) (runtime.Object, error) {
	if err := a.admit(); err != nil {
		return nil, err
	}
	return a.ObjectTracker.List(resource, kind, namespace)
}

func (a apiServerTracker) Create(resource schema.GroupVersionResource, object runtime.Object, namespace string, _ ...metav1.CreateOptions) error {
	if err := a.admit(); err != nil {
		return err
	}
	a.cluster.mutex.Lock()
	defer a.cluster.mutex.Unlock()
	created := object.(client.Object)
	if a.cluster.refuse != nil {
		if err := a.cluster.refuse(created); err != nil {
			return err
		}
	}
	created.SetUID(types.UID(fmt.Sprint("uid-", a.cluster.requests, created.GetName())))
	created.SetCreationTimestamp(metav1.NewTime(a.cluster.clock.Now()))
	return a.ObjectTracker.Create(resource, object, namespace)
}

// fakeCache answers reads as controller-runtime's cache does, and is its own pod informer.
type fakeCache struct {
	cache.Cache
	mutex    sync.Mutex
	objects  map[cacheKey]client.Object
	handlers []toolscache.ResourceEventHandler
}

type cacheKey struct {
	kind reflect.Type
	name types.NamespacedName
}

func (f *fakeCache) replace(objects []client.Object) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	before := f.objects
	f.objects = map[cacheKey]client.Object{}
	for _, object := range objects {
		key := cacheKey{reflect.TypeOf(object), client.ObjectKeyFromObject(object)}
		f.objects[key] = object
		for _, handler := range f.handlers {
			if old := before[key]; old != nil {
				handler.OnUpdate(old, object)
			} else {
				handler.OnAdd(object, false)
			}
		}
		delete(before, key)
	}
	for _, gone := range before {
		for _, handler := range f.handlers {
			handler.OnDelete(gone)
		}
	}
}

func (f *fakeCache) Get(_ context.Context, name client.ObjectKey, into client.Object, options ...client.GetOption) error {
	var found runtime.Object = f.objects[cacheKey{reflect.TypeOf(into), name}]
	if found == nil {
		return apierrors.NewNotFound(schema.GroupResource{}, name.Name)
	}
	if new(client.GetOptions).ApplyOptions(options).UnsafeDisableDeepCopy == nil {
		found = found.DeepCopyObject()
	}
	reflect.ValueOf(into).Elem().Set(reflect.ValueOf(found).Elem())
	return nil
}

func (f *fakeCache) List(context.Context, client.ObjectList, ...client.ListOption) error { return nil }
func (f *fakeCache) WaitForCacheSync(context.Context) bool                               { return true }

func (f *fakeCache) GetInformer(context.Context, client.Object, ...cache.InformerGetOption) (cache.Informer, error) {
	return fakeInformer{cache: f}, nil
}

type fakeInformer struct {
	cache.Informer
	cache *fakeCache
}

func (i fakeInformer) HasSynced() bool { return true }

func (i fakeInformer) AddEventHandler(handler toolscache.ResourceEventHandler) (toolscache.ResourceEventHandlerRegistration, error) {
	i.cache.mutex.Lock()
	defer i.cache.mutex.Unlock()
	i.cache.handlers = append(i.cache.handlers, handler)
	return i, nil
}

// The managers' own handlers come this way. They only wake workflows, so they are dropped.
func (i fakeInformer) AddEventHandlerWithOptions(toolscache.ResourceEventHandler, toolscache.HandlerOptions) (toolscache.ResourceEventHandlerRegistration, error) {
	return i, nil
}

func (i fakeInformer) AddEventHandlerWithResyncPeriod(toolscache.ResourceEventHandler, time.Duration) (toolscache.ResourceEventHandlerRegistration, error) {
	return i, nil
}

// cacheFirst reads as propeller's client does.
type cacheFirst struct {
	client.Client
	cache client.Reader
}

func (c cacheFirst) Get(ctx context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	if c.cache.Get(ctx, key, into) == nil {
		return nil
	}
	return c.Client.Get(ctx, key, into)
}
