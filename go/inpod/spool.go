package inpod

import (
	"bytes"
	"io"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/timing"
)

const spooledLines = 64

// spool is a log that never holds up its writer. While the container's log is blocked, the oldest lines give way.
type spool struct {
	lines chan []byte
	// flushed gets a value for each nil line, once all before that have been written.
	flushed chan struct{}
}

func newSpool(target io.Writer) *spool {
	s := &spool{lines: make(chan []byte, spooledLines), flushed: make(chan struct{}, 1)}
	go func() {
		for line := range s.lines {
			if line == nil {
				s.flushed <- struct{}{}
			} else {
				_, _ = target.Write(line) // training matters more than its log
			}
		}
	}()
	return s
}

func (s *spool) Write(line []byte) (int, error) {
	for kept := bytes.Clone(line); ; {
		select {
		case s.lines <- kept:
			return len(line), nil
		default:
		}
		select {
		case <-s.lines:
		default:
		}
	}
}

// flush is for the program's end.
func (s *spool) flush() {
	_, _ = s.Write(nil)
	select {
	case <-s.flushed:
	case <-time.After(timing.LastWrite):
	}
}
