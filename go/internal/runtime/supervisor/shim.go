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
	socketName       = "supervisor.sock"
	holderSocketName = "holder.sock"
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

// message is a line from a shim. Its Event says which other fields it has. testdata/shim has one of each.
type message struct {
	from  *shim
	Event event `json:"event"`

	PID      int           `json:"pid"`
	Launcher wire.Launcher `json:"launcher"`
	// Host is torchrun's --local-addr.
	Host string `json:"host"`
	// Endpoint and RunID name the rendezvous in which torch would have the launch meet.
	Endpoint  string `json:"endpoint"`
	RunID     string `json:"runId"`
	Why       string `json:"why"`
	Ranks     []rank `json:"ranks"`
	ExitCodes []int  `json:"exitCodes"`
	rankState
}

type event string

const (
	wantsToAttach event = "attach"
	cannotAttach  event = "unfit"
	isReady       event = "ready"
	ranksStarted  event = "started"
	rankHasFailed event = "failing"
	ranksEnded    event = "ended"
	rankSpeaks    event = "rank"
	rankGoesCold  event = "cold"
	// hungUp stands for the end of the connection.
	hungUp event = "hung-up"
)

// command is a line to an agent.
type command struct {
	Do   verb      `json:"do"`
	Seat wire.Seat `json:"seat,omitzero"`
	// Culprit is the local rank whose failure is to be returned, if the ranks have failed.
	Culprit int `json:"culprit,omitempty"`
}

type verb string

const (
	attachWarm verb = "attach-warm"
	attachCold verb = "attach-cold"
	stayAway   verb = "stay-away"
	start      verb = "start"
	expectEnd  verb = "expect-end"
	collect    verb = "collect"
	giveResult verb = "return"
	// startCourier has it fork a process that reaches the blob store for the holder.
	startCourier verb = "start-courier"
)

// request is a line to a rank, which answers with its state.
type request struct {
	Save   wire.Save `json:"save,omitzero"`
	Stacks bool      `json:"stacks,omitempty"`
	Stop   stopOrder `json:"stop,omitzero"`
}

// stopOrder has a rank end itself, as soon as that harms nothing. PID is the process that torch started for it.
type stopOrder struct {
	PID    int  `json:"pid"`
	Gently bool `json:"gently"`
}

// tell and ask leave an error to the reader, which finds the connection ended.
func (l *shim) tell(c command) { _ = json.NewEncoder(l.connection).Encode(c) }

func (l *shim) ask(r request) { _ = json.NewEncoder(l.connection).Encode(r) }

// listen hands on the messages of all shims that connect.
func listen(folder string, messages chan<- message) error {
	listener, err := listenOnFile(filepath.Join(folder, socketName))
	if err != nil {
		return err
	}
	go wire.Accept(listener, func(connection net.Conn) { go (&shim{connection: connection}).read(messages) })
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
	// Log is the file that has its standard error, if torchrun redirects that.
	Log string `json:"log"`
}

func (r rank) endOfLog() string {
	file, err := os.Open(r.Log)
	if err != nil {
		return ""
	}
	defer file.Close()                        //nolint:errcheck // it was only read
	_, _ = file.Seek(-maxPrinted, io.SeekEnd) // a shorter one is read from its start
	content, _ := io.ReadAll(io.LimitReader(file, maxPrinted))
	return string(content)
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
