package attempt_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
)

func TestSinceWhenAJobIsShortOfWorkers(t *testing.T) {
	type since struct{ degraded, belowQuorum, noCoordinator int }
	for name, c := range map[string]struct {
		job     func(*testing.T) *job
		happens func(*job)
		want    since
	}{
		"a quorum is left":        {elastic, func(j *job) { j.evict(10, "worker-0", "worker-1") }, since{degraded: 10}},
		"the quorum goes later":   {elastic, func(j *job) { j.evict(10, "worker-0", "worker-1"); j.at(11); j.evict(20, "worker-2") }, since{10, 20, 0}},
		"all run again":           {elastic, func(j *job) { j.evict(10, "worker-0"); j.at(11); j.create("worker-0", 20).Running(21) }, since{}},
		"it holds no machine":     {coordinated, func(j *job) { j.evict(10, "master-0", "worker-0", "worker-1", "worker-2") }, since{}},
		"running workers wait":    {coordinated, func(j *job) { j.says(report.Report{WaitingSince: fixtures.At(15).Time}) }, since{belowQuorum: 15}},
		"the coordinator is away": {coordinated, func(j *job) { j.evict(10, "master-0"); j.at(11) }, since{noCoordinator: 11}},
	} {
		t.Run(name, func(t *testing.T) {
			j := c.job(t)
			c.happens(j)
			m := j.at(30).Memory
			require.Equal(t, c.want, since{secondOf(m.DegradedSince), secondOf(m.BelowQuorumSince), secondOf(m.NoCoordinatorSince)})
		})
	}
}
