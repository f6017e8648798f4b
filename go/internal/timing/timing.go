// Package timing has the plugin's durations, each with its reason.
package timing

import "time"

// What the plugin sets in a launcher, so that its own quorum-timeout comes first.
const (
	// LauncherMargin covers the plugin's later start: a launcher waits as soon as a peer is gone, while Kubernetes takes
	// about a minute to notice a dead node.
	LauncherMargin = 5 * time.Minute
	// MinTorchTimeout keeps torch's agent as patient as it is by default.
	MinTorchTimeout = 900 * time.Second
	// MinHorovodTimeout does that for horovodrun.
	MinHorovodTimeout = 600 * time.Second
	// ForEver stands in for 0, which torch refuses and Horovod takes for its default.
	ForEver = 10 * 365 * 24 * time.Hour
)

// Reading pods.
const (
	// ClockSlack allows for whole-second timestamps, and for nodes whose clocks differ.
	ClockSlack = 2 * time.Second
	// Settle is how long an effect waits for its cause to show. Kubernetes takes 50 s to notice a dead node.
	Settle = 90 * time.Second
	// Recovery is how long a restarted container has to run for its last exit to be history.
	Recovery = 3 * time.Minute
	// PhaseLag is how long a pod's phase may lag behind its container's exit.
	PhaseLag = 10 * time.Second
	// MaxPhaseLag allows for a sidecar too.
	MaxPhaseLag = 2 * time.Minute
	// LogWindow keeps errors that a worker recovered from out of the log that explains its end.
	LogWindow = 2 * time.Minute
	// OperatorStart is how long the operator gets to create a job's pods before anyone asks why it has not.
	OperatorStart = 5 * time.Second
	// SecretArrival is how long a pod may wait for its job's Secret, which can be created only after the job.
	SecretArrival = 3 * time.Minute
	// LauncherStart is how long a quorum of containers may run without starting a rank before the task counts as
	// running. It may be preparing its data, or train in a way that the runtime cannot see.
	LauncherStart = 10 * time.Minute
	// Upload is how long the last worker may go on after another has finished.
	Upload = 30 * time.Minute
	// Deck is how long it may go on once the outputs exist.
	Deck = 2 * time.Minute
)

// Guesses at what torch does, for jobs without the runtime.
const (
	// LossFelt is how soon after a loss the others are waiting for the rank that is gone.
	LossFelt = 15 * time.Second
	// Regroup is how long a quorum has to run undisturbed for training to count as having gone on. It covers torch's
	// missed heartbeats, its last call and the start of new processes.
	Regroup = 2 * time.Minute
	// Watchdog is how long a collective may have waited, where its error does not say. NCCL's default is 10 minutes.
	Watchdog = 15 * time.Minute
	// ExitAfterLoss is how long after a loss an agent can still exit 0 without having trained on: torch's exit barrier
	// holds it for 5 minutes, and its ranks may have taken a little longer to return.
	ExitAfterLoss = 7 * time.Minute
)

// Replacing pods, and keeping off nodes.
const (
	// DeadNode is how long past its grace period a pod may stay Terminating, before its node counts as dead.
	DeadNode = time.Minute
	// Frozen is how long a pod that Kubernetes takes for running may leave the coordinator without an answer.
	Frozen = time.Minute
	// KubeletRestart is how long a killed container may wait for the kubelet. That doubles its delay with each kill, up
	// to 5 minutes, where a new pod starts at once.
	KubeletRestart = 15 * time.Second
	// RejectionPace is how long a rejected pod keeps its slot, where it is the plugin that has to delete it.
	RejectionPace = 10 * time.Second
	// RejectionNote is how often a node that keeps rejecting pods is noted. The operator tries three times a second.
	RejectionNote = 30 * time.Second
	// RefusalToAvoid is how long a node may fail to start a pod before it is avoided.
	RefusalToAvoid = 30 * time.Second
	// AvoidRetry is the wait after a job has refused a change to its template, as one does that Kueue has admitted.
	AvoidRetry = 5 * time.Minute
	// OtherNode is how long a pod that the quorum needs waits for another node than an avoided one.
	OtherNode = 3 * time.Minute
	// Suspicion is how long an execution's later attempts prefer other nodes than one that has ended an attempt.
	Suspicion = time.Hour
)

// Talking to Kubernetes and to Flyte.
const (
	// CacheRead bounds a read of the informer cache, which blocks for as long as its informer cannot list.
	CacheRead = 2 * time.Second
	// LogRead bounds a read of a log, whose kubelet may be gone.
	LogRead = 5 * time.Second
	// LogRefused is how long the plugin does without a log that it may not read, before it asks again.
	LogRefused = 10 * time.Minute
	// CreatingPods is how long a round goes on asking for pods. The next round does what is left.
	CreatingPods = 5 * time.Second
	// Admission is the most that Kubernetes gives a webhook.
	Admission = 30 * time.Second
	// PodShows is how long the informer may take to show a new pod. After that it is asked for again.
	PodShows = time.Minute
	// MaxEvidenceAge bounds how late a file or an event is noticed that comes with no change to any pod.
	MaxEvidenceAge = 5 * time.Minute
	// Abandoned is when a task that has had no round is dropped. Its workflow was removed without a Finalize.
	Abandoned = time.Hour
	// PageWrite bounds the writing of an attempt's page.
	PageWrite = 10 * time.Second
	// PageType bounds its second writing, for which the store may name an address that only browsers reach.
	PageType = 2 * time.Second
	// PageLink is how long the link to it is signed for, which is the most that S3 and Cloud Storage allow.
	PageLink = 7*24*time.Hour - time.Minute
	// LinkMargin allows, in a log link's finish time, for a node's clock and a log collector's.
	LinkMargin = time.Minute
	// LinkRenewal is how often the link to a pod that runs gets a later finish time, which is then twice as far ahead.
	LinkRenewal = 24 * time.Hour
)
