package coordinator_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/coordinator"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
)

// FuzzWire has three peers take turns at sending lines. No status that passes the check may bring a coordinator down, or
// make it write a report that the plugin cannot read.
func FuzzWire(f *testing.F) {
	const (
		launcher = `"launcher":{"minWorkers":1,"maxWorkers":2,"processes":1,"maxRestarts":1}`
		a, b     = `{"pod":{"name":"a","uid":"1"},` + launcher, `{"pod":{"name":"b","uid":"2"},` + launcher
		seatA    = `,"seat":{"generation":1,"index":0,"workers":2,"ranks":2}`
		seatB    = `,"seat":{"generation":1,"index":1,"workers":2,"ranks":2}`
		running  = a + seatA + `,"phase":"running","saving":{"able":true},"still":[{"rank":0,"counts":{"0":2}}]}` + "\n"
	)
	f.Add(a + `,"phase":"ready"}` + "\n" + b + `,"phase":"ready"}`)
	f.Add(running + b + seatB + `,"phase":"running","still":[{"rank":1,"counts":{"0":1},"busy":true}],"answer":{"place":"here"}}`)
	f.Add(running + b + seatB + `,"phase":"ready","outOf":1,"failure":{"blame":1,"timedOut":true,"traceback":"boom"}}`)
	f.Add(running + b + seatB + `,"phase":"running","notified":true,"saving":{"able":true,"held":true,"passed":3,"saved":true}}`)
	f.Add(a + seatA + `,"phase":"succeeded","savedIn":1,"ending":{"failed":true,"at":"2026-01-01T00:00:00Z","hang":{"waited":1}}}`)
	const keeping = `,"keeping":{"machine":"m","holdings":[{"snapshot":{"fit":"f","takenAt":1,"workers":2,"ranks":2},"own":[0,1],"shared":[0,1]}]}}`
	f.Add(a + `,"phase":"ready"` + keeping + "\n" + b + `,"phase":"ready"` + keeping)
	f.Fuzz(func(t *testing.T, lines string) {
		now := time.Unix(1000, 0)
		state := coordinator.NewState(coordinator.Job{Workers: 2, HangTimeout: 4 * time.Second}, now)
		for turn, line := range strings.Split(lines+"\n\n\n\n", "\n") {
			var status wire.Status
			if json.Unmarshal([]byte(line), &status) == nil && status.Check() == nil {
				state.Hear(coordinator.Peer(turn%3), &status, now)
			}
			now = now.Add(2 * time.Second)
			state.Decide(now)
			_, readable := report.Latest(state.Report().Line())
			require.True(t, readable)
		}
	})
}
