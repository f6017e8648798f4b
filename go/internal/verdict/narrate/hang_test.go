package narrate_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/narrate"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/rules"
)

const rankOne, place = "1 in pod " + podOne + " on node node-a", "train.py:12 in load"

func TestAWaitIsToldWhileItLastsAndWhenItEndsTheRun(t *testing.T) {
	const (
		at     = ", at " + place
		thrice = " for 2m0s, 3 times in the same place" + at
		uneven = "\n\nThe ranks may disagree on the number of steps, as they do when their shares of the data are uneven. Each pod's log has the stacks of its ranks."
	)
	for name, c := range map[string]struct {
		how           report.Standstill
		waiting, hung string
	}{
		"one is behind":         {report.IsBehind, "the others are waiting for rank " + rankOne + at, "Rank " + rankOne + " kept the others waiting" + thrice},
		"one has returned":      {report.HasReturned, "the others are waiting for rank " + rankOne + ", which has returned", "Rank " + rankOne + " had returned, and kept the others waiting" + thrice + uneven},
		"one collective":        {report.InOneCollective, "all ranks are waiting in one collective that does not end. Rank " + rankOne + at, "All ranks waited in one collective that does not end" + thrice},
		"different collectives": {report.InDifferentCollectives, "all ranks are waiting in different collectives. Rank " + rankOne + at, "All ranks waited in different collectives" + thrice + uneven},
	} {
		t.Run(name, func(t *testing.T) {
			straggler := report.Straggler{Rank: 1, Place: place, How: c.how}
			a, _ := rounds(t, nothing, &report.Report{Training: true, Workers: 2, Wait: &report.Wait{Straggler: straggler, Pod: workerOne}})
			require.Equal(t, "2 of 2 workers training; "+c.waiting, progress(a))
			a.Ending = &report.Ending{Pod: workerOne, Hang: report.Hang{Straggler: straggler, Waited: 2 * time.Minute, Times: 3}}
			require.Equal(t, c.hung, narrate.Message(a, &rules.Verdict{Finding: rules.Hung}))
		})
	}
}

func TestAStragglersMovingOnIsToldOnce(t *testing.T) {
	wait := &report.Wait{Straggler: report.Straggler{Rank: 1, Place: place}, Pod: workerOne, Since: fixtures.At(10).Time, Until: fixtures.At(110).Time}
	said := &report.Report{Training: true, Workers: 2, Wait: wait}
	requireToldOnce(t, nothing, said, []string{"Rank " + rankOne + " has moved on, after the others had waited for 1m40s, at " + place})
	a, _ := rounds(t, nothing, said)
	require.Equal(t, "2 of 2 workers training", progress(a))
}
