//go:build e2e

package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/test/internal/training"
)

func namesHangs(t *testing.T, on platform) {
	t.Parallel()
	hanging := func(t *testing.T, on platform, fault, timeout string) *scenario {
		return on.start(t, training.Task{
			Launcher: training.Flytekit, Min: 2, Max: 2, Steps: 30, Fault: fault + "@rank-1", Options: map[string]string{"hang-timeout": timeout},
		})
	}
	straggler := func(s *scenario) string {
		return "1 in pod " + s.pod("worker-1") + " on node node"
	}

	for fault, function := range map[string]string{"slow": "strike", "gil": "keep_the_gil"} {
		t.Run("a rank that is "+fault+" is named and left alone", func(t *testing.T) {
			s := hanging(t, on.mostlyWaiting(), fault, "0")
			place := `, at /code/tasks/scenario.py:\d+ in ` + function
			require.Regexp(t, "waiting for rank "+straggler(s)+place, training.Describe(s.awaitReason("the others are waiting")))
			require.Regexp(t, "waiting for rank "+straggler(s)+place+`(?s:.*)Next: .*kubectl logs `+s.pod("worker-1"), s.explain())
			require.Regexp(t, "The stacks of rank 0:(?s:.*) in train\n", s.logs(s.pod("worker-0")))
			s.awaitReason("Rank " + straggler(s) + " has moved on")
			s.succeeds(0)
			require.Len(t, s.Starts(), 2)
		})
	}
	t.Run("a passing hang is outlived", func(t *testing.T) {
		s := hanging(t, on, "sleep-once", "20s")
		s.awaitReason("because rank 1 in " + s.pod("worker-1") + " kept the others waiting for hang-timeout, at /code/tasks/scenario.py:")
		s.succeeds(0)
	})
	t.Run("a lasting one is Hung", func(t *testing.T) {
		s := hanging(t, on, "sleep", "20s")
		event := s.fails("Hung", user, "Rank "+straggler(s), "3 times in the same place, at /code/tasks/scenario.py:", " in hang")
		require.Regexp(t, "(?s)The stack of rank 1.* in train\n.* in strike\n.* in hang$", event.GetError().GetMessage())
		require.Len(t, s.Starts(), 6)
	})
	t.Run("torch's own timeout blames the straggler", func(t *testing.T) {
		s := hanging(t, on, "hang", "0")
		require.Equal(t, s.pod("worker-1"), s.fails("Hung", user, "Rank "+straggler(s), "until they timed out", " in hang").GetError().GetWorker())
	})
}
