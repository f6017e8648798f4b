// Package wire is version 1 of the protocol between supervisors and the coordinator.
//
// A supervisor sends its whole status, and the coordinator the whole of what it wants. Neither sends changes, so a
// message may be repeated or skipped, and a new coordinator learns the run from the first statuses that it hears.
package wire

import (
	"errors"
	"reflect"
	"slices"

	"github.com/flyte-elastic/flyte-elastic/go/internal/plaintext"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/snapshot"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
)

const (
	// MaxTraceback keeps an ending within a termination message.
	MaxTraceback = 3000
	// MaxText bounds every other text.
	MaxText = 300

	maxMessage = 64 << 10
	maxWorkers = 16384
	// maxProcesses bounds the ranks of one pod.
	maxProcesses = 4096
)

// Phase is where a worker stands.
type Phase string

// The phases.
const (
	// Starting has no launcher yet, or one that is still warming up.
	Starting Phase = "starting"
	// Ready has no ranks, and can start them at once.
	Ready Phase = "ready"
	// Launching is starting its ranks.
	Launching Phase = "launching"
	Running   Phase = "running"
	// Succeeded holds the results of ranks that all returned.
	Succeeded Phase = "succeeded"
	// Detached trains without the runtime.
	Detached Phase = "detached"
)

// HasRanks reports whether any of the task's processes may be running.
func (p Phase) HasRanks() bool { return p == Launching || p == Running }

// Status is all that a supervisor has to say.
type Status struct {
	Pod   report.Pod `json:"pod"`
	Phase Phase      `json:"phase"`
	// Notified is true once the pod has got SIGTERM.
	Notified bool     `json:"notified,omitempty"`
	Launcher Launcher `json:"launcher,omitzero"`
	// Address is where this worker's first rank would serve the others, if it were rank 0.
	Address Address `json:"address,omitzero"`
	// ProbeAddress is where its supervisor answers probes, and Probed the result of the last that it made itself.
	ProbeAddress Address     `json:"probeAddress,omitzero"`
	Probed       ProbeResult `json:"probed,omitzero"`
	// Seat is the last that it took, and Failure how its ranks failed there.
	Seat    Seat    `json:"seat,omitzero"`
	Failure Failure `json:"failure,omitzero"`
	// DoneWith is the latest generation in which it knows that it has no further part.
	DoneWith int `json:"outOf,omitempty"`
	// SavedIn is the latest in which it was told that all ranks had saved, which a new coordinator cannot know.
	SavedIn int `json:"savedIn,omitempty"`
	// LoneLaunch is the run id of a launch on one node that its command has made in the job's own rendezvous.
	LoneLaunch string `json:"loneLaunch,omitempty"`
	// Why says why it is Detached, or else why it starts its ranks cold.
	Why    string        `json:"why,omitempty"`
	Ending report.Ending `json:"ending,omitzero"`

	Saving  Saving        `json:"saving,omitzero"`
	Stalled []StalledRank `json:"still,omitempty"`
	Answer  Answer        `json:"answer,omitzero"`
	// FinishingSave is true while ranks that were told to stop get more time, because they have been saving.
	FinishingSave bool `json:"finishingSave,omitempty"`
	// Sizing is the last that its ranks have said.
	Sizing Sizing `json:"sizing,omitzero"`
	// Inexact says why a resume may not compute what an undisturbed run would.
	Inexact string  `json:"inexact,omitempty"`
	Keeping Keeping `json:"keeping,omitzero"`

	Progress Progress `json:"progress,omitzero"`
}

// Equal reports whether a status says nothing new that a decision could follow from.
func (s *Status) Equal(other *Status) bool {
	if s == other || s == nil || other == nil || s.Phase != other.Phase {
		return s == other
	}
	alike := *s
	alike.Progress = other.Progress
	return reflect.DeepEqual(&alike, other)
}

// CanWait reports whether a status may go with the next heartbeat. Ranks that are only about to start or to stop are no
// news, and leaving those out halves what a restart costs the coordinator.
func (s *Status) CanWait(last *Status) bool {
	alike := *s
	switch {
	case s.Phase == Launching && last.Phase == Ready:
		alike.Phase, alike.Seat, alike.DoneWith, alike.Failure = last.Phase, last.Seat, last.DoneWith, last.Failure
	case s.Phase.HasRanks():
		alike.DoneWith = last.DoneWith
	}
	return alike.Equal(last)
}

// Launcher is what the task told torch.
type Launcher struct {
	MinWorkers  int `json:"minWorkers"`
	MaxWorkers  int `json:"maxWorkers"`
	Processes   int `json:"processes"`
	MaxRestarts int `json:"maxRestarts"`
}

// Address is a host and a port.
type Address struct {
	Host string `json:"host"`
	Port int    `json:"port"`
}

// Seat is a worker's place in a generation. Generations count from 1.
type Seat struct {
	Generation int `json:"generation"`
	// Index is torch's group rank, among Workers. FirstRank is the first of its processes' ranks, among Ranks.
	Index     int `json:"index"`
	Workers   int `json:"workers"`
	FirstRank int `json:"firstRank"`
	Ranks     int `json:"ranks"`
	// RankZero is torch's master address.
	RankZero Address `json:"rankZero"`
	// RestartsSpent counts the earlier generations that the task's own errors ended.
	RestartsSpent int `json:"restartsSpent"`
	// Errors counts those of them in which it raised one, and was not killed or kept waiting.
	Errors int `json:"errors,omitempty"`
	// Batches is as in the latest Sizing.
	Batches string `json:"batches,omitempty"`
}

// Failure is the most telling end among a worker's ranks.
type Failure struct {
	Blame     Blame `json:"blame"`
	LocalRank int   `json:"localRank,omitempty"`
	// Summary names the error in one line. ExitCode is negative for a signal.
	Summary   string `json:"summary"`
	Traceback string `json:"traceback,omitempty"`
	ExitCode  int    `json:"exitCode"`
	// TimedOut is true if any of the ranks gave up waiting for another.
	TimedOut bool `json:"timedOut,omitempty"`
	// Aborted is true if any got SIGABRT. That is how NCCL gives up, and how much else ends.
	Aborted bool `json:"aborted,omitempty"`
	// LostPeer is true if a connection broke for its ranks, and none of them had returned.
	LostPeer bool `json:"lostPeer,omitempty"`
}

// Blame is how sure it is that a failure began in the rank that had it.
type Blame int

// The degrees of blame.
const (
	NoFailure Blame = iota
	// Effect is a lost peer or a timeout.
	Effect
	// Unexplained is an exit code alone.
	Unexplained
	OwnError
	// MachineFault is a fault of the node, its GPUs or its network adapters.
	MachineFault
)

// Order is what the coordinator wants of a worker: to end, or else to train in a seat, or else to be ready.
type Order struct {
	Ending report.Ending `json:"ending,omitzero"`
	Seat   Seat          `json:"seat,omitzero"`
	// DoneWith is the latest generation, for a worker without a seat.
	DoneWith int `json:"outOf,omitempty"`
	// Gently gives SIGTERM to ranks that handle it, since all their peers are still there.
	Gently bool `json:"gently,omitempty"`
	// Hung is true for ranks that have had their time to come to a step.
	Hung bool `json:"hung,omitempty"`
	// Overtaken is true for ranks whose successors are training, so that what they would still save is out of date.
	Overtaken bool `json:"overtaken,omitempty"`
	// Leave is for a pod whose machine has a fault.
	Leave bool `json:"leave,omitempty"`
	// Saved is true if that generation has been stopped after a save.
	Saved bool `json:"saved,omitempty"`
	// Save and Inquiry are for the ranks in the seat.
	Save    Save    `json:"save,omitzero"`
	Inquiry Inquiry `json:"inquiry,omitzero"`
	Probe   Probe   `json:"probe,omitzero"`
	// Snapshots is for the seat. CompiledAt is a peer that has a compile cache.
	Snapshots  *snapshot.Plan `json:"snapshots,omitempty"`
	Custody    Custody        `json:"custody,omitempty"`
	CompiledAt string         `json:"compiledAt,omitempty"`
	// News is for the pod's log.
	News string `json:"news,omitempty"`
}

// Text makes any words fit for a status.
func Text(words string) string { return plaintext.Start(plaintext.Line(words), MaxText-len("...")) }

// Ended reports whether an ending is set.
func Ended(ending report.Ending) bool { return !ending.At.IsZero() }

// Check refuses a status that no supervisor sends.
func (s *Status) Check() error {
	texts := []string{
		s.Pod.Name, s.Pod.UID, s.Address.Host, s.Seat.RankZero.Host, s.Why, s.Failure.Summary, s.Inexact, s.Answer.Place,
		s.Ending.Pod.Name, s.Ending.Pod.UID, s.Ending.Hang.Place, s.ProbeAddress.Host, s.LoneLaunch, string(s.Ending.Hang.How),
		s.Keeping.Address, s.Keeping.Machine, s.Keeping.Unrestored.Fit, s.Progress.SaveError, s.Progress.LastLines, string(s.Progress.From),
	}
	switch {
	case slices.ContainsFunc(texts, func(text string) bool { return len(text) > MaxText }):
		return errors.New("a text is too long")
	case s.Pod.Name == "" || s.Pod.UID == "":
		return errors.New("it names no pod")
	case max(len(s.Failure.Traceback), len(s.Ending.Traceback), len(s.Answer.Stack)) > MaxTraceback:
		return errors.New("a traceback is too long")
	case s.Seat != Seat{} && !s.Seat.possible():
		return errors.New("its seat is impossible")
	case s.Sizing.Check() != nil:
		return s.Sizing.Check()
	case s.Keeping.Holdings.Check() != nil:
		return s.Keeping.Holdings.Check()
	}
	switch s.Phase {
	case Starting, Detached:
		return nil
	case Ready, Launching, Running, Succeeded:
		return s.Launcher.Check()
	default:
		return errors.New("its phase is unknown")
	}
}

// Check refuses sizes that no job has.
func (l Launcher) Check() error {
	if !within(l.MinWorkers, 1, l.MaxWorkers) || l.MaxWorkers > maxWorkers || !within(l.Processes, 1, maxProcesses) {
		return errors.New("its launcher's sizes are impossible")
	}
	return nil
}

func (s Seat) possible() bool {
	return s.Generation > 0 && s.Workers <= maxWorkers && within(s.Index, 0, s.Workers-1) && len(s.Batches) <= MaxBatches
}

func within(value, low, high int) bool { return low <= value && value <= high }
