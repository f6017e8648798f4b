package rehearsal_test

import (
	"fmt"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/rehearsal"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
)

// steps are those of a sound run, in which each adds 1 to the weights.
func steps(first, last int, edits ...func(*rehearsal.Step)) (taken []rehearsal.Step) {
	for number := first; number <= last; number++ {
		taken = append(taken, rehearsal.Step{Samples: []string{fmt.Sprint(number)}, Weights: rehearsal.Sums{float64(100 + number)}})
		for _, edit := range edits {
			edit(&taken[len(taken)-1])
		}
	}
	taken[0].Before = rehearsal.Sums{float64(99 + first)}
	return taken
}

func off(by float64) func(*rehearsal.Step) { return func(s *rehearsal.Step) { s.Weights[1] += by } }

func TestWhatARunShows(t *testing.T) {
	undisturbed := rehearsal.Comparison(steps(1, 20))
	otherSamples := func(s *rehearsal.Step) { s.Samples = []string{"other"} }
	foreign := steps(6, 20)
	foreign[0].Before[2] = 7
	for name, c := range map[string]struct {
		after  []rehearsal.Step
		want   string
		advice string
	}{
		"exact":          {steps(9, 20), "0 same same", ""},
		"from a save":    {steps(6, 20), "3 same same", ""},
		"rounded":        {steps(9, 20, off(0.001)), "0 same same but for rounding", ""},
		"from zero":      {steps(1, 20), "8 cannot be compared cannot be compared", "It began again from zero, after 8 steps"},
		"other samples":  {steps(6, 20, otherSamples, off(1)), "3 different different", "weights of step 5, but step 6 had other samples"},
		"other momentum": {steps(6, 20, off(1)), "3 same different", "Step 6 had the right samples, and left other weights"},
		"too many steps": {steps(6, 25), "3 same same", "It resumed after step 5 and took 20 more, but a whole run has 20"},
		"half loaded":    {foreign, "3 cannot be compared cannot be compared", "weights that no step had left"},
	} {
		f := undisturbed.Judge(rehearsal.Run{Before: steps(1, 8), After: c.after}, true)
		require.Equal(t, c.want, fmt.Sprintf("%d %s %s", f.Redone, f.Samples, f.Weights), name)
		require.Contains(t, f.Advice, c.advice, name)
		require.Equal(t, c.advice != "", f.Failed, name)
	}
}

func TestATaskWithSnapshotsIsNotToldToSave(t *testing.T) {
	run := rehearsal.Run{Before: steps(1, 8), After: steps(9, 20, off(1)), Resume: report.Resume{From: report.FromMemory}}
	require.Contains(t, rehearsal.Comparison(steps(1, 20)).Judge(run, true).Advice, "that the snapshot lacks")
}

func TestRunsThatCannotBeComparedDoNotFail(t *testing.T) {
	undisturbed, run := rehearsal.Comparison(steps(1, 20)), rehearsal.Run{Before: steps(1, 8), After: steps(9, 20, off(1))}
	require.True(t, undisturbed.Repeats(steps(1, 20)))
	require.False(t, undisturbed.Repeats(steps(1, 20, off(1))))
	require.True(t, undisturbed.Judge(run, true).IsDoubtful)
	require.Contains(t, undisturbed.Judge(run, false).Advice, "Set a seed")
	require.False(t, undisturbed.Judge(run, false).Failed)

	run.IsResized, run.Resume.By = true, report.ByAdapter
	require.True(t, undisturbed.Judge(run, true).Failed)
	undisturbed[3].Draws = true
	require.Contains(t, undisturbed.Judge(run, true).Advice, "dropout")
	require.False(t, undisturbed.Judge(run, true).Failed)
}

func TestAStepCountsOnceAllRanksHaveRecordedIt(t *testing.T) {
	folder := fstest.MapFS{
		"steps-1-0": {Data: []byte(`{"samples":["b"],"weights":[1,2,3]}` + "\n" + `{"samples":["c"],"weights":[4,5,6]}` + "\n")},
		"steps-1-1": {Data: []byte(`{"samples":["a"],"weights":[1,0,0],"draws":true}` + "\n" + `{"samples":["d"],"wei`)},
	}
	require.Equal(t, []rehearsal.Step{{Samples: []string{"a", "b"}, Weights: rehearsal.Sums{2, 2, 3}, Draws: true}}, rehearsal.ReadSteps(folder, 1))
	require.Empty(t, rehearsal.ReadSteps(folder, 2))
}
