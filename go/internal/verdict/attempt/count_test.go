package attempt_test

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestLossesAndRestartsAreCountedOnce(t *testing.T) {
	type count struct{ losses, restarts int32 }
	for name, c := range map[string]struct {
		happens func(*job)
		want    count
	}{
		"an eviction":                  {func(j *job) { j.evict(10, "worker-1") }, count{losses: 1}},
		"a replacement nobody saw":     {func(j *job) { j.create("worker-1", 10).Running(11) }, count{losses: 1}},
		"a pod that came and went too": {func(j *job) { j.create("worker-1", 10).Running(11); j.evict(12, "worker-1") }, count{losses: 2}},
		"a finished pod, cleared away": {func(j *job) { j.pods["worker-1"].Exited(0, 10); j.at(11); delete(j.pods, "worker-1") }, count{}},
		"the coordinator's eviction":   {func(j *job) { j.evict(10, "master-0") }, count{}},
		"a restart in place":           {func(j *job) { j.pods["worker-1"].Exited(137, 10).Running(11) }, count{restarts: 1}},
		"a restart, and then a loss":   {func(j *job) { j.pods["worker-1"].Exited(137, 10).Running(11); j.evict(12, "worker-1") }, count{1, 1}},
	} {
		t.Run(name, func(t *testing.T) {
			j := coordinated(t)
			c.happens(j)
			first, second := j.at(20).Change, j.at(21).Change
			j.seen.Departures = nil // as when propeller restarts
			last := j.at(22).Memory
			require.Equal(t, []count{c.want, {}, c.want},
				[]count{{first.Losses, first.Restarts}, {second.Losses, second.Restarts}, {last.Losses, last.Restarts}})
		})
	}
}
