package coordinator_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/coordinator"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
)

func TestBadPeersAreRefusedAndDisturbNothing(t *testing.T) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	go coordinator.Serve(t.Context(), listener, coordinator.Options{Token: "secret", Job: coordinator.Job{Workers: 1}, Reports: io.Discard})

	exchange := func(stream wire.ClientStream, status wire.Status) (*wire.Order, error) {
		_ = stream.Send(&status) // the reason for an error comes with the answer
		return stream.Receive()
	}
	honest := wire.Status{Pod: report.Pod{Name: "a", UID: "1"}, Phase: wire.Ready, Launcher: wire.Launcher{MinWorkers: 1, MaxWorkers: 2, Processes: 1}}
	worker, err := wire.Join(t.Context(), listener.Addr().String(), "secret")
	require.NoError(t, err)
	seated, err := exchange(worker, honest)
	require.NoError(t, err)
	require.Equal(t, 1, seated.Seat.Generation)

	// Each claims the worker's pod, which would take its place if it were heard.
	const greeting = "flyte-elastic/1 secret\n"
	with := func(change func(*wire.Status)) string {
		changed := honest
		change(&changed)
		line, err := json.Marshal(changed)
		require.NoError(t, err)
		return string(line)
	}
	unchanged := with(func(*wire.Status) {})
	for name, c := range map[string]struct{ says, want string }{
		"no greeting":     {unchanged, "the token is not"},
		"no token":        {"flyte-elastic/1 \n" + unchanged, "the token is not"},
		"another token":   {"flyte-elastic/1 secret2\n" + unchanged, "the token is not"},
		"another version": {"flyte-elastic/2 secret\n" + unchanged, "the protocol not"},
		"HTTP":            {"GET / HTTP/1.1\r\n\r", "the protocol not"},
		"oversized":       {greeting + with(func(s *wire.Status) { s.Why = strings.Repeat("x", 1<<16) }), "too long"},
		"a long text":     {greeting + with(func(s *wire.Status) { s.Why = strings.Repeat("x", 1000) }), "a text is too long"},
		"not a status":    {greeting + "[1, 2]", "said: [1, 2]"},
		"no pod":          {greeting + `{"phase": "ready"}`, "it names no pod"},
		"unknown phase":   {greeting + with(func(s *wire.Status) { s.Phase = "dancing" }), "its phase is unknown"},
		"no sizes":        {greeting + with(func(s *wire.Status) { s.Launcher = wire.Launcher{} }), "sizes are impossible"},
		"a seat outside":  {greeting + with(func(s *wire.Status) { s.Seat = wire.Seat{Generation: 9, Index: 2, Workers: 2} }), "its seat is impossible"},
		"a vast world":    {greeting + with(func(s *wire.Status) { s.Seat = wire.Seat{Generation: 9, Workers: 1 << 40} }), "its seat is impossible"},
	} {
		t.Run(name, func(t *testing.T) {
			connection, err := new(net.Dialer).DialContext(t.Context(), "tcp", listener.Addr().String())
			require.NoError(t, err)
			_, _ = fmt.Fprintln(connection, c.says)
			answers := bufio.NewScanner(connection)
			require.True(t, answers.Scan(), answers.Err())
			require.Contains(t, answers.Text(), c.want)
			require.False(t, answers.Scan(), "the coordinator hangs up")
			require.NoError(t, connection.Close())
		})
	}
	t.Run("a worker learns why", func(t *testing.T) {
		stranger, err := wire.Join(t.Context(), listener.Addr().String(), "secret2")
		require.NoError(t, err)
		_, err = exchange(stranger, honest)
		require.ErrorContains(t, err, "the token is not this attempt's")
	})

	standing, err := exchange(worker, honest)
	require.NoError(t, err)
	require.Equal(t, seated, standing)
}

func TestStrangersTakeUpLittleAndKeepNoWorkerOut(t *testing.T) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	go coordinator.Serve(t.Context(), listener, coordinator.Options{Token: "secret", Job: coordinator.Job{Workers: 1}, Reports: io.Discard})
	inUse := func() uint64 {
		var memory runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&memory)
		return memory.HeapInuse + memory.StackInuse
	}
	before := inUse()
	for i := range 2000 {
		stranger, err := new(net.Dialer).DialContext(t.Context(), "tcp", listener.Addr().String())
		require.NoError(t, err)
		t.Cleanup(func() { _ = stranger.Close() })
		_, _ = stranger.Write(make([]byte, i%2*60_000)) // it may have been refused already
	}
	worker, err := wire.Join(t.Context(), listener.Addr().String(), "secret")
	require.NoError(t, err)
	require.NoError(t, worker.Send(&wire.Status{Pod: report.Pod{Name: "a", UID: "1"}, Phase: wire.Starting}))
	_, err = worker.Receive()
	require.NoError(t, err)
	require.Less(t, inUse(), before+8<<20)
}
