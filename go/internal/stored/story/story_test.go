package story_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/story"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
)

func at(second int) time.Time { return fixtures.At(second).Time }

func timesAt(second int, totals story.Totals) [4]float64 {
	times := (&story.Story{Totals: totals, Began: at(0), Until: at(second)}).Times()
	return [4]float64{times.Starting.Seconds(), times.Training.Seconds(), times.Redone.Seconds(), times.Paused.Seconds()}
}

func TestTheTruePauseReplacesThatOfTheProcesses(t *testing.T) {
	first := report.Generation{Number: 1, StartedAt: at(10), Resume: report.Resume{By: report.ByAdapter, FirstStepAt: at(15)}}
	totals := story.Totals{}.With(first).WithResume(first)
	require.Equal(t, [4]float64{15, 85, 0, 0}, timesAt(100, totals))

	// The last step ended at 100, and the ranks at 105.
	next := report.Generation{Number: 2, StartedAt: at(106), Pause: time.Second, AwaitsStep: true, Cause: report.Cause{Reason: report.Notified}}
	totals = totals.With(next)
	require.Equal(t, [4]float64{15, 90, 0, 5}, timesAt(110, totals), "a set-up is no training")

	next.Number, next.StartedAt, next.Cause.Reason = 3, at(112), report.Vanished
	totals = totals.With(next)
	require.Equal(t, [4]float64{15, 90, 0, 10}, timesAt(115, totals), "nor is a generation that took no step")

	next.Resume = report.Resume{By: report.ByAdapter, FirstStepAt: at(120), Pause: report.Parts{Stopping: 5 * time.Second, SetUp: 15 * time.Second}, Redone: 3 * time.Second}
	totals = totals.WithResume(next)
	require.Equal(t, [4]float64{15, 162, 3, 20}, timesAt(200, totals))
	require.Equal(t, 2, totals.Restarts)
}

func TestTheSetUpAfterASuspensionIsPartOfItsPause(t *testing.T) {
	totals := story.Totals{}.With(report.Generation{Number: 1, StartedAt: at(10)}).Suspended(at(50))
	again := report.Generation{Number: 1, StartedAt: at(80), Resume: report.Resume{By: report.ByAdapter, FirstStepAt: at(90)}}
	require.Equal(t, [4]float64{10, 50, 0, 40}, timesAt(100, totals.With(again).WithResume(again)))
}
