package coordinator_test

import (
	"bytes"
	"context"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/coordinator"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/report"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
)

func TestBadPeersAreRefusedAndDisturbNothing(t *testing.T) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	served := make(chan error)
	go func() {
		served <- coordinator.Serve(ctx, listener, coordinator.Options{Token: "secret", Job: coordinator.Job{Workers: 1}, Reports: io.Discard})
	}()
	defer func() { stop(); require.NoError(t, <-served) }()

	exchange := func(stream wire.ClientStream, message any) (*wire.Order, error) {
		_ = stream.SendMsg(message) // the reason for an error comes with the answer
		return stream.Recv()
	}
	honest := wire.Status{Pod: report.Pod{Name: "a", UID: "1"}, Phase: wire.Ready, Launcher: wire.Launcher{MinWorkers: 1, MaxWorkers: 2, Processes: 1}}
	worker, err := wire.Join(ctx, listener.Addr().String(), "secret")
	require.NoError(t, err)
	seated, err := exchange(worker, honest)
	require.NoError(t, err)
	require.Equal(t, 1, seated.Seat.Generation)

	// Each claims the worker's pod, which would take its place if it were heard.
	with := func(change func(*wire.Status)) wire.Status {
		changed := honest
		change(&changed)
		return changed
	}
	for name, c := range map[string]struct {
		token   string
		message any
		want    codes.Code
	}{
		"no token":       {"", honest, codes.Unauthenticated},
		"another token":  {"secret2", honest, codes.Unauthenticated},
		"oversized":      {"secret", with(func(s *wire.Status) { s.Why = strings.Repeat("x", 1<<20) }), codes.ResourceExhausted},
		"a long text":    {"secret", with(func(s *wire.Status) { s.Why = strings.Repeat("x", 1000) }), codes.InvalidArgument},
		"not a status":   {"secret", []int{1, 2}, codes.Internal},
		"no pod":         {"secret", map[string]string{"phase": "ready"}, codes.InvalidArgument},
		"unknown phase":  {"secret", with(func(s *wire.Status) { s.Phase = "dancing" }), codes.InvalidArgument},
		"no sizes":       {"secret", with(func(s *wire.Status) { s.Launcher = wire.Launcher{} }), codes.InvalidArgument},
		"a seat outside": {"secret", with(func(s *wire.Status) { s.Seat = wire.Seat{Generation: 9, Index: 2, Workers: 2} }), codes.InvalidArgument},
		"a vast world":   {"secret", with(func(s *wire.Status) { s.Seat = wire.Seat{Generation: 9, Workers: 1 << 40} }), codes.InvalidArgument},
	} {
		t.Run(name, func(t *testing.T) {
			stream, err := wire.Join(t.Context(), listener.Addr().String(), c.token)
			if err == nil {
				_, err = exchange(stream, c.message)
			}
			require.Equal(t, c.want, status.Code(err), err)
		})
	}
	t.Run("not gRPC", func(t *testing.T) {
		connection, err := new(net.Dialer).DialContext(t.Context(), "tcp", listener.Addr().String())
		require.NoError(t, err)
		_, _ = connection.Write(bytes.Repeat([]byte("GET / HTTP/1.1\r\n"), 100))
		_, _ = io.Copy(io.Discard, connection) // until the server hangs up
		require.NoError(t, connection.Close())
	})

	standing, err := exchange(worker, honest)
	require.NoError(t, err)
	require.Equal(t, seated, standing)
}
