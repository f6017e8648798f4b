package attempt_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
)

func TestHowAPodIsRead(t *testing.T) {
	type reading struct {
		state attempt.State
		loss  attempt.LossReason
	}
	terminated, dismissed := report.Account{Exit: report.Terminated}.Message(), report.Account{Exit: report.Dismissed}.Message()
	for name, c := range map[string]struct {
		happens func(fixtures.Pod)
		want    reading
	}{
		"without a node":         {func(fixtures.Pod) {}, reading{state: attempt.Unscheduled}},
		"placed":                 {func(p fixtures.Pod) { p.Waiting("ContainerCreating") }, reading{state: attempt.Starting}},
		"refused by its node":    {func(p fixtures.Pod) { p.On("node-b").Rejected() }, reading{state: attempt.Rejected}},
		"on a silent node":       {func(p fixtures.Pod) { p.Running(11).Silent(12) }, reading{attempt.Silent, attempt.NodeSilent}},
		"evicted, and exits 0":   {func(p fixtures.Pod) { p.Running(11).Evicted(12).Exited(0, 13) }, reading{attempt.Lost, attempt.Evicted}},
		"exits 0 after SIGTERM":  {func(p fixtures.Pod) { p.Running(11).Exited(0, 12, terminated) }, reading{attempt.Lost, attempt.ExitedEarly}},
		"killed":                 {func(p fixtures.Pod) { p.Running(11).Exited(137, 12) }, reading{attempt.Restarting, attempt.Killed}},
		"out of memory":          {func(p fixtures.Pod) { p.Running(11).Exited(137, 12).OOMKilled() }, reading{state: attempt.Exited}},
		"out of memory, exits 0": {func(p fixtures.Pod) { p.Running(11).Exited(0, 12, terminated).OOMKilled() }, reading{state: attempt.Exited}},
		"dismissed":              {func(p fixtures.Pod) { p.Running(11).Exited(0, 12, dismissed) }, reading{state: attempt.Dismissed}},
	} {
		t.Run(name, func(t *testing.T) {
			j := coordinated(t)
			c.happens(j.create("worker-2", 10))
			m := j.at(20).Members[3]
			got := reading{state: m.State}
			if m.Left != nil {
				got.loss = m.Left.Loss
			}
			require.Equal(t, c.want, got)
		})
	}
}
