package attempt_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
)

// job is what the cluster holds of an attempt, and what its rounds remember.
type job struct {
	t      *testing.T
	object client.Object
	pods   map[string]fixtures.Pod
	seen   attempt.Observation
	memory attempt.Memory
}

// newJob starts every pod at second 2, and runs a round at second 5.
func newJob(t *testing.T, object client.Object) *job {
	j := &job{t: t, object: object, pods: map[string]fixtures.Pod{}}
	for _, name := range fixtures.PodNames(object) {
		j.create(name, 1).Running(2)
	}
	j.at(5)
	return j
}

// elastic has 4 workers, a quorum of 2 and no runtime.
func elastic(t *testing.T) *job {
	return newJob(t, fixtures.Object(t, fixtures.Template(t, "elastic-2-to-4-gpu")))
}

// coordinated has 3 workers under the runtime, whose coordinator has yet to report.
func coordinated(t *testing.T) *job {
	template := fixtures.Template(t, "torchrun-container", fixtures.Custom("elasticConfig: {minReplicas: 2, maxReplicas: 3}"))
	return newJob(t, fixtures.ObjectUnder(t, fixtures.WithRuntime, template))
}

func (j *job) create(name string, second int) fixtures.Pod {
	j.pods[name] = fixtures.NewPod(j.object, name, second)
	return j.pods[name]
}

// evict removes pods in sight of the informer.
func (j *job) evict(second int, names ...string) {
	for _, name := range names {
		j.seen.Departures = append(j.seen.Departures, attempt.Departure{Pod: j.pods[name].Evicted(second).Pod, At: fixtures.At(second).Time})
		delete(j.pods, name)
	}
}

func (j *job) says(r report.Report) {
	r.Version = report.Version
	j.seen.Evidence.Report = &r
}

func (j *job) at(second int) *attempt.Attempt {
	o := j.seen
	for _, pod := range j.pods {
		o.Pods = append(o.Pods, pod.Pod)
	}
	slices.SortFunc(o.Pods, attempt.ComparePods)
	read, err := attempt.NewJob(j.object)
	require.NoError(j.t, err)
	o.Job, o.Now = read, fixtures.At(second).Time
	a := attempt.Advance(j.memory, o)
	j.memory = a.Memory
	return a
}

// secondOf undoes fixtures.At for a Unix time. Never is 0.
func secondOf(unix int64) int { return int(max(unix-fixtures.At(0).Unix(), 0)) }

func slots(facts attempt.Facts) (all []string) {
	for _, f := range facts {
		all = append(all, f.Member.Slot)
	}
	return all
}
