package coordinator

import (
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
			s.ending = report.Ending{Failed: true, Pod: m.Pod, At: now, ExitCode: 1, LoneLaunches: true}
		}
		seen[m.LoneLaunch] = true
	}
}
