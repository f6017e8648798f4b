package supervisor

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"strconv"
	"syscall"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/timing"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
)

const maxSignBytes = 1 << 10

// signOfLife answers a probe. A connection alone proves nothing, since a mesh's proxy accepts any.
type signOfLife struct {
	UID    string      `json:"uid"`
	Saving wire.Saving `json:"saving"`
}

// answerProbes returns the address at which it does. Without one, the coordinator waits a little longer for the pod.
func (l *link) answerProbes(ctx context.Context, host string) wire.Address {
	listener, err := net.ListenTCP("tcp", nil)
	if err != nil {
		return wire.Address{}
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	go wire.Accept(listener, func(connection net.Conn) {
		status := l.status.Load()
		_ = json.NewEncoder(connection).Encode(signOfLife{UID: status.Pod.UID, Saving: status.Saving}) // the peer may have gone
		_ = connection.Close()
	})
	return wire.Address{Host: wire.Text(host), Port: listener.Addr().(*net.TCPAddr).Port}
}

func (s *supervisor) startProbe(ctx context.Context, results chan<- wire.ProbeResult) {
	if probe := s.Order.Probe; probe != s.probe && probe.AtMilli != 0 {
		s.probe = probe
		go func() {
			if result, answered := makeProbe(ctx, probe); answered {
				results <- result
			}
		}()
	}
}

// makeProbe takes a pod for dead only if something answers in its place: its kernel, its proxy or another pod.
func makeProbe(ctx context.Context, probe wire.Probe) (_ wire.ProbeResult, answered bool) {
	var sign signOfLife
	dialer := net.Dialer{Deadline: time.Now().Add(timing.Probe)}
	connection, err := dialer.DialContext(ctx, "tcp", net.JoinHostPort(probe.Address.Host, strconv.Itoa(probe.Address.Port)))
	if err == nil {
		defer connection.Close() //nolint:errcheck // it was only read
		_ = connection.SetDeadline(dialer.Deadline)
		err = json.NewDecoder(io.LimitReader(connection, maxSignBytes)).Decode(&sign)
	}
	isRefused := errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, io.EOF)
	return wire.ProbeResult{Of: probe, Alive: sign.UID == probe.Pod.UID, Saving: sign.Saving}, err == nil || isRefused
}
