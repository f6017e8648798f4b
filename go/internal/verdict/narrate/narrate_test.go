package narrate_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/narrate"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/rules"
)

const podOne = "execution-n0-0-worker-1"

var workerOne = report.Pod{Name: podOne, UID: "one"}

// job is two workers and a spare under the runtime.
type job struct {
	object client.Object
	pods   map[string]fixtures.Pod
}

func (j job) create(name string, second int) fixtures.Pod {
	j.pods[name] = fixtures.NewPod(j.object, name, second)
	return j.pods[name]
}

func nothing(job) {}

// rounds returns the round in which a running job shows a change and a report, and the round after that.
func rounds(t *testing.T, change func(job), said *report.Report, edits ...fixtures.Edit) (first, next *attempt.Attempt) {
	edits = append([]fixtures.Edit{fixtures.Custom("elasticConfig: {minReplicas: 2, maxReplicas: 2}"), fixtures.Options("spares=1")}, edits...)
	j := job{fixtures.ObjectUnder(t, fixtures.WithRuntime, fixtures.Template(t, "elastic-2-defaults", edits...)), map[string]fixtures.Pod{}}
	read, err := attempt.NewJob(j.object)
	require.NoError(t, err)
	advance := func(memory attempt.Memory, second int, said *report.Report) *attempt.Attempt {
		o := attempt.Observation{Job: read, Evidence: attempt.Evidence{Report: said}, Now: fixtures.At(second).Time}
		for _, pod := range j.pods {
			o.Pods = append(o.Pods, pod.Pod)
		}
		slices.SortFunc(o.Pods, attempt.ComparePods)
		return attempt.Advance(memory, o)
	}
	for _, name := range fixtures.PodNames(j.object) {
		j.create(name, 1).Running(2)
	}
	j.pods["worker-1"].UID = types.UID(workerOne.UID)
	before := advance(attempt.Memory{}, 5, nil)
	if change(j); said != nil {
		said.Version = report.Version
	}
	first = advance(before.Memory, 120, said)
	return first, advance(first.Memory, 121, said)
}

func requireToldOnce(t *testing.T, change func(job), said *report.Report, want []string) {
	t.Helper()
	first, next := rounds(t, change, said)
	require.Equal(t, [][]string{want, nil}, [][]string{narrate.Timeline(first), narrate.Timeline(next)})
}

func progress(a *attempt.Attempt) string {
	return narrate.Message(a, &rules.Verdict{Finding: rules.Progress})
}
