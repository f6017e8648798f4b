package attempt_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/diagnose"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
)

var unjoined = report.Account{Exit: report.Unjoined, Error: report.Error{Kind: string(diagnose.TaskError), Summary: fixtures.Bug}}.Message()

func TestAFailedStartIsALossUnlessNoWorkerGetsFurther(t *testing.T) {
	all := []string{"worker-0", "worker-1", "worker-2"}
	for name, c := range map[string]struct {
		training                bool
		failing, losses, errors []string
	}{
		"one worker may yet join":    {failing: all[:2], losses: all[:2]},
		"all fail":                   {failing: all, errors: all},
		"all fail, once ranks train": {training: true, failing: all, losses: all},
	} {
		t.Run(name, func(t *testing.T) {
			j := coordinated(t)
			j.says(report.Report{Training: c.training})
			for _, name := range c.failing {
				j.pods[name].Exited(1, 10, unjoined)
			}
			facts := j.at(11).Facts
			require.Equal(t, [][]string{c.losses, c.errors}, [][]string{slots(facts.Where(attempt.IsLoss)), slots(facts.Where(attempt.IsError))})
		})
	}
}

func TestANodeIsAtFaultForItsSecondFailedStart(t *testing.T) {
	j := coordinated(t)
	j.pods["worker-0"].Exited(1, 10, unjoined)
	j.pods["worker-1"].On("node-b").Exited(1, 10, unjoined)
	require.Empty(t, j.at(11).FaultsOfLostPods())
	j.pods["worker-1"].Running(12).Exited(1, 13, unjoined)
	require.Equal(t, []string{"worker-1"}, slots(j.at(14).FaultsOfLostPods()))
}
