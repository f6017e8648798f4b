//go:build e2e

package e2e

import (
	"context"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flytepropeller/pkg/apis/flyteworkflow/v1alpha1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-elastic/flyte-elastic/test/internal/cluster"
	"github.com/flyte-elastic/flyte-elastic/test/internal/training"
)

func avoidsANodeThatRejectsThem(t *testing.T, on platform) {
	s := on.startOneMachineShort(t, training.Task{Launcher: training.Flytekit, Min: 3, Max: 3})
	s.awaitPodThat("has no machine", unschedulable)
	history := s.record(&corev1.PodList{})
	node := s.addFakeNode(cluster.Rejecting)
	s.awaitPodThat("waits for another node", func(pod corev1.Pod) bool { return unschedulable(pod) && rulesOut(pod.Spec, node) })
	s.setMachines(3)
	s.succeeds(0)

	rejected := sets.New[string]()
	for _, change := range history() {
		if pod, _ := change.Object.(*corev1.Pod); pod.Spec.NodeName == node {
			rejected.Insert(pod.Name)
		}
	}
	require.Len(t, rejected, 1)
	s.awaitKubernetesEvent(sets.List(rejected)[0], "The task avoids node "+node)
}

func trainsWhilePropellerIsDown(t *testing.T, on platform) {
	s := on.start(t, training.Task{Launcher: training.Torchrun, Min: 2, Max: 2, Steps: longRun, Options: spares("1")})
	s.awaitReason("and 1 spare")
	victim := s.awaitStep(3).Pod
	s.Propeller.Kill()
	s.resumed(s.evict(victim))
	require.NoError(t, s.Propeller.Restart())
	s.awaitReason(roleOf(victim) + " joined as the new spare")
	live, err := s.LivePods(t.Context())
	require.NoError(t, err)
	require.Len(t, live, 4)
	s.release().succeeds(0)
	s.tookEveryStep(longRun)
}

func waitsForAQuota(t *testing.T, on platform) {
	s := on.prepare(t, nil)
	quota := &corev1.ResourceQuota{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.Name, Name: "small"},
		Spec:       corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("2")}},
	}
	require.NoError(t, local.Client.Create(t.Context(), quota))
	s.submit(training.Task{Launcher: training.Torchrun, Min: 2, Max: 2}).awaitReason("exceeded quota")
	require.NoError(t, local.Client.Delete(t.Context(), quota))
	s.succeeds(0)
}

func failsOfAnAdmissionRule(t *testing.T, on platform) {
	on.prepare(t, restricted).submit(training.Task{Min: 2, Max: 2}).fails("PodRefused", user, "violates PodSecurity")
}

func TestOwnPodsByTheThousand(t *testing.T) {
	notInSmokeTest(t)
	removeOperator(t)
	t.Run("alone", func(t *testing.T) { runsAThousandWorkers(t, ownPods) })
}

func runsAThousandWorkers(t *testing.T, on platform) {
	const workers, lost = 1000, 100
	s := on.prepare(t, nil)
	node := s.addFakeMachines(cluster.Healthy, workers)
	began, pods := time.Now(), s.takeCensus()
	s.submit(training.Task{Min: workers - lost, Max: workers, Machine: s.machine(), Pod: func(pod *corev1.PodSpec) {
		pod.NodeSelector = map[string]string{corev1.LabelHostname: node}
		pod.Tolerations = []corev1.Toleration{{Key: string(s.machine()), Operator: corev1.TolerationOpExists}}
	}})
	s.await("a third of the workers", func() bool { return pods.runningWorkers() >= workers/3 })
	require.NoError(t, s.Propeller.Restart())
	rounds := &roundTimer{s: s}
	s.await("all workers", func() bool { return rounds.look() && pods.runningWorkers() == workers })
	t.Logf("%d workers ran after %.0f s", workers, time.Since(began).Seconds())

	began = time.Now()
	for i := range lost {
		s.evict(s.Job(0) + "-worker-" + strconv.Itoa(i))
	}
	s.await("the replacements", func() bool {
		return rounds.look() && pods.created.Load() > workers+lost && pods.runningWorkers() == workers
	})
	t.Logf("%d of them were replaced after %.0f s", lost, time.Since(began).Seconds())

	began = time.Now()
	require.NoError(t, local.Client.DeleteAllOf(t.Context(), &v1alpha1.FlyteWorkflow{}, client.InNamespace(s.Name)))
	s.eventually("nothing is left", func() bool {
		return rounds.look() && s.hasNone(&corev1.PodTemplateList{}) && s.hasNone(&corev1.PodList{}) && s.hasNone(&corev1.ServiceList{})
	})
	t.Logf("all was gone %.0f s after the abort, and no round took over %.1f s", time.Since(began).Seconds(), rounds.longest.Seconds())
	require.Equal(t, core.TaskExecution_ABORTED, s.Events()[len(s.Events())-1].GetPhase())
	require.EqualValues(t, 1+workers+lost, pods.created.Load(), "no pod is created twice")
	require.NotZero(t, rounds.longest)
}

// census counts from a cache, since listing this many pods over and over would starve the cluster.
type census struct {
	pods    cache.Store
	created atomic.Int32
}

func (s *scenario) takeCensus() *census {
	informer := coreinformers.NewPodInformer(local.Clientset, s.Name, 0, nil)
	c := &census{pods: informer.GetStore()}
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: func(any) { c.created.Add(1) }})
	require.NoError(s.t, err)
	go informer.Run(s.t.Context().Done())
	return c
}

func (c *census) runningWorkers() (count int) {
	for _, object := range c.pods.List() {
		if pod, _ := object.(*corev1.Pod); pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil && strings.Contains(pod.Name, "-worker-") {
			count++
		}
	}
	return count
}

// roundTimer bounds propeller's longest round by the most that the sum of all has grown between two looks.
type roundTimer struct {
	s            *scenario
	sum, longest time.Duration
}

var roundTotal = regexp.MustCompile(`(?m)^\S*:round:round_time_unlabeled_ms_sum (\S+)$`)

// look is false while propeller does not answer.
func (r *roundTimer) look() bool {
	metrics, _ := r.s.Propeller.Page(r.s.t.Context(), "metrics")
	found := roundTotal.FindStringSubmatch(metrics)
	if found == nil {
		return false
	}
	milliseconds, err := strconv.ParseFloat(found[1], 64)
	require.NoError(r.s.t, err)
	sum := time.Duration(milliseconds) * time.Millisecond
	r.sum, r.longest = sum, max(r.longest, sum-r.sum)
	return true
}

func (s *scenario) hasNone(list client.ObjectList) bool {
	require.NoError(s.t, local.Client.List(context.Background(), list, client.InNamespace(s.Name), client.Limit(1)))
	return meta.LenList(list) == 0
}

// eventually is await for what may happen after the workflow has ended.
func (s *scenario) eventually(what string, done func() bool) {
	s.t.Helper()
	require.NoError(s.t, training.Await(s.t.Context(), patience, done), "waiting until %s", what)
}

func (s *scenario) awaitKubernetesEvent(object, text string) {
	s.t.Helper()
	s.eventually(object+" has an event that says "+text, func() bool {
		var events corev1.EventList
		require.NoError(s.t, local.Client.List(s.t.Context(), &events, client.InNamespace(s.Name)))
		return slices.ContainsFunc(events.Items, func(e corev1.Event) bool { return e.InvolvedObject.Name == object && strings.Contains(e.Message, text) })
	})
}
