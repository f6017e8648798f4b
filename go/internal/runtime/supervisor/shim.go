package supervisor

import (
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
)

// The shim finds these beside its own folder.
const (
	socketName = "supervisor.sock"
	// raisedPrefix, with a rank's pid, names the file in which a script leaves its traceback.
	raisedPrefix = "raised-"
	// stacksPrefix names, in the same way, the file for a rank's stacks.
	stacksPrefix = "stacks-"
)

// maxErrorFile bounds what is read of a rank's traceback.
const maxErrorFile = 4 << 20

// shim is the connection of a torch agent, or of a rank. It carries lines of JSON.
type shim struct {
	connection net.Conn
	pid        int
}

// message is a line from a shim. Its Event says which other fields it has.
type message struct {
	from  *shim
	Event string `json:"event"`

	PID      int           `json:"pid"`
	Launcher wire.Launcher `json:"launcher"`
	// Host is torchrun's --local-addr.
	Host      string    `json:"host"`
	Why       string    `json:"why"`
	Ranks     []rank    `json:"ranks"`
	ExitCodes []int     `json:"exitCodes"`
	State     rankState `json:"state"`
}

// The events.
const (
	wantsToAttach = "attach"
	cannotAttach  = "unfit"
	isReady       = "ready"
	ranksStarted  = "started"
	ranksEnded    = "ended"
	rankSpeaks    = "rank"
	// hungUp stands for the end of the connection.
	hungUp = "hung-up"
)

// command is a line to a shim. Do and Seat are for an agent, and the rest for a rank, which answers with its state.
type command struct {
	Do     string    `json:"do"`
	Seat   wire.Seat `json:"seat,omitzero"`
	Save   wire.Save `json:"save,omitzero"`
	Stacks bool      `json:"stacks,omitempty"`
}

// The commands.
const (
	attachWarm = "attach-warm"
	attachCold = "attach-cold"
	stayAway   = "stay-away"
	start      = "start"
	expectEnd  = "expect-end"
	giveResult = "return"
)

// send leaves an error to the reader, which finds the connection ended.
func (l *shim) send(c command) { _ = json.NewEncoder(l.connection).Encode(c) }

// listen hands on the messages of all shims that connect.
func listen(folder string, messages chan<- message) error {
	listener, err := listenOnFile(filepath.Join(folder, socketName))
	if err != nil {
		return err
	}
	go func() {
		for connection, err := listener.Accept(); err == nil; connection, err = listener.Accept() {
			go (&shim{connection: connection}).read(messages)
		}
	}()
	return nil
}

// listenOnFile replaces what an earlier run of the container left, and admits a task that changes its user.
func listenOnFile(path string) (net.Listener, error) {
	_ = os.Remove(path)
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	if err != nil {
		return nil, err
	}
	return listener, os.Chmod(path, 0o666) //nolint:gosec // only this container has the folder
}

func (l *shim) read(messages chan<- message) {
	for decoder := json.NewDecoder(l.connection); ; {
		m := message{from: l}
		if decoder.Decode(&m) != nil {
			_ = l.connection.Close()
			messages <- message{from: l, Event: hungUp}
			return
		}
		messages <- m
	}
}

// rank is one of the task's processes.
type rank struct {
	PID int `json:"pid"`
	// ErrorFile is where torch's @record writes.
	ErrorFile string `json:"errorFile"`
}

// takeTraceback returns the exception that a rank has died of, or is dying of, or "".
func (r rank) takeTraceback(folder string) string {
	path := filepath.Join(folder, raisedPrefix+strconv.Itoa(r.PID))
	raised, err := readStart(path)
	if err = errors.Join(err, os.Remove(path)); err == nil {
		return string(raised)
	}
	var recorded struct {
		Message struct {
			ExtraInfo struct {
				Traceback string `json:"py_callstack"`
			} `json:"extraInfo"`
		} `json:"message"`
	}
	content, _ := readStart(r.ErrorFile)
	_ = json.Unmarshal(content, &recorded) // most ranks write none
	return recorded.Message.ExtraInfo.Traceback
}

func readStart(path string) ([]byte, error) {
	file, err := os.Open(path) //nolint:gosec // the task's own file
	if err != nil {
		return nil, err
	}
	content, err := io.ReadAll(io.LimitReader(file, maxErrorFile))
	return content, errors.Join(err, file.Close())
}
