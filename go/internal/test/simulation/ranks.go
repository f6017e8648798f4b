package simulation

import (
	"slices"
	"syscall"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/timing"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/worker"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/manifest"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
)

// rank is one process of the task's code.
type rank struct {
	supervisor *supervisor
	pod        *pod
	index      int
	group      *group

	runs, hangs bool
	// cutOff is true from a partition until a coordinator confirms its seat.
	cutOff bool
	// endsAt is never until its end is in sight.
	endsAt    int
	end       worker.RankEnd
	exception string

	saving wire.Saving
	saveAt int
}

func (w *world) startRank(s *supervisor) *rank {
	r := &rank{supervisor: s, pod: s.pod, index: s.Seat.Index, group: w.groupFor(s.Seat), runs: true, endsAt: never}
	r.group.ranks[r.index] = r
	return r
}

// endAt leaves an earlier end as it is. The rank may be nil.
func (r *rank) endAt(second int, end worker.RankEnd) {
	if r != nil && r.runs && second < r.endsAt {
		r.endsAt, r.end = second, end
	}
}

func (r *rank) raise(second int, exception string) {
	if second < r.endsAt {
		r.exception = exception
		r.endAt(second, worker.RankEnd{ExitCode: 1, Traceback: fixtures.Traceback(exception)})
	}
}

// kill takes a nil rank too.
func (r *rank) kill() {
	if r != nil && r.runs {
		r.runs, r.end = false, worker.RankEnd{ExitCode: -int(syscall.SIGKILL)}
	}
}

func (r *rank) returned() bool { return !r.runs && r.end.ExitCode == 0 }

func (r *rank) obey(save wire.Save) {
	if save.Hold && !r.saving.Held {
		r.saving.Held, r.saving.Passed = true, r.group.passed
	}
	r.saveAt = max(r.saveAt, save.At)
}

// isHeld matches a rank that waits at a boundary, for the coordinator's word or for its end.
func (r *rank) isHeld() bool {
	return r.saving.Able && r.saving.Held && (r.saveAt == 0 || r.saveAt == r.group.passed)
}

func (r *rank) answer(inquiry wire.Inquiry) wire.Answer {
	if inquiry.AtMilli == 0 || inquiry.Rank != r.index {
		return wire.Answer{To: inquiry}
	}
	return wire.Answer{To: inquiry, Place: "train.py:7", Stack: `  File "train.py", line 7, in train`}
}

// still has a rank that waits for the others one collective ahead.
func (r *rank) still(now int, seesWaits bool) []wire.StalledRank {
	if time.Duration(now-r.group.movedAt)*time.Second < timing.Stall {
		return nil
	}
	counts := map[string]uint64{"default": uint64(r.group.passed)}
	if r.group.passed == 0 {
		counts = map[string]uint64{wire.Forming: 1}
	} else if r.waitsForPeers() {
		counts["default"]++
	}
	still := wire.StalledRank{Rank: r.index, Counts: counts}
	if seesWaits && r.waitsForPeers() {
		still.WaitsIn = "all_reduce"
	}
	return []wire.StalledRank{still}
}

func (r *rank) waitsForPeers() bool { return r.runs && !r.hangs && !r.isHeld() && !r.group.finished }

// group is the ranks of one generation, which step together.
type group struct {
	generation int
	rankZero   wire.Address
	// ranks are nil until they start.
	ranks []*rank
	// step counts from the start of training, and passed from that of the group.
	step, passed, movedAt int
	finished, erred       bool
	// stuck is true once a collective will never end.
	stuck bool
	// taken is its last snapshot, and counted the last that has its copies.
	taken, counted manifest.ID
}

func (w *world) groupFor(seat wire.Seat) *group {
	for _, g := range w.groups {
		if g.generation == seat.Generation && g.rankZero == seat.RankZero {
			return g
		}
	}
	g := &group{generation: seat.Generation, rankZero: seat.RankZero, ranks: make([]*rank, seat.Workers), movedAt: w.now}
	w.groups = append(w.groups, g)
	return g
}

func (g *group) any(matches func(*rank) bool) bool {
	return slices.ContainsFunc(g.ranks, func(r *rank) bool { return r != nil && matches(r) })
}

func (g *group) running() []*rank {
	return where(g.ranks, func(r *rank) bool { return r != nil && r.runs })
}
