package attempt_test

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAnIncidentClosesOnceAQuorumHasRunForTwoMinutes(t *testing.T) {
	type incident struct{ opened, lastLoss, whole, closes, survivors int }
	replace := func(j *job, second int) { j.create("worker-0", second).Running(second) }
	for name, c := range map[string]struct {
		then func(*job)
		want []incident
	}{
		"after the loss":                {func(*job) {}, []incident{{10, 10, 0, 130, 3}}},
		"after a join":                  {func(j *job) { replace(j, 50) }, []incident{{10, 10, 50, 170, 3}}},
		"after a loss that it takes in": {func(j *job) { j.evict(100, "worker-1") }, []incident{{10, 100, 0, 220, 2}}},
		"never, below the quorum":       {func(j *job) { j.evict(20, "worker-1", "worker-2") }, []incident{{10, 20, 0, 0, 1}}},
		"never, without the store":      {func(j *job) { j.evict(20, "master-0") }, []incident{{10, 20, 0, 0, 3}}},
		"and a late join leaves it so":  {func(j *job) { j.at(140); replace(j, 150) }, []incident{{10, 10, 150, 130, 3}}},
		"and a late loss opens another": {func(j *job) { j.evict(140, "worker-1") }, []incident{{10, 10, 0, 130, 0}, {140, 140, 0, 260, 2}}},
	} {
		t.Run(name, func(t *testing.T) {
			j := elastic(t)
			j.evict(10, "worker-0")
			j.at(11)
			c.then(j)
			var got []incident
			for _, i := range j.at(160).Incidents {
				got = append(got, incident{secondOf(i.OpenedAt.Unix()), secondOf(i.LastLossAt.Unix()), secondOf(i.WholeAt.Unix()), secondOf(i.ClosesAt.Unix()), i.Survivors})
			}
			require.Equal(t, c.want, got)
		})
	}
}

func TestASilentNodeThatComesBackLeavesNoIncident(t *testing.T) {
	j := elastic(t)
	j.pods["worker-0"].Silent(10)
	require.NotNil(t, j.at(11).OpenIncident())
	j.pods["worker-0"].Running(2)
	require.Empty(t, j.at(12).Incidents)
}
