package holder

import (
	"bufio"
	"context"
	"crypto/tls"
	"net"
)

// batchBytes fits a CPU's cache.
const batchBytes = 256 << 10

// secured is a connection to a peer. TLS by itself makes a system call for each 16 KiB, which is half the cost of a copy.
// Only Close may be called beside another method.
type secured struct {
	*tls.Conn
	below *batched
}

// batched has no buffers until the peer has proved itself.
type batched struct {
	net.Conn
	buffers *bufio.ReadWriter
}

func secure(connection net.Conn, side func(net.Conn, *tls.Config) *tls.Conn, trust *tls.Config) secured {
	below := &batched{Conn: connection}
	return secured{side(below, trust), below}
}

// handshake has to come first.
func (s secured) handshake(ctx context.Context) error {
	err := s.HandshakeContext(ctx)
	if err == nil {
		s.below.buffers = bufio.NewReadWriter(bufio.NewReaderSize(s.below.Conn, batchBytes), bufio.NewWriterSize(s.below.Conn, batchBytes))
	}
	return err
}

func (s secured) Write(p []byte) (int, error) {
	written, err := s.Conn.Write(p)
	if err == nil {
		err = s.below.buffers.Flush()
	}
	return written, err
}

// Close does without TLS's notice, since each message says how long it is.
func (s secured) Close() error { return s.below.Close() }

func (b *batched) Read(p []byte) (int, error) {
	if b.buffers == nil {
		return b.Conn.Read(p)
	}
	return b.buffers.Read(p)
}

func (b *batched) Write(p []byte) (int, error) {
	if b.buffers == nil {
		return b.Conn.Write(p)
	}
	return b.buffers.Write(p)
}
