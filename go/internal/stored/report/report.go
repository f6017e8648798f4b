// Package report is what the runtime tells the plugin: the coordinator's reports in its log, and each supervisor's
// account in its termination message. Both are stored data: add fields, and never change the meaning of one.
package report

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Version changes only if a reader of an older one would be misled.
const Version = 1

// Report is the whole state of a run, in a bounded size. So the last line of the log is all that a reader needs.
type Report struct {
	Version int `json:"flyteElasticReport"`
	// Training is true while the ranks of a generation run, on Workers pods. Standby counts the ready pods outside it.
	Training bool `json:"training"`
	Workers  int  `json:"workers"`
	Standby  int  `json:"standby"`
	// Alone is true while no worker is connected.
	Alone bool `json:"alone,omitempty"`
	// WaitingSince is when workers began to wait for a generation. It is zero while they train, or none is ready.
	WaitingSince time.Time `json:"waitingSince,omitzero"`
	// Generations are the latest that started, in order.
	Generations []Generation `json:"generations,omitempty"`
	// Silent are the latest pods that stopped answering, or cannot stop their ranks. AlsoSilent has the others.
	Silent     []Silence `json:"silent,omitempty"`
	AlsoSilent Outage    `json:"alsoSilent,omitzero"`
	// Detached says why the task trains without the runtime, and Cold why its ranks cannot be started warm.
	Detached string  `json:"detached,omitempty"`
	Cold     string  `json:"cold,omitempty"`
	Ending   *Ending `json:"ending,omitempty"`
	// Inexact says why a resume may not compute what an undisturbed run would.
	Inexact string `json:"inexact,omitempty"`
	// Kept is the size that the run began with, where it must keep that although its launcher has a range.
	Kept KeptSize `json:"kept,omitzero"`
	// Wait is the latest long one of the running generation.
	Wait *Wait `json:"wait,omitempty"`
}

// KeptSize is a number of workers, and the framework that cannot follow a change of it.
type KeptSize struct {
	Workers   int    `json:"workers"`
	Framework string `json:"framework"`
	// Why is empty from a coordinator under which no training could follow.
	Why string `json:"why,omitempty"`
}

// Wait is a time in which no rank entered a collective. Until is zero while it lasts.
type Wait struct {
	Straggler
	Pod Pod `json:"pod"`
	// Idle is true if no rank is behind the others. The rest then describes rank 0.
	Idle  bool      `json:"idle,omitempty"`
	Since time.Time `json:"since"`
	Until time.Time `json:"until,omitzero"`
}

// Straggler is the rank for which others wait, or the first if all do. Place is the line that it is in, if that is known.
type Straggler struct {
	Rank  int        `json:"rank"`
	Place string     `json:"place,omitempty"`
	How   Standstill `json:"how,omitempty"`
}

// Standstill is how the ranks stand in a wait.
type Standstill string

// The standstills. The first two are about the straggler, and the others about all ranks.
const (
	IsBehind    Standstill = ""
	HasReturned Standstill = "returned"
	// InOneCollective is what a stuck link or GPU looks like.
	InOneCollective        Standstill = "one-collective"
	InDifferentCollectives Standstill = "different-collectives"
)

// AllWait reports whether no single rank is to blame.
func (s Standstill) AllWait() bool { return s == InOneCollective || s == InDifferentCollectives }

// Pod identifies a worker's pod. Its name alone does not, since its replacement may have the same.
type Pod struct {
	Name string `json:"name"`
	UID  string `json:"uid"`
}

// Slot returns the end of the pod's name, such as "worker-1", which its replacement has too.
func (p Pod) Slot() string { return p.Name[strings.LastIndex(p.Name, "-worker-")+1:] }

var replacementName = regexp.MustCompile(`-r\d+-worker-\d+$`)

// MayHavePredecessor reports whether it is a replacement under another name, beside which the pod before it may still run.
func (p Pod) MayHavePredecessor() bool { return replacementName.MatchString(p.Name) }

// Silence is a pod that stopped answering.
type Silence struct {
	Pod   Pod       `json:"pod"`
	Since time.Time `json:"since"`
}

// Outage stands for the pods that were running in some slots at a time, and have not answered since.
type Outage struct {
	Slots Slots     `json:"slots"`
	Since time.Time `json:"since"`
}

// Generation is one start of all ranks.
type Generation struct {
	Number    int       `json:"number"`
	Workers   int       `json:"workers"`
	Ranks     int       `json:"ranks"`
	StartedAt time.Time `json:"startedAt"`
	// Cause is why the one before was stopped, and Pause the time for which no ranks ran. The first has neither.
	Cause Cause         `json:"cause,omitzero"`
	Pause time.Duration `json:"pause,omitempty"`
	// AwaitsStep is true if the task's steps can be seen, so that Resume will have the true pause once it has taken one.
	AwaitsStep bool   `json:"awaitsStep,omitempty"`
	Resume     Resume `json:"resume,omitzero"`
	// LastStep is the number of one that ended at LastStepAt. While the generation trains, it may be minutes old.
	LastStep   int       `json:"lastStep,omitempty"`
	LastStepAt time.Time `json:"lastStepAt,omitzero"`
	// Spares are the first few that stood by.
	Spares []Spare `json:"spares,omitempty"`
	// Slots are its workers, of which the pod named RankZero holds that rank.
	Slots    Slots  `json:"slots,omitempty"`
	RankZero string `json:"rankZero,omitempty"`
	// Resized names the task's framework, if that depends on the world's size and the size has changed. Only the
	// coordinators of earlier releases let that happen.
	Resized string `json:"resized,omitempty"`
}

// Cause is why a generation was stopped. Its pod is empty if that went while the coordinator was away.
type Cause struct {
	Reason Reason `json:"reason"`
	Pod    Pod    `json:"pod,omitzero"`
	// Error names the error of a pod that Raised or is Broken.
	Error string `json:"error,omitempty"`
	// InEveryPod is as in an Ending.
	InEveryPod bool `json:"inEveryPod,omitempty"`
	// Saved is true if the ranks saved first.
	Saved bool `json:"saved,omitempty"`
	// SaveError says why they tried in vain, and LastLines is the end of a lost pod's log. Only the latest causes have them.
	SaveError string `json:"saveError,omitempty"`
	LastLines string `json:"lastLines,omitempty"`
	// Straggler is the rank of a pod that Hung, Straggled or was Stuck.
	Straggler Straggler `json:"straggler,omitzero"`
}

// Reason is what a pod did to end a generation.
type Reason string

// The reasons. Only Raised and Straggled spend one of max_restarts.
const (
	// Notified is a pod that got SIGTERM.
	Notified   Reason = "notified"
	Vanished   Reason = "vanished"
	FellSilent Reason = "silent"
	Joined     Reason = "joined"
	Raised     Reason = "raised"
	// Hung kept the others waiting for hang-timeout, and Straggled until torch's own timeout.
	Hung      Reason = "hung"
	Straggled Reason = "straggled"
	// Stuck waited with all others in one collective, until torch's own timeout.
	Stuck Reason = "stuck"
	// Disconnected has ranks whose connections broke, though every pod lived on.
	Disconnected Reason = "disconnected"
	// Broken met a fault of its machine.
	Broken Reason = "broken"
	// Unrestored has ranks that failed to restore a snapshot, which is then given up.
	Unrestored Reason = "unrestored"
	// Resized has ranks which found that their training needs another size, or another global batch. It names no pod.
	Resized Reason = "resized"
)

// IsLoss reports whether a worker was taken away.
func (c Cause) IsLoss() bool {
	return c.Reason == Notified || c.Reason == Vanished || c.Reason == FellSilent || c.Reason == Broken
}

// Ending is how a run ended.
type Ending struct {
	// Failed is false if rank 0 of the last generation returned, and the others did too or have had their time.
	Failed     bool `json:"failed,omitempty"`
	Generation int  `json:"generation"`
	// Pod held rank 0, or the rank that failed first, or the straggler.
	Pod Pod       `json:"pod"`
	At  time.Time `json:"at"`
	// Traceback is empty unless the rank raised an error of its own, or hung. ExitCode is negative for a signal.
	Traceback string `json:"traceback,omitempty"`
	ExitCode  int    `json:"exitCode,omitempty"`
	// NotRestartable marks a task that allows no restart, and failed right after one that the platform caused.
	NotRestartable bool `json:"notRestartable,omitempty"`
	// PeerReturned marks a rank that lost a peer whose code had come to its end.
	PeerReturned bool `json:"peerReturned,omitempty"`
	// LoneLaunches marks a command that launches for one node in each pod.
	LoneLaunches bool `json:"loneLaunches,omitempty"`
	// InEveryPod marks a machine's fault that all pods had at once.
	InEveryPod bool `json:"inEveryPod,omitempty"`
	Hang       Hang `json:"hang,omitzero"`
}

// Hang is a wait that ended a run. Times is how often hang-timeout ran out there, and 0 if torch's own timeout did.
type Hang struct {
	Straggler
	Waited time.Duration `json:"waited"`
	Times  int           `json:"times,omitempty"`
}

// Hung reports whether a straggler ended the run.
func (e *Ending) Hung() bool { return e != nil && e.Hang.Waited > 0 }

// Line returns the report as a line of the log.
func (r Report) Line() string {
	r.Version = Version
	text, _ := json.Marshal(r) // its times are from a clock, or have been through JSON
	return string(text) + "\n"
}

// Latest returns the last report in a log. It skips a line that was cut short, or is of an unknown version.
func Latest(log string) (Report, bool) {
	for _, line := range slices.Backward(strings.Split(log, "\n")) {
		var r Report
		if json.Unmarshal([]byte(line), &r) == nil && r.Version == Version {
			return r, true
		}
	}
	return Report{}, false
}
