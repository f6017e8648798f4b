package supervisor

import (
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// maxPrinted has room for the native stacks that follow the words of a dying rank.
	maxPrinted = 64 << 10
	endBytes   = 1 << 10
)

// output passes on what the task prints, and keeps the end of it. A rank that NCCL aborts says why only there.
type output struct {
	// pipes has both ends of each, which stay open.
	pipes []*os.File
	// passing is held from reading a piece until it has been written.
	passing sync.RWMutex
	mutex   sync.Mutex
	printed []byte
}

// streams returns those for the command. One that goes to a terminal stays as it is, and two that go to the same place
// stay in order.
func (o *output) streams() []*os.File {
	out := o.through(os.Stdout)
	outInfo, _ := os.Stdout.Stat()
	if errInfo, _ := os.Stderr.Stat(); os.SameFile(outInfo, errInfo) {
		return []*os.File{os.Stdin, out, out}
	}
	return []*os.File{os.Stdin, out, o.through(os.Stderr)}
}

func (o *output) through(target *os.File) *os.File {
	if info, err := target.Stat(); err != nil || info.Mode()&os.ModeCharDevice != 0 {
		return target
	}
	reader, writer, err := os.Pipe()
	if err != nil {
		return target
	}
	o.pipes = append(o.pipes, reader, writer)
	go o.passOn(reader, target)
	return writer
}

// passOn reads only under the lock, so that no piece is ever neither in the pipe nor seen to be on its way.
func (o *output) passOn(pipe, target *os.File) {
	raw, _ := pipe.SyscallConn() // a pipe that is open has one
	piece := make([]byte, 32<<10)
	_ = raw.Read(func(fd uintptr) bool {
		for o.passOnPiece(int(fd), piece, target) {
		}
		return false
	})
}

func (o *output) passOnPiece(pipe int, piece []byte, target *os.File) bool {
	o.passing.RLock()
	defer o.passing.RUnlock()
	n, _ := unix.Read(pipe, piece)
	if n <= 0 {
		return false
	}
	o.mutex.Lock()
	o.printed = append(o.printed[max(0, len(o.printed)+n-maxPrinted):], piece[:n]...)
	o.mutex.Unlock()
	_, _ = target.Write(piece[:n]) // training matters more than its log
	return true
}

// take returns the end of what has been printed since the last call, once that has all been passed on.
func (o *output) take(patience time.Duration) string {
	for began := time.Now(); time.Since(began) < patience && !o.hasCaughtUp(); {
		time.Sleep(time.Millisecond)
	}
	o.mutex.Lock()
	defer o.mutex.Unlock()
	printed := string(o.printed)
	o.printed = nil
	return printed
}

// end returns the last lines, and leaves them.
func (o *output) end() string {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	return string(o.printed[max(0, len(o.printed)-endBytes):])
}

func (o *output) hasCaughtUp() bool {
	if !o.passing.TryLock() {
		return false
	}
	defer o.passing.Unlock()
	for _, pipe := range o.pipes {
		waiting := 0
		raw, _ := pipe.SyscallConn()
		_ = raw.Control(func(fd uintptr) { waiting, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0) }) //nolint:gosec // a descriptor
		if waiting > 0 {
			return false
		}
	}
	return true
}
