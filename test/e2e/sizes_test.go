//go:build e2e

package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/test/internal/training"
)

// trainsOnWithFewerWorkers has enough steps left after the minute for a growth to pay.
func trainsOnWithFewerWorkers(t *testing.T, on platform) {
	const steps = 1000
	s := on.startOnMachines(t, 3, training.Saving("unsaved", 2, 3, steps))
	s.awaitStep(s.awaitWorld(3, time.Time{}).Step + 10)
	s.setMachines(2)
	lostAt := s.evict(s.pod("worker-1"))
	first := s.awaitWorld(2, lostAt)
	s.hold(lostAt.Add(time.Minute))
	require.Equal(t, 2, s.LastStep().World)
	require.Greater(t, s.LastStep().Step, first.Step+50)

	s.setMachines(3)
	s.awaitWorld(3, first.At())
	s.awaitReason("world size of 3")
	s.release().succeeds(0)
	s.tookEveryStep(steps)
	require.Len(t, s.Steps(), steps, "no step was redone")
	require.Equal(t, s.Weights()[0].Mark, s.Weights()[2].Mark)
}
