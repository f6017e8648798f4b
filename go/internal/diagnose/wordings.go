package diagnose

import "regexp"

// wording is one way in which a program says a kind of error.
type wording struct {
	kind Kind
	says *regexp.Regexp
	// about has to be in the message too, and within in the frames, where they are set. They keep a task's failure
	// to reach its own database from passing for a lost peer.
	about, within *regexp.Regexp
}

var (
	aboutGloo = regexp.MustCompile(`gloo/(transport|rendezvous)|\bGloo\b|gloo::|(pair|buffer|device)\.cc:\d+`)
	aboutNCCL = regexp.MustCompile(`\bNCCL\b|\bnccl[A-Z]|ProcessGroupNCCL`)
	aboutC10d = regexp.MustCompile(`\bDist(Network|Store|Backend)?Error|\bc10d\b|TCPStore`)
	aboutMPI  = regexp.MustCompile(`\bP?MPI_[A-Z]|\bMPIDI?_|\bMPI\.Exception|btl_tcp|\bUCX\b|\bHYDU?_|\bHYD[TU]_`)

	withinTorch    = regexp.MustCompile(`torch/(distributed|nn/parallel)/`)
	withinStartUp  = regexp.MustCompile(`init_process_group|rendezvous|elastic/agent/`)
	storeWaitEnded = regexp.MustCompile(`wait timeout after|Socket Timeout|barrier timeout after|Timed out waiting on barrier`)

	brokenConnection = regexp.MustCompile(`(?i)connection (was likely |was )?(closed|reset|refused|timed out)|connection abort|broken pipe|` +
		`socket (unexpectedly )?closed|no route to host|network is unreachable|(read|write) error|failed to (recv|send)`)
)

// machineFaults are the node's, whatever the task does.
var machineFaults = anyOf(
	`(?im)uncorrectable (ECC|NVLink) error($|[.,'")]| encountered| detected| on )`,
	`(?i)(cudaError|CUDA_ERROR_)(ECC_?Uncorrectable|NVLink_?Uncorrectable|System_?Not_?Ready)`,
	`(?i)peer GPU memory over nvlink`,
	`(?i)GPU is lost|GpuIsLost|fallen off the bus|GPU requires reset|Unable to determine the device handle for GPU`,
	`(?i)(error|failure):? (802|'?system not yet initialized)(\D|$)`,
	`(?i)Driver ?Not ?Loaded|couldn't communicate with the NVIDIA driver|Driver/library version mismatch|LibRmVersionMismatch`,
	`Failed to initialize NVML: Unknown Error`,
	`hipErrorECCNotCorrectable|Memory access fault by GPU .*Reason: [DS]RAM ECC failure`,
	gpuException, adapterFatal,
)

// tasksOwnFaults are the task's, though they come inside an error of NCCL, Horovod or the rendezvous.
var tasksOwnFaults = anyOf(
	`(?i)address already in use|EADDRINUSE`,
	`(?i)shared memory segment|/dev/shm/|(out of|insufficient) shared memory|No space left on device`,
	`(?i)out of memory|Cannot allocate memory|Failed to CUDA (calloc|malloc|host alloc)`,
	`(?i)illegal memory access|device-side assert triggered|misaligned address|driver version is insufficient|no kernel image is available`,
	`Duplicate GPU detected|ncclInvalid(Usage|Argument)|[Nn]o socket interface found|Unable to find address for`,
	`Mismatched \w+ (tensor|root|operations|types)|Mismatched data types|Detected mismatch between collectives|op\.preamble\.length`,
)

// wordings are tried in order on an exception's message. What none matches is the task's own error.
var wordings = []wording{
	// No driver raises these, whatever data they quote.
	{kind: TaskError, says: anyOf(`^(Key|Index|Value|Type|Attribute|Name)Error\b`), about: machineFaults},
	{kind: MachineFault, says: machineFaults},
	// NCCL's last error is its last warning, so the port has not come back.
	{kind: MachineFault, says: anyOf(portDown), about: anyOf(`Last error:`)},
	{kind: TaskError, says: tasksOwnFaults},

	{kind: WrongWorldSize, says: anyOf(
		`does not match the world size`, `in Lightning, but the (product|number of)`, // Lightning
		`train_batch_size is not equal to`, `ElasticityIncompatibleWorldSize`, // DeepSpeed
		`(?i)world[ _]size\b.{0,40}(is not divisible by|(must|should) be (divisible|a multiple|equal)|does not match|mismatch)`,
		`(?i)divisible by .{0,60}(data[ _]parallel|world)[ _]size`, // Megatron
		`(?i)(expected|requires?) (a )?world[ _]size|!= WORLD_SIZE|but the current world size is`,
		`Mesh should not be bigger than default world size`,
	)},

	{kind: RunOver, says: anyOf(
		`Rendezvous(Closed|GracefulExit)Error`,
		// A spare's agent returns no result, on which torch's launcher stumbles.
		`'NoneType' object has no attribute 'is_failed'`,
	)},
	{kind: Interrupted, says: anyOf(`SignalException|SIGTERMException|^KeyboardInterrupt`, `is killed by signal: Terminated`)},

	{kind: TooFewPeers, says: anyOf(
		`RendezvousTimeoutError`, `Timed out after \d+ seconds waiting for clients`, `Timed out initializing process group`,
		`Timed out waiting for (minimum number of slots|tasks to start|.{0,30}to (start|register))`,
	)},
	{kind: StoreUnreachable, says: anyOf(
		`Rendezvous(Connection|State)Error`, `client socket has (timed out|failed to connect)`, `TCP client failed to connect`,
	)},

	{kind: CollectiveTimeout, says: anyOf(
		`Watchdog caught collective operation timeout`, `ran for \d+ milliseconds before timing out`, `watchdog got stuck for`,
		`Timed out waiting \d+ ?ms for (send|recv)`, `Application timeout caused pair closure`, `due to a collective timeout`,
		`(failed to pass|timed out in) monitoredBarrier`, `is stalled for longer than \d+ seconds`,
	)},
	{kind: CollectiveTimeout, says: anyOf(`(Read|Write) timeout`), about: aboutGloo},
	{kind: CollectiveTimeout, says: storeWaitEnded, about: aboutNCCL},
	{kind: TooFewPeers, says: storeWaitEnded, within: withinStartUp},
	{kind: CollectiveTimeout, says: storeWaitEnded, about: aboutC10d},
	{kind: CollectiveTimeout, says: anyOf(`^RuntimeError: (Socket Timeout|Operation timed out!)`), within: withinTorch},

	{kind: LostPeer, says: brokenConnection, about: aboutGloo},
	{kind: LostPeer, says: brokenConnection, about: aboutNCCL},
	{kind: LostPeer, says: brokenConnection, about: aboutC10d},
	{kind: LostPeer, says: brokenConnection, about: aboutMPI},
	{kind: LostPeer, says: anyOf(`(?m)^RuntimeError: (Connection reset by peer|Broken pipe)$`), within: withinTorch},
	{kind: LostPeer, says: anyOf(`unhandled system error|[Nn]etwork error|Socket recv failed`), about: aboutNCCL},
	{kind: LostPeer, says: anyOf(
		// Gloo and NCCL
		`Connection closed by (remote )?peer \S+[:<]\d+`, `remote worker (crashing|before reporting)|GLHF!`, `connectFullMesh`,
		`ncclRemoteError|ncclSystemError|remote process exit`, `NCCL communicator was aborted`, `NET/\w+ ?: Got completion`,
		// c10d
		`DistNetworkError`, `Did the remote server shutdown or crash`,
		// Horovod, and the kubectl through which a launcher reaches its workers
		`HorovodInternalError`, `Horovod has been shut down`, `No hosts from previous set remaining`,
		`error: unable to upgrade connection`, `error dialing backend`,
		// Open MPI and MPICH
		`[OP]RTE (has lost communication|was unable to reliably start|does not know how to route)`, `[OP]RTE daemon has unexpectedly failed`,
		`communication peer process has unexpectedly`, `MPIX?_ERR_PROC_(FAILED|ABORTED)`, `Communication error with rank`,
		`assert \(!closed\) failed`,
	)},
}

func judge(e *exception) judged {
	message, frames := e.text(), e.frames()
	for _, w := range wordings {
		if words := w.says.FindString(message); words != "" && isUnsetOrIn(w.about, message) && isUnsetOrIn(w.within, frames) {
			return judged{e, w.kind, words}
		}
	}
	return judged{exception: e, kind: TaskError}
}

func isUnsetOrIn(pattern *regexp.Regexp, text string) bool {
	return pattern == nil || pattern.MatchString(text)
}
