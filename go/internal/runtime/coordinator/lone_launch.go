package coordinator

import (
	"fmt"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
)

// endLoneLaunches ends a run in which several pods meet in one rendezvous that admits only one of them. That one would
// train alone, and the others wait for it in vain.
func (s *State) endLoneLaunches(now time.Time) {
	seen := map[string]bool{}
	for _, m := range s.members {
		if m.LoneLaunch == "" {
			continue
		}
		if seen[m.LoneLaunch] {
			s.ending = report.Ending{Failed: true, Pod: m.Pod, At: now, ExitCode: 1, Traceback: fmt.Sprintf(loneLaunch, s.Workers)}
		}
		seen[m.LoneLaunch] = true
	}
}

const loneLaunch = "error: the command starts torchrun with --nnodes=1 in each of the task's %d pods, so they cannot train together. " +
	"Leave --nnodes to PET_NNODES, or add --standalone if each pod is to work alone"
