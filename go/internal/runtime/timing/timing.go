// Package timing has the runtime's durations, each with its reason.
package timing

import "time"

// A worker's connection to the coordinator.
const (
	// Heartbeat is how often a supervisor repeats its status, to which the coordinator repeats its order.
	Heartbeat = time.Second
	// Silence is how long either side waits to hear from the other.
	Silence = 10 * time.Second
	// InTouch is how long after its last word a member still shows that the coordinator can be reached.
	InTouch = Silence / 2
	// CutOff is how long a supervisor takes its last order for the coordinator's present word.
	CutOff = 3 * Heartbeat
	// Dial is short, since the name may have led to a pod that is gone.
	Dial = 3 * time.Second
	// Redial is the pause before the next try.
	Redial = 250 * time.Millisecond
	// Complain is how long a coordinator may be out of reach, as it is while its pod starts, before the log says so.
	Complain = time.Minute
	// Comeback is how long a member whose connection has broken keeps its place, if no peer can tell how it stands.
	Comeback = 5 * time.Second
	// ProbeInterval is how often a peer is asked about such a member.
	ProbeInterval = time.Second
	// Probe is how long the peer waits for the member's answer.
	Probe = 2 * time.Second
	// LastWrite bounds the wait for a reader of last words: a peer that is refused, or the log at the program's end.
	LastWrite = time.Second
)

// The coordinator, and its successor.
const (
	// Tick is how often it decides when nothing has happened.
	Tick = 200 * time.Millisecond
	// ServiceCheck is how often it asks DNS whether it has been replaced.
	ServiceCheck = 5 * time.Second
	// Lookup is how long a worker may take to find a new one. Cluster DNS caches an answer for 30 s, and the old one
	// may have to learn from it that it is to end.
	Lookup = 45 * time.Second
	// Reconnect takes its place for the members of a generation that is known to exist.
	Reconnect = time.Minute
	// SharedNotice is how long one that is told to end waits for the workers to be told too, as in a suspension.
	SharedNotice = 5 * time.Second
)

// Forming a generation.
const (
	// Gather is the wait for a further worker, since each join costs a restart.
	Gather = 10 * time.Second
	// MaxGather bounds all of those waits together.
	MaxGather = 30 * time.Second
	// StepReport is how often a report has a new step of ranks that simply train.
	StepReport = 5 * time.Minute
	// StepsUnseen is how long after its last step that was seen a rank is taken to step unseen, as in a CUDA graph.
	StepsUnseen = 10 * time.Minute
	// Payback is the time within which a larger world must make up for the restart that it takes.
	Payback = 10 * time.Minute
	// Flap is how soon after being ready a pod has to leave for that to count against its slot. The first time is free.
	Flap = time.Minute
	// MinHoldBack is how long the slot is then held back. That doubles each time.
	MinHoldBack = 15 * time.Second
	// MaxHoldBack is where the doubling ends.
	MaxHoldBack = 10 * time.Minute
)

// Stopping one.
const (
	// Stop is how long a rank that is not saving gets to end, which is what torch gives one after SIGTERM.
	Stop = 30 * time.Second
	// Save is how long one gets that keeps saving, and how long a join waits for a save. A notice has its grace period.
	Save = 10 * time.Minute
	// Lull is how long a process that is not expected to save may pause between two files, if it does.
	Lull = time.Second
	// Raise is how long a rank gets to come out with its exception, once another of its pod has failed.
	Raise = 5 * time.Second
	// Vanish is how long killed orphans get to go, which is when a GPU's memory is free again.
	Vanish = 10 * time.Second
	// Kill is how much longer than its supervisor the coordinator waits for a rank to end, before it does without the pod.
	Kill = 15 * time.Second
	// Overtake is how long a generation runs before it may have saved. A worker that was left out and is back sooner
	// finishes its own save.
	Overtake = 5 * time.Second
	// ExitBarrier is how long rank 0's result waits for the other ranks to return, as it does in torch.
	ExitBarrier = 5 * time.Minute
	// StopPoll is how often a stop is looked after.
	StopPoll = 10 * time.Millisecond
	// WriteSample is how often its processes are checked for writes.
	WriteSample = 100 * time.Millisecond
	// LogCatchUp bounds the wait for a slow log after a rank's end.
	LogCatchUp = time.Second
	// LastLogCatchUp bounds it after the command's end.
	LastLogCatchUp = 10 * time.Second
)

// Failures. The other ranks are left a while to show a better cause for one, or that they have the same.
const (
	// CauseOfEffect is that while for a lost peer or a timeout, in which a dead machine falls silent.
	CauseOfEffect = Silence + 5*time.Second
	// CauseOfExit is that while for an exit code alone.
	CauseOfExit = 2 * time.Second
	// CauseOfMachineFault is that while for a machine's fault.
	CauseOfMachineFault = time.Second
	// RightAfterRestart is how soon a failure points at the restart before it.
	RightAfterRestart = time.Minute
	// BreakSeen is how long before a rank's error a break of its pod's connection may have shown.
	BreakSeen = 15 * time.Second
	// BreakCost is the training that counts as progress after the first break of the ranks' connections.
	BreakCost = time.Minute
	// SureProgress is the most training that is asked for between two hangs.
	SureProgress = time.Hour
)

// Snapshots.
const (
	// SnapshotInterval is the least time from one to the next.
	SnapshotInterval = time.Second
	// SnapshotCredit is what they may cost before the training has paid for it, so that a busy moment delays none.
	SnapshotCredit = 500 * time.Millisecond
	// SnapshotWarmUp is the longest time that follows one of a generation's first two.
	SnapshotWarmUp = 20 * time.Second
	// SnapshotRetry is the pause after one that found no room, or could not be copied.
	SnapshotRetry = 20 * time.Second
	// Handover is how long a pod with a notice stays for successors that are to fetch what only it holds.
	Handover = 30 * time.Second
	// RestartFirst is how long a write to the blob store gives way to ranks that have yet to take their first step.
	RestartFirst = 30 * time.Second
	// BlobStore is how long the blob store may keep a request waiting without any progress.
	BlobStore = time.Minute
	// BlobStoreRetry is the pause after a request that has failed.
	BlobStoreRetry = time.Second
	// CourierIdle is how long the process that reaches it stays for a further request.
	CourierIdle = 2 * time.Second
	// PageCheck is how often a holder checks that the kernel has left it its pages.
	PageCheck = time.Second
	// MemoryPoll is how often, at most, it looks whether the task is about to need them, or the file cache to crowd them out.
	MemoryPoll = 50 * time.Millisecond
	// PageTouch is the least pause between two touches of its pages, by which it prevents that.
	PageTouch = 5 * time.Millisecond
	// IdleSlot is how long it keeps more memory than the next snapshot takes.
	IdleSlot = time.Minute
	// CompileCachePoll is how often a spare asks for new files of a compile cache, and how long that must have been still.
	CompileCachePoll = 3 * time.Second
)

// Hangs.
const (
	// RankPoll is how often a supervisor asks its ranks how they stand, or looks for some that it was not told of.
	RankPoll = time.Second
	// Busy is how long a rank may take to answer, before it counts as keeping the GIL.
	Busy = 1500 * time.Millisecond
	// Stall is how long a rank goes without a collective before a status lists it.
	Stall = 3 * time.Second
	// NameWait is when a wait is named.
	NameWait = time.Minute
	// NoteIdle is when ranks that all work alone are noted.
	NoteIdle = 5 * time.Minute
	// Stacks is how long ranks get to write their stacks.
	Stacks = 500 * time.Millisecond
	// Inquiry is how long the coordinator waits for those.
	Inquiry = 5 * time.Second
	// TimeoutTold is how long a wait still explains a timeout, since torch ends the pod's other ranks before it tells.
	TimeoutTold = Stop + 5*time.Second
)

// A rehearsal with flyte-elastic try.
const (
	// TryPoll is how often it looks at the pods.
	TryPoll = 20 * time.Millisecond
	// TryProgress is how often it tells of their steps.
	TryProgress = 5 * time.Second
	// TrySettling lets a snapshot's copy arrive, which a task of ordinary steps has had the time for.
	TrySettling = time.Second
	// TryPatience is what a run with a fault may take, beyond ten times as long as the undisturbed one.
	TryPatience = 2 * time.Minute
)
