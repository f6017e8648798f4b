package worker

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
)

func TestHowLongRanksAreWaitedFor(t *testing.T) {
	for name, c := range map[string]struct {
		order            wire.Order
		exiting          bool
		writesFor, waits int
	}{
		"in the task's own code":           {waits: 30},
		"saving for a while":               {writesFor: 100, waits: 129},
		"saving for ever":                  {writesFor: 3600, waits: 600},
		"hung":                             {order: wire.Order{Hung: true}, waits: 1},
		"hung, because it is slow to save": {order: wire.Order{Hung: true}, writesFor: 100, waits: 100},
		"exiting":                          {exiting: true, waits: 1},
	} {
		t.Run(name, func(t *testing.T) {
			w, at := Worker{Order: c.order}, func(second int) time.Time { return time.Unix(int64(1000+second), 0) }
			patience, second := NewPatience(at(0)), 0
			for ; ; second++ {
				if second < c.writesFor {
					patience.SeeWriting(at(second))
				}
				if !patience.Lasts(w.QuietTime(c.exiting), at(second)) {
					break
				}
			}
			require.Equal(t, c.waits, second)
		})
	}
}
