package supervisor

import (
	"maps"
	"slices"
	"syscall"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/timing"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/worker"
)

// rankEnds gives the pod's own output to the first rank that has died by itself. Reading it once is enough.
func (s *supervisor) rankEnds(exitCodes []int) (ends []worker.RankEnd) {
	takePrinted := true
	for i, r := range s.ranks[:min(len(s.ranks), len(exitCodes))] {
		_, returned := s.returnedAt[s.Seat.FirstRank+i]
		end := worker.RankEnd{ExitCode: exitCodes[i], Traceback: r.takeTraceback(s.Folder), Returned: returned}
		if end.ExitCode != 0 && end.ExitCode != -int(syscall.SIGKILL) {
			if takePrinted {
				end.Printed, takePrinted = s.output.take(timing.LogCatchUp), false
			}
			end.Printed += r.endOfLog()
		}
		ends = append(ends, end)
	}
	return ends
}

func (s *supervisor) noteReturn(r rankState, now time.Time) {
	if _, known := s.returnedAt[r.Rank]; r.Returned && !known {
		s.returnedAt[r.Rank] = now
	}
}

// listReturned adds to the stalled ranks those that have returned, and are no longer heard.
func (s *supervisor) listReturned(now time.Time) {
	for _, number := range slices.Sorted(maps.Keys(s.returnedAt)) {
		isHeard := s.heard.any(func(r *heardRank) bool { return r.Rank == number })
		if s.Phase == wire.Running && !isHeard && now.Sub(s.returnedAt[number]) >= timing.Stall && len(s.Stalled) < wire.MaxStalled {
			s.Stalled = append(s.Stalled, wire.StalledRank{Rank: number, Returned: true})
		}
	}
}
