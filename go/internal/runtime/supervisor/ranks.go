package supervisor

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
)

// rankState is all that a rank has to say. It does so when it is asked, and when its part in a save changes.
type rankState struct {
	Rank int `json:"rank"`
	PID  int `json:"pid"`
	// Signal, sent to Thread, has it write its stacks without the GIL.
	Thread int `json:"thread"`
	Signal int `json:"signal"`

	Counts    map[string]uint64 `json:"counts"`
	Framework string            `json:"framework"`
	Saving    wire.Saving       `json:"saving"`
	// SIGTERM says whose handler that would run, if any.
	SIGTERM string `json:"sigterm"`
}

// The handlers. Lightning's enters a collective, and so hangs unless all ranks get the signal.
const (
	tasksHandler      = "task"
	lightningsHandler = "lightning"
)

// busyTime is how long a rank may take to answer, before it counts as keeping the GIL.
const busyTime = 1500 * time.Millisecond

type heardRank struct {
	rankState
	// askedAt is zero unless it owes an answer.
	askedAt, movedAt time.Time
}

func (r *heardRank) owesSave() bool { return r.Saving.Held && !r.Saving.Saved }

func (r *heardRank) isBusy(now time.Time) bool {
	return !r.askedAt.IsZero() && now.Sub(r.askedAt) >= busyTime
}

// heardRanks are those of the current generation that are connected. It does no I/O.
type heardRanks map[*shim]*heardRank

func (all heardRanks) hear(from *shim, state rankState, now time.Time) {
	movedAt := now
	if before := all[from]; before != nil && maps.Equal(before.Counts, state.Counts) {
		movedAt = before.movedAt
	}
	state.Saving.HandlesSIGTERM = state.SIGTERM == tasksHandler
	all[from] = &heardRank{rankState: state, movedAt: movedAt}
}

func (all heardRanks) inOrder() []*heardRank {
	return slices.SortedFunc(maps.Values(all), func(a, b *heardRank) int { return cmp.Or(cmp.Compare(a.Rank, b.Rank), cmp.Compare(a.PID, b.PID)) })
}

// describe puts them into the pod's status, with the saves that others have left unfinished.
func (all heardRanks) describe(status *wire.Status, unfinished []wire.Saving, now time.Time) {
	saving := slices.Clone(unfinished)
	status.Still = nil
	for _, r := range all.inOrder() {
		saving, status.Framework = append(saving, r.Saving), cmp.Or(wire.Text(r.Framework), status.Framework)
		if now.Sub(r.movedAt) >= wire.StillTime && len(status.Still) < wire.MaxStill {
			status.Still = append(status.Still, wire.StillRank{Rank: r.Rank, Counts: r.Counts, Busy: r.isBusy(now)})
		}
	}
	status.Saving = wire.Together(saving)
}

// wouldHangOnSIGTERM is false if any of them has a use for it.
func (all heardRanks) wouldHangOnSIGTERM() bool {
	handlers := map[string]bool{}
	for _, r := range all {
		handlers[r.SIGTERM] = true
	}
	return handlers[lightningsHandler] && !handlers[tasksHandler]
}
