package plugin

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	pluginscore "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	"github.com/flyteorg/flyte/flytepropeller/pkg/controller/nodes/task/codex"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
)

var contenders = [][2]string{{"stock", "stock-pytorch"}, {"elastic", "elastic"}}

// replayed gives each call of Handle the same saved state, through propeller's codec.
type replayed struct {
	pluginscore.TaskExecutionContext
	saved []byte
}

func (r replayed) PluginStateReader() pluginscore.PluginStateReader { return r }
func (r replayed) PluginStateWriter() pluginscore.PluginStateWriter { return r }
func (replayed) GetStateVersion() uint8                             { return stateVersion }
func (replayed) Reset() error                                       { return nil }

func (replayed) Put(_ uint8, state any) error {
	return codex.GobStateCodec{}.Encode(state, &bytes.Buffer{})
}

func (r replayed) Get(state any) (uint8, error) {
	if r.saved == nil {
		return 0, nil
	}
	return stateVersion, codex.GobStateCodec{}.Decode(bytes.NewBuffer(r.saved), state)
}

func launchWorkers(t testing.TB, plugin string, workers int) *trial {
	body := fmt.Sprintf("{workerReplicas: {replicas: %d}, elasticConfig: {rdzvBackend: c10d, minReplicas: 2, maxReplicas: %[1]d, nprocPerNode: 8, maxRestarts: 3}}", workers)
	return launchWith(t, plugin, fixtures.Template(t, elastic, fixtures.Custom(body)))
}

func (a *trial) addUnrelatedPods(count int) {
	for i := range count {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "flyte", Name: fmt.Sprint("other-", i), UID: types.UID(fmt.Sprint("other-", i))}}
		pod.OwnerReferences = []metav1.OwnerReference{{Kind: "PyTorchJob", Name: fmt.Sprint("other-", i/10), Controller: new(true)}}
		a.put(pod)
	}
}

func (a *trial) measure(b *testing.B, saved []byte, want pluginscore.Phase, between func()) {
	task := replayed{a.task, saved}
	for b.Loop() {
		between()
		if transition, err := a.plugin.Handle(b.Context(), task); err != nil || transition.Info().Phase() != want {
			b.Fatal(transition, err)
		}
	}
}

func BenchmarkQuietRound(b *testing.B) {
	for _, size := range []struct{ workers, unrelated int }{{4, 0}, {64, 0}, {1024, 0}, {10240, 0}, {4, 50_000}, {10240, 50_000}} {
		for _, contender := range contenders {
			b.Run(fmt.Sprintf("workers=%d/unrelated=%d/plugin=%s", size.workers, size.unrelated, contender[0]), func(b *testing.B) {
				a := launchWorkers(b, contender[1], size.workers)
				a.addUnrelatedPods(size.unrelated)
				a.training().measure(b, a.node().TaskNodeStatus.PluginState, pluginscore.PhaseRunning, func() {})
			})
		}
	}
}

// Stock does the same work whether or not a pod has changed.
func BenchmarkRoundAfterAChange(b *testing.B) {
	for _, workers := range []int{4, 1024, 10240} {
		for _, contender := range contenders {
			b.Run(fmt.Sprintf("workers=%d/plugin=%s", workers, contender[0]), func(b *testing.B) {
				a := launchWorkers(b, contender[1], workers).training()
				a.measure(b, a.node().TaskNodeStatus.PluginState, pluginscore.PhaseRunning, func() {
					for _, handler := range a.cache.handlers {
						handler.OnAdd(a.pods["worker-0"].Pod, false)
					}
				})
			})
		}
	}
}

// Both plugins pay for the fake API server's create, and for the delete that makes room for the next.
func BenchmarkLaunch(b *testing.B) {
	for _, contender := range contenders {
		b.Run("plugin="+contender[0], func(b *testing.B) {
			a := launchWorkers(b, contender[1], 4)
			job := a.object(firstAttempt)
			a.measure(b, nil, pluginscore.PhaseQueued, func() { a.remove(job) })
		})
	}
}

func TestAHugeJobStaysWithinFlytesLimits(t *testing.T) {
	a := launchWorkers(t, "elastic", 10240).training()
	for i := range 5000 {
		a.remove(a.pods[fmt.Sprint("worker-", i)].Pod)
	}
	require.Equal(t, core.TaskExecution_RUNNING, a.settle().last().GetPhase())
	require.Contains(t, describe(a.last()), "5000 pods were lost in all | 5240 of 10240 workers running")

	largest, saved := 0, len(a.node().TaskNodeStatus.PluginState)
	for _, event := range a.events {
		largest = max(largest, proto.Size(event))
	}
	t.Logf("saved state: %d bytes; largest event: %d bytes", saved, largest)
	require.Less(t, saved, 4<<10)
	require.Less(t, largest, 4<<20)
}
