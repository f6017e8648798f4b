package holder

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/manifest"
)

// maxLine has room for the checksums of a terabyte, or for a long listing.
const maxLine = 64 << 20

var errDamaged = errors.New("a piece is damaged, or the kernel has taken its memory back")

// line is a connection to a rank, a peer or a courier. It carries lines of JSON, and after some of them raw bytes.
type line struct {
	net.Conn
	reader *bufio.Reader
	// patience bounds each read and each write. 0 is no bound.
	patience time.Duration
}

// refusable is in every answer.
type refusable struct {
	Refusal string `json:"refusal,omitempty"`
}

func (r refusable) refused() error {
	switch r.Refusal {
	case "":
		return nil
	case errNoRoom.Error():
		return errNoRoom
	default:
		return errors.New(r.Refusal)
	}
}

func newLine(connection net.Conn, patience time.Duration) *line {
	return &line{Conn: connection, reader: bufio.NewReader(connection), patience: patience}
}

func (l *line) extend() {
	if l.patience > 0 {
		_ = l.SetDeadline(time.Now().Add(l.patience)) // what follows finds a closed connection
	}
}

func (l *line) Read(p []byte) (int, error) {
	l.extend()
	return l.reader.Read(p)
}

func (l *line) Write(p []byte) (int, error) {
	l.extend()
	return l.Conn.Write(p)
}

func (l *line) hangUp() { _ = l.Close() }

func (l *line) send(message any) error { return json.NewEncoder(l).Encode(message) }

// refuse returns an error only if the other end cannot be told.
func (l *line) refuse(why error) error { return l.send(refusable{Refusal: why.Error()}) }

func (l *line) receive(message any) error {
	l.extend()
	var text []byte
	for isCut := true; isCut; {
		start, more, err := l.reader.ReadLine()
		if err != nil {
			return err
		}
		if text, isCut = append(text, start...), more; len(text) > maxLine {
			return errors.New("a line is too long")
		}
	}
	return json.Unmarshal(text, message)
}

// ask returns a refusal as an error.
func (l *line) ask(request any, answer interface{ refused() error }) error {
	if err := l.send(request); err != nil {
		return err
	}
	if err := l.receive(answer); err != nil {
		return err
	}
	return answer.refused()
}

// relay passes on a piece's chunks from an offset, as long as they are intact. It returns how far it has come.
func relay(to io.Writer, from io.Reader, piece manifest.Piece, offset int64) (int64, error) {
	buffer := make([]byte, min(piece.Size, manifest.ChunkSize))
	for offset < piece.Size {
		chunk := buffer[:min(piece.Size-offset, manifest.ChunkSize)]
		if _, err := io.ReadFull(from, chunk); err != nil {
			return offset, fmt.Errorf("reading piece %s: %w", piece.Name, err)
		}
		if manifest.Sum(chunk) != piece.Sums[offset/manifest.ChunkSize] {
			return offset, errDamaged
		}
		if _, err := to.Write(chunk); err != nil {
			return offset, err
		}
		offset += int64(len(chunk))
	}
	return offset, nil
}
