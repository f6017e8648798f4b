package worker

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
)

func TestAPodWithANoticeStaysForTheLastCopyOfASnapshot(t *testing.T) {
	for name, c := range map[string]struct {
		custody         wire.Custody
		cutOff, writing bool
		owes            bool
		next            Action
	}{
		"others hold it":             {custody: wire.Relieved, writing: true, next: PassOnNotice},
		"they may have gone since":   {custody: wire.Relieved, cutOff: true, writing: true, owes: true, next: Wait},
		"it is writing":              {writing: true, owes: true, next: Wait},
		"it has written":             {owes: true, next: PassOnNotice},
		"a successor is to fetch it": {custody: wire.Awaited, owes: true, next: Wait},
	} {
		w := training(t)
		w.Notified = true
		require.Equal(t, StopRanks, w.Next())
		require.False(t, w.OwesWrite(), "its ranks may yet give a later one")
		w.RanksEnded(RankEnd{})
		w.Order, w.CutOff, w.Writing = wire.Order{Custody: c.custody}, c.cutOff, c.writing
		require.Equal(t, c.owes, w.OwesWrite(), name)
		require.Equal(t, c.next, w.Next(), name)
	}
}

func TestAnErrorIsMarkedOnlyIfItCountsAndBeforeTheTaskEnds(t *testing.T) {
	w := training(t)
	w.RanksEnded(exit(1, bug))
	w.Order = seat(2)
	require.False(t, w.HasRaised(), "a loss has explained it")
	w.Order, w.Writing = ended(1, true), true
	require.True(t, w.HasRaised())
	require.Equal(t, Wait, w.Next())
	w.Writing = false
	require.Equal(t, LetReturn, w.Next())
}
