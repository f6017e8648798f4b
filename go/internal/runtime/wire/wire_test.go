package wire_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
)

func TestWhichStatusCanWaitForAHeartbeat(t *testing.T) {
	first, second := wire.Seat{Generation: 1}, wire.Seat{Generation: 2}
	training, stopping := wire.Status{Phase: wire.Running, Seat: first}, wire.Status{Phase: wire.Running, Seat: first, DoneWith: 1}
	stopped, starting := wire.Status{Phase: wire.Ready, Seat: first, DoneWith: 1}, wire.Status{Phase: wire.Launching, Seat: second, DoneWith: 1}
	for name, c := range map[string]struct {
		last, next wire.Status
		canWait    bool
	}{
		"a step":                    {training, wire.Status{Phase: wire.Running, Seat: first, Progress: wire.Progress{MovedAt: 1}}, true},
		"about to stop":             {training, stopping, true},
		"stopped":                   {stopping, stopped, false},
		"told after it had stopped": {wire.Status{Phase: wire.Ready, Seat: first}, stopped, false},
		"about to start":            {stopped, starting, true},
		"and with a notice":         {stopped, wire.Status{Phase: wire.Launching, Seat: second, DoneWith: 1, Notified: true}, false},
		"started":                   {starting, wire.Status{Phase: wire.Running, Seat: second, DoneWith: 1}, false},
	} {
		require.Equal(t, c.canWait, c.next.CanWait(&c.last), name)
	}
}
