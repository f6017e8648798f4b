package simulation

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
)

// apiServer holds one job. The plugin makes its requests in parallel, so none of them draws a random number, and their
// order leaves no trace. A request that the plugin has never made panics.
type apiServer struct {
	client.Client
	world *world

	mutex    sync.Mutex
	template *corev1.PodTemplate
	named    map[string]*pod
	// pods are in order of creation, and stay while their container runs. created have yet to join them.
	pods, created []*pod
	namesakes     map[string]int
}

func newAPIServer(w *world) *apiServer {
	return &apiServer{world: w, named: map[string]*pod{}, namesakes: map[string]int{}}
}

func notFound(name string) error { return apierrors.NewNotFound(corev1.Resource("objects"), name) }

func nextVersion(object metav1.Object) string {
	version, _ := strconv.Atoi(object.GetResourceVersion()) // a new object has none
	return strconv.Itoa(version + 1)
}

// RESTMapper knows no operator.
func (a *apiServer) RESTMapper() meta.RESTMapper { return meta.NewDefaultRESTMapper(nil) }

func (a *apiServer) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	return readTemplate(a.template, key, into)
}

func readTemplate(stored *corev1.PodTemplate, key client.ObjectKey, into client.Object) error {
	template, isTemplate := into.(*corev1.PodTemplate)
	if !isTemplate || stored == nil || stored.Name != key.Name {
		return notFound(key.Name)
	}
	stored.DeepCopyInto(template)
	return nil
}

func (a *apiServer) GroupVersionKindFor(runtime.Object) (schema.GroupVersionKind, error) {
	return corev1.SchemeGroupVersion.WithKind("PodTemplate"), nil
}

// Create passes over Services and Secrets.
func (a *apiServer) Create(_ context.Context, object client.Object, _ ...client.CreateOption) error {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	name := object.GetName()
	switch object := object.(type) {
	case *corev1.PodTemplate:
		if a.template != nil {
			return apierrors.NewAlreadyExists(corev1.Resource("podtemplates"), name)
		}
		object.UID, object.CreationTimestamp = "job", fixtures.At(a.world.now)
		a.template = object
	case *corev1.Pod:
		if a.named[name] != nil {
			return apierrors.NewAlreadyExists(corev1.Resource("pods"), name)
		}
		created := newPod(fixtures.Created(object, a.world.now), a.world.now)
		a.namesakes[name]++
		created.UID = types.UID(fmt.Sprint(name, "#", a.namesakes[name]))
		a.named[name], a.created = created, append(a.created, created)
	}
	return nil
}

// Patch takes a job's PodTemplate as it is given, since nobody else writes it. A pod's only patch is the deadline that stops it.
func (a *apiServer) Patch(_ context.Context, object client.Object, _ client.Patch, _ ...client.PatchOption) error {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if template, isTemplate := object.(*corev1.PodTemplate); isTemplate {
		template.ResourceVersion = nextVersion(a.template)
		a.template = template
		return nil
	}
	p := a.named[object.GetName()]
	if p == nil {
		return notFound(object.GetName())
	}
	p.edit().Spec.ActiveDeadlineSeconds = new(int64(1))
	return nil
}

// delete can shorten a grace period, which still counts from the first deletion. One that is over leaves a second.
func (a *apiServer) delete(p *pod, grace int64) {
	now := fixtures.At(a.world.now)
	began := now.Time
	if p.DeletionTimestamp != nil {
		began = p.DeletionTimestamp.Add(-time.Duration(*p.DeletionGracePeriodSeconds) * time.Second)
	}
	switch deadline := metav1.NewTime(began.Add(time.Duration(grace) * time.Second)); {
	case grace == 0 || p.node == nil || p.ended():
		a.remove(p)
	case p.DeletionTimestamp == nil || grace < *p.DeletionGracePeriodSeconds:
		if deadline.Before(&now) {
			deadline, grace = now, 1
			a.world.propeller.witness.deletedAnew = append(a.world.propeller.witness.deletedAnew, p)
		}
		edited := p.edit()
		edited.DeletionTimestamp, edited.DeletionGracePeriodSeconds = &deadline, &grace
	}
}

func (a *apiServer) remove(p *pod) {
	if !p.removed {
		p.removed = true
		delete(a.named, p.Name)
	}
}

func (a *apiServer) admitCreated() {
	slices.SortFunc(a.created, func(a, b *pod) int { return cmp.Compare(a.Name, b.Name) })
	a.pods, a.created = append(a.pods, a.created...), nil
}

type (
	clientset struct {
		kubernetes.Interface
		api *apiServer
	}
	coreClient struct {
		corev1client.CoreV1Interface
		api *apiServer
	}
	podClient struct {
		corev1client.PodInterface
		api *apiServer
	}
	eventClient struct{ corev1client.EventInterface }
)

func (c clientset) CoreV1() corev1client.CoreV1Interface     { return coreClient{api: c.api} }
func (c coreClient) Pods(string) corev1client.PodInterface   { return podClient{api: c.api} }
func (coreClient) Events(string) corev1client.EventInterface { return eventClient{} }

func (eventClient) List(context.Context, metav1.ListOptions) (*corev1.EventList, error) {
	return &corev1.EventList{}, nil
}

func (c podClient) List(context.Context, metav1.ListOptions) (*corev1.PodList, error) {
	list := &corev1.PodList{}
	for _, p := range slices.Concat(c.api.pods, c.api.created) {
		if !p.removed {
			list.Items = append(list.Items, *p.Pod.Pod)
		}
	}
	return list, nil
}

func (c podClient) Delete(_ context.Context, name string, options metav1.DeleteOptions) error {
	c.api.mutex.Lock()
	defer c.api.mutex.Unlock()
	p := c.api.named[name]
	if p == nil || p.UID != *options.Preconditions.UID {
		return notFound(name)
	}
	c.api.delete(p, ptr.Deref(options.GracePeriodSeconds, p.grace()))
	return nil
}
