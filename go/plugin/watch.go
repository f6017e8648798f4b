package plugin

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	pluginscore "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	"github.com/flyteorg/flyte/flytestdlib/logger"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/ownpods"
	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/plan"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/terms"
	"github.com/flyte-elastic/flyte-elastic/go/internal/timing"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
)

// maxDepartures bounds the deleted pods that are kept for one task. Older ones remain only as a count.
const maxDepartures = 256

// watch indexes propeller's pod informer by task, and wakes a task's workflow when one of its pods changes. It also
// keeps deleted pods, since an evicted one can be gone before the next round.
type watch struct {
	shapes  []plan.Shape
	enqueue pluginscore.EnqueueOwner
	clock   clock.PassiveClock
	synced  func() bool

	mutex   sync.Mutex
	jobs    map[types.NamespacedName]*jobPods
	sweptAt time.Time
}

// jobPods is the pods of one job, or a single Pod. They are the informer's own, and must not be modified.
type jobPods struct {
	pods map[types.UID]*corev1.Pod
	// sorted is replaced and never modified, so rounds can share it. It holds the pods as of sortedAt changes, and is
	// nil once one has come or gone.
	sorted            []*corev1.Pod
	changes, sortedAt uint64
	// task is nil unless this plugin is running their task.
	task *followed
}

type followed struct {
	workflow   types.NamespacedName
	lastRound  time.Time
	departures []attempt.Departure
	expected   expected
	object     client.Object
	state      *state
	links      sentLinks
	memo       memo
	listener   listener
	tally      tally
	// avoidAfter is when to try again to change the job's template.
	avoidAfter time.Time
	ended      bool
}

// view is a job's pods at one moment.
type view struct {
	pods       []*corev1.Pod
	departures []attempt.Departure
	requested  []ownpods.Slot
	changes    uint64
}

func newWatch(shapes []plan.Shape, enqueue pluginscore.EnqueueOwner, clock clock.PassiveClock) *watch {
	return &watch{shapes: shapes, enqueue: enqueue, clock: clock, jobs: map[types.NamespacedName]*jobPods{}}
}

func (w *watch) start(ctx context.Context, informers cache.Informers) error {
	informer, err := informers.GetInformer(ctx, &corev1.Pod{}, cache.BlockUntilSynced(false))
	if err != nil {
		return fmt.Errorf("watching pods: %w", err)
	}
	registration, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(pod any) { w.onChange(ctx, pod, true) },
		UpdateFunc: func(old, pod any) { w.onUpdate(ctx, old, pod) },
		DeleteFunc: func(pod any) { w.onChange(ctx, pod, false) },
	})
	if err != nil {
		return fmt.Errorf("watching pods: %w", err)
	}
	w.synced = registration.HasSynced
	return nil
}

func (w *watch) onUpdate(ctx context.Context, old, current any) {
	before, _ := old.(*corev1.Pod)
	after, _ := current.(*corev1.Pod)
	switch {
	case before == nil || after == nil || before.UID == after.UID && before.ResourceVersion == after.ResourceVersion:
		return
	case before.UID != after.UID: // a new list shows a pod's replacement as an update
		w.onChange(ctx, before, false)
	}
	w.onChange(ctx, after, true)
}

func (w *watch) onChange(ctx context.Context, object any, exists bool) {
	if missed, ok := object.(toolscache.DeletedFinalStateUnknown); ok {
		object = missed.Obj
	}
	pod, ok := object.(*corev1.Pod)
	if !ok {
		return
	}
	key, ours := w.jobOf(pod)
	if !ours {
		return
	}
	if workflow := w.notePod(key, pod, exists); workflow.Name != "" {
		w.wake(ctx, workflow)
	}
}

func (w *watch) wake(ctx context.Context, workflow types.NamespacedName) {
	if err := w.enqueue(workflow); err != nil {
		logger.Warnf(ctx, "Cannot wake workflow %s: %v", workflow, err)
	}
}

func (w *watch) jobOf(pod *corev1.Pod) (types.NamespacedName, bool) {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && slices.Contains(w.shapes, plan.Shape(owner.Kind)) && owner.Kind != string(plan.ShapePod) {
		return types.NamespacedName{Namespace: pod.Namespace, Name: owner.Name}, true
	}
	_, single := pod.Annotations[terms.Annotation]
	return client.ObjectKeyFromObject(pod), single && slices.Contains(w.shapes, plan.ShapePod)
}

// notePod returns the workflow to wake, if any.
func (w *watch) notePod(key types.NamespacedName, pod *corev1.Pod, exists bool) (workflow types.NamespacedName) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	f := w.podsOf(key)
	if before := f.pods[pod.UID]; f.task != nil && before != nil && before.DeletionTimestamp == nil && (!exists || pod.DeletionTimestamp != nil) {
		kept := f.task.departures[max(0, len(f.task.departures)+1-maxDepartures):]
		f.task.departures = append(slices.Clip(kept), attempt.Departure{Pod: before, At: w.clock.Now()})
	}
	if f.changes++; !exists || f.pods[pod.UID] == nil {
		f.sorted = nil
	}
	if exists {
		f.pods[pod.UID] = pod
	} else {
		delete(f.pods, pod.UID)
	}
	if f.task == nil {
		w.dropIfEmpty(key, f)
		return workflow
	}
	if len(f.task.expected) > 0 {
		delete(f.task.expected, ownpods.IDOf(pod))
	}
	return f.task.workflow
}

func (w *watch) podsOf(key types.NamespacedName) *jobPods {
	f := w.jobs[key]
	if f == nil {
		f = &jobPods{pods: map[types.UID]*corev1.Pod{}}
		w.jobs[key] = f
	}
	return f
}

func (w *watch) dropIfEmpty(key types.NamespacedName, f *jobPods) {
	if f.task == nil && len(f.pods) == 0 {
		delete(w.jobs, key)
	}
}

// follow starts, or goes on, keeping departures and waking the workflow for a task.
func (w *watch) follow(key, workflow types.NamespacedName) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	now, f := w.clock.Now(), w.podsOf(key)
	if f.task == nil {
		f.task = &followed{workflow: workflow, expected: expected{}}
	}
	f.task.lastRound = now
	if now.Sub(w.sweptAt) < timing.Abandoned {
		return
	}
	w.sweptAt = now
	for key, f := range w.jobs {
		if f.task != nil && now.Sub(f.task.lastRound) > timing.Abandoned {
			w.unfollow(key, f)
		}
	}
}

func (w *watch) forget(key types.NamespacedName) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if f := w.jobs[key]; f != nil {
		w.unfollow(key, f)
	}
}

func (w *watch) unfollow(key types.NamespacedName, f *jobPods) {
	f.task.stopListening()
	f.task = nil
	w.dropIfEmpty(key, f)
}

// with runs a function on a followed task, under the lock.
func (w *watch) with(key types.NamespacedName, do func(*jobPods)) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if f := w.jobs[key]; f != nil && f.task != nil {
		do(f)
	}
}

func (w *watch) view(key types.NamespacedName) (v view) {
	w.with(key, func(f *jobPods) {
		v = view{pods: f.inOrder(), departures: f.task.departures, requested: f.task.expected.slots(w.clock.Now()), changes: f.changes}
	})
	return v
}

func (f *jobPods) inOrder() []*corev1.Pod {
	if f.sorted == nil {
		f.sorted = slices.SortedFunc(maps.Values(f.pods), attempt.ComparePods)
	} else if f.sortedAt != f.changes {
		f.sorted = slices.Clone(f.sorted)
		for i, old := range f.sorted {
			f.sorted[i] = f.pods[old.UID]
		}
	}
	f.sortedAt = f.changes
	return f.sorted
}

// lastSeen returns the task's object as a round or the informer last saw it, or nil.
func (w *watch) lastSeen(key types.NamespacedName) (object client.Object) {
	w.with(key, func(f *jobPods) {
		object = f.task.object
		for _, departure := range f.task.departures {
			if departure.Pod.Name == key.Name {
				object = departure.Pod
			}
		}
	})
	return object
}

// noteEnd reports whether this process has been running the attempt, and had no verdict for it.
func (w *watch) noteEnd(key types.NamespacedName) (first bool) {
	w.with(key, func(f *jobPods) { first, f.task.ended = !f.task.ended, true })
	return first
}

func (w *watch) recall(key types.NamespacedName) (s *state) {
	w.with(key, func(f *jobPods) { s = f.task.state })
	return s
}

// correctedBy replaces the cached pods with live ones. Those that the cache has yet to see go become departures.
func (v view) correctedBy(live []*corev1.Pod, now time.Time) view {
	staying := map[types.UID]bool{}
	for _, pod := range live {
		staying[pod.UID] = pod.DeletionTimestamp == nil
	}
	departures := slices.Clone(v.departures)
	for _, pod := range v.pods {
		if !staying[pod.UID] && pod.DeletionTimestamp == nil {
			departures = append(departures, attempt.Departure{Pod: pod, At: now})
		}
	}
	return view{pods: live, departures: departures}
}
