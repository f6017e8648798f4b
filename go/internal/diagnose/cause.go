package diagnose

import (
	"slices"
	"time"
)

// Kind is what an error says about who is at fault. Its values are stored in plugin state.
type Kind string

// The kinds that are causes.
const (
	// Unexplained is a failure that left no words, or none that name a cause.
	Unexplained Kind = ""
	// TaskError is an exception, a fatal line or a signal of the task's own.
	TaskError Kind = "task"
	// OutOfMemory is the kernel's kill for a container's memory. A GPU that is full is a TaskError.
	OutOfMemory Kind = "memory"
	// MachineFault is a fault of the node, its GPUs, its fabric, its container runtime or a device plugin.
	MachineFault Kind = "machine"
	// WrongWorldSize is a framework's complaint that the world is not of the size that it was told.
	WrongWorldSize Kind = "world-size"
	// DownloadFailed is a passing failure to fetch the task's code. Code that is missing or forbidden is a TaskError.
	DownloadFailed Kind = "download"
)

// The kinds that are effects of something elsewhere.
const (
	// LostPeer is a connection to another rank, or to an MPI daemon, that broke.
	LostPeer Kind = "lost-peer"
	// CollectiveTimeout is a rank that gave up waiting for the others in mid-training.
	CollectiveTimeout Kind = "collective-timeout"
	// Aborted is SIGABRT with nothing to say why, which is how NCCL's watchdog ends a rank.
	Aborted Kind = "aborted"
	// StoreUnreachable is a rendezvous store that could not be reached.
	StoreUnreachable Kind = "store-unreachable"
	// TooFewPeers is torch or Horovod giving up on a world that did not come together.
	TooFewPeers Kind = "too-few-peers"
	// RunOver is what a spare or a latecomer says once the rendezvous has been closed.
	RunOver Kind = "run-over"
	// Interrupted is a launcher or a rank that was told to stop.
	Interrupted Kind = "interrupted"
	// UploadFailed is Flyte's co-pilot missing an output, as it does after any bad end of the task's container.
	UploadFailed Kind = "upload-failed"
	// PeersUnfinished is torch's agent leaving its exit barrier without all of the others. It exits 0 all the same.
	PeersUnfinished Kind = "peers-unfinished"
)

// FollowsAtOnce reports whether the kind is an effect that comes right after its cause.
func (k Kind) FollowsAtOnce() bool {
	return slices.Contains([]Kind{LostPeer, StoreUnreachable, TooFewPeers, RunOver, Interrupted, UploadFailed}, k)
}

// FollowsTimeout reports whether the kind is an effect that comes after a long wait.
func (k Kind) FollowsTimeout() bool { return k == CollectiveTimeout || k == Aborted }

// CanBeEffect reports whether something in another pod may have brought the kind about.
func (k Kind) CanBeEffect() bool { return k.FollowsAtOnce() || k.FollowsTimeout() }

// Cause is why a process ended.
type Cause struct {
	Kind Kind
	// Summary names the cause in one line, such as "ValueError: no labels" or "a process died of SIGSEGV". It is
	// empty for Unexplained.
	Summary string
	// Detail is the traceback, or the part of the log that bears on the cause.
	Detail string
	// Waited is how long a CollectiveTimeout had waited, or 0 if it does not say.
	Waited time.Duration
}

// Exit is how a container ended, as the kubelet tells it.
type Exit struct {
	Code   int32
	Reason string
}

// FoundDead reports whether nobody saw the container end, as when its node reboots.
func (e Exit) FoundDead() bool { return e.Reason == "Unknown" || e.Reason == "ContainerStatusUnknown" }

// LastWorld is what the rendezvous store prints once some agents have finished training, and others have not.
type LastWorld struct {
	// RankZero is the host name, without its domain, or the IP address of the agent with rank 0.
	RankZero string
	// Formed is when that world came together.
	Formed time.Time
}
