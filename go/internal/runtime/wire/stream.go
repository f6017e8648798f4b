package wire

import (
	"bufio"
	"cmp"
	"context"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"strings"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/timing"
)

const (
	// greeting and the attempt's token are a worker's first line.
	greeting = "flyte-elastic/1 "
	// usualMessage is what a stream's buffer starts with. The coordinator has one for each worker.
	usualMessage = 1 << 10
)

// Stream is one end of a worker's connection, with a line of JSON for each message. With gRPC, whose server has
// five goroutines for each connection, a coordinator of thousands needs over twice the memory.
type Stream[In, Out any] struct {
	connection net.Conn
	// unread bounds what lines takes from the connection.
	unread *io.LimitedReader
	lines  *bufio.Scanner
	// last spares the decoding of a heartbeat, which repeats it.
	last     *In
	lastLine string
}

type (
	// ServerStream is the coordinator's end.
	ServerStream = *Stream[Status, Order]
	// ClientStream is the worker's end.
	ClientStream = *Stream[Order, Status]
)

func newStream[In, Out any](connection net.Conn) *Stream[In, Out] {
	unread := &io.LimitedReader{R: connection, N: math.MaxInt64}
	lines := bufio.NewScanner(unread)
	lines.Buffer(make([]byte, usualMessage), maxMessage)
	return &Stream[In, Out]{connection: connection, unread: unread, lines: lines}
}

// Join connects to HOST:PORT or unix://PATH, for as long as the context lasts.
func Join(ctx context.Context, target, token string) (ClientStream, error) {
	network := "tcp"
	if path, found := strings.CutPrefix(target, "unix://"); found {
		network, target = "unix", path
	}
	connection, err := (&net.Dialer{Timeout: timing.Dial}).DialContext(ctx, network, target)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = connection.Close() })
	_, err = fmt.Fprintln(connection, greeting+token)
	return newStream[Order, Status](connection), err
}

// Admit returns an error unless the peer soon shows that it has the token. Until then it takes up little memory.
func Admit(connection net.Conn, token string) (ServerStream, error) {
	stream := newStream[Status, Order](connection)
	stream.unread.N = int64(len(greeting+token) + usualMessage/2)
	if err := connection.SetReadDeadline(time.Now().Add(timing.Silence)); err != nil {
		return stream, err
	}
	line, err := stream.nextLine()
	if err != nil {
		return stream, err
	}
	if subtle.ConstantTimeCompare(line, []byte(greeting+token)) != 1 {
		return stream, errors.New("the token is not this attempt's, or the protocol not this runtime's")
	}
	stream.unread.N = math.MaxInt64
	return stream, connection.SetReadDeadline(time.Time{})
}

// Send may block until the connection is closed.
func (s *Stream[In, Out]) Send(message *Out) error {
	return json.NewEncoder(s.connection).Encode(message)
}

// Refuse tells the peer in plain words why it is not listened to.
func (s *Stream[In, Out]) Refuse(why error) {
	_ = s.connection.SetWriteDeadline(time.Now().Add(timing.LastWrite))
	_, _ = fmt.Fprintln(s.connection, Text(why.Error())) // it may have gone
}

// Receive returns the same message again for a heartbeat, so none may be modified. It quotes a line that is no message, as
// a refusal is.
func (s *Stream[In, Out]) Receive() (*In, error) {
	line, err := s.nextLine()
	if err != nil {
		return nil, err
	}
	if s.last != nil && string(line) == s.lastLine {
		return s.last, nil
	}
	message := new(In)
	if json.Unmarshal(line, message) != nil {
		return nil, fmt.Errorf("the other end said: %s", Text(string(line)))
	}
	s.last, s.lastLine = message, string(line)
	return message, nil
}

func (s *Stream[In, Out]) nextLine() ([]byte, error) {
	if !s.lines.Scan() {
		return nil, cmp.Or(s.lines.Err(), io.EOF)
	}
	return s.lines.Bytes(), nil
}
