package supervisor

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/plaintext"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/timing"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
)

// rankState is all that a rank has to say. It does so when it is asked, and when its part in a save changes.
type rankState struct {
	Rank int `json:"rank"`
	// Signal, sent to Thread, has it write its stacks without the GIL.
	Thread int `json:"thread"`
	Signal int `json:"signal"`

	Counts map[string]uint64 `json:"counts"`
	// WaitsIn and Returned are as in wire.StalledRank.
	WaitsIn  string `json:"waitsIn"`
	Returned bool   `json:"returned"`
	// Raising is true while its main thread is on its way out with an exception, or handles one.
	Raising bool        `json:"raising"`
	Saving  wire.Saving `json:"saving"`
	// OwnHandler is true if SIGTERM would run the task's code, and Writing while any thread saves or uploads.
	OwnHandler bool `json:"ownHandler"`
	Writing    bool `json:"writing"`

	Sizing    wire.Sizing `json:"sizing"`
	Steps     wire.Steps  `json:"steps"`
	SaveError string      `json:"saveError"`
	Inexact   string      `json:"inexact"`
	// Libraries are the packages whose lines are not the task's own.
	Libraries []string `json:"libraries"`
	// Its temporary files are in TemporaryFolders, and have TemporaryMark in their names.
	TemporaryFolders []string `json:"temporaryFolders"`
	TemporaryMark    string   `json:"temporaryMark"`
	// CompileCaches are the folders in which its compilers keep their results.
	CompileCaches []string `json:"compileCaches"`
}

// maxCollectiveName keeps the list of stalled ranks within a message.
const maxCollectiveName = 40

type heardRank struct {
	rankState
	PID int
	// askedAt is zero unless it owes an answer.
	askedAt, movedAt time.Time
	// steadyAt is the first of two answers in a row that each had more collectives, and hasMoved is true of the last.
	steadyAt time.Time
	hasMoved bool
}

func (r *heardRank) owesSave() bool { return r.Saving.Held && !r.Saving.Saved }

func (r *heardRank) isBusy(now time.Time) bool {
	return !r.askedAt.IsZero() && now.Sub(r.askedAt) >= timing.Busy
}

// asStalled does not believe of a rank that keeps the GIL that it is still waiting.
func (r *heardRank) asStalled(now time.Time) wire.StalledRank {
	if r.isBusy(now) {
		return wire.StalledRank{Rank: r.Rank, Counts: r.Counts, Busy: true}
	}
	return wire.StalledRank{Rank: r.Rank, Counts: r.Counts, WaitsIn: plaintext.Start(r.WaitsIn, maxCollectiveName), Returned: r.Returned}
}

// heardRanks are those of the current generation that are connected. It does no I/O.
type heardRanks map[*shim]*heardRank

func (all heardRanks) hear(m message, now time.Time) {
	r := &heardRank{rankState: m.rankState, PID: m.PID, movedAt: now}
	if before := all[m.from]; before != nil {
		r.steadyAt, r.hasMoved = before.steadyAt, !maps.Equal(before.Counts, r.Counts)
		if !r.hasMoved {
			r.movedAt = before.movedAt
		} else if before.hasMoved {
			r.steadyAt = cmp.Or(r.steadyAt, before.movedAt)
		}
	}
	r.Saving.HandlesSIGTERM, all[m.from] = r.OwnHandler, r
}

func (all heardRanks) inOrder() []*heardRank {
	return slices.SortedFunc(maps.Values(all), func(a, b *heardRank) int { return cmp.Or(cmp.Compare(a.Rank, b.Rank), cmp.Compare(a.PID, b.PID)) })
}

// describe puts them into the pod's status, with the saves that others have left unfinished.
func (all heardRanks) describe(status *wire.Status, unfinished []wire.Saving, now time.Time) {
	saving, sizing := slices.Clone(unfinished), wire.Sizing{}
	status.Stalled = nil
	for _, r := range all.inOrder() {
		saving = append(saving, r.Saving)
		status.Inexact = cmp.Or(wire.Text(r.Inexact), status.Inexact)
		if r.Sizing.Workers > 0 && (sizing.Workers == 0 || sizing.Follows() && !r.Sizing.Follows()) {
			sizing = r.Sizing
		}
		if now.Sub(r.movedAt) >= timing.Stall && len(status.Stalled) < wire.MaxStalled {
			status.Stalled = append(status.Stalled, r.asStalled(now))
		}
	}
	status.Saving = wire.Together(saving)
	if sizing.Keeps = wire.Text(sizing.Keeps); sizing.Workers > 0 && sizing.Check() == nil {
		status.Sizing = sizing
	}
}

func (all heardRanks) any(matches func(*heardRank) bool) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(all)), matches)
}
