package report

import (
	"encoding/json"
	"strings"
)

// Account is a supervisor's last word.
type Account struct {
	Version int  `json:"flyteElasticAccount"`
	Exit    Exit `json:"exit"`
	// Ending is nil if the run had not ended.
	Ending *Ending `json:"ending,omitempty"`
	// Error is that of a pod which left its broken machine, with the exit Terminated, or which failed Unjoined.
	Error Error `json:"error,omitzero"`
}

// Error is a pod's own, as the package diagnose has read it in the pod's output.
type Error struct {
	Kind    string `json:"kind,omitempty"`
	Summary string `json:"summary,omitempty"`
	Detail  string `json:"-"`
}

// Exit is why a supervisor exited.
type Exit string

// The exits.
const (
	// Returned means that the task's command went on to its own end, after the run's.
	Returned Exit = "returned"
	// Dismissed is a pod that had nothing to add when the run ended: a spare, or the peer of one that failed.
	Dismissed Exit = "dismissed"
	// Terminated is a pod that got SIGTERM, or had to leave.
	Terminated Exit = "terminated"
	// Unjoined is a pod whose command ended before it had come to torch's launcher.
	Unjoined Exit = "unjoined"
)

// LeftItsMachine reports whether the pod has made way for one on another machine.
func (a *Account) LeftItsMachine() bool {
	return a != nil && a.Exit == Terminated && a.Error.Kind != ""
}

// Message returns the account as a termination message. The traceback comes last and as plain text, since the
// kubelet cuts the message short in a pod with many containers.
func (a Account) Message() string {
	traceback := a.Error.Detail
	if a.Version = Version; a.Ending != nil {
		a.Ending = new(*a.Ending)
		traceback, a.Ending.Traceback = a.Ending.Traceback, ""
	}
	text, _ := json.Marshal(a) // as for a report
	return string(text) + "\n" + traceback
}

// ReadAccount returns nil for any other termination message.
func ReadAccount(message string) *Account {
	line, traceback, _ := strings.Cut(message, "\n")
	var a Account
	if !strings.HasPrefix(line, "{") || json.Unmarshal([]byte(line), &a) != nil || a.Version != Version {
		return nil
	}
	if a.Ending != nil {
		a.Ending.Traceback = traceback
	} else {
		a.Error.Detail = traceback
	}
	return &a
}
