package diagnose

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

type crashCase struct {
	log  string
	code int32
	want want
}

func checkCrashes(t *testing.T, cases map[string]crashCase) {
	t.Helper()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) { c.want.check(t, Crash(c.log, Exit{Code: c.code, Reason: "Error"})) })
	}
}

var (
	theBug   = want{TaskError, bug}
	segfault = want{TaskError, "SIGSEGV"}
	lostPeer = want{LostPeer, "closed by peer"}
)

func TestErrorsThatEndNothing(t *testing.T) {
	const other = "TimeoutError: timed out"
	retried := "WARNING:fit:upload failed, will retry\n" + caught(other)
	checkCrashes(t, map[string]crashCase{
		"atexit":                      {raised(bug) + "Exception ignored in atexit callback: <function f>\n" + caught(other), 1, theBug},
		"atexit of Python 3.9":        {raised(bug) + "Error in atexit._run_exitfuncs:\n" + caught(other), 1, theBug},
		"destructor":                  {rank(0, peerGone) + "Exception ignored in: <function W.__del__>\n" + caught(other), 1, lostPeer},
		"thread after":                {raised(peerGone) + "Exception in thread Thread-1 (push):\n" + caught(other), 1, lostPeer},
		"thread with a chain":         {"Exception in thread T:\n" + caught(other) + handling + caught(bug) + raised(peerGone), 1, lostPeer},
		"thread alone":                {"Exception in thread T:\n" + caught(other), 1, want{}},
		"asyncio":                     {"Task exception was never retrieved\nfuture: <Task finished>\n" + caught(other) + raised(peerGone), 1, lostPeer},
		"retried, then a bug":         {retried + steps + "ERROR:fit:failed\n" + caught(bug) + torchrunEnds(0, 1), 1, theBug},
		"retried, then a segfault":    {retried + steps + torchrunEnds(0, -11), 1, segfault},
		"retried, then a lost peer":   {retried + rank(0, peerGone) + torchrunEnds(0, 1), 1, lostPeer},
		"retried, then nothing":       {retried + steps, 1, want{}},
		"retried, then sys.exit":      {retried + "no shards under /data\n", 1, want{TaskError, "no shards"}},
		"printed, then a segfault":    {caught(other), 139, segfault},
		"printed in the main module":  {raised(other) + steps + raised(peerGone), 1, lostPeer},
		"a handled lost peer":         {caught(peerGone) + steps, 1, want{}},
		"a handled ECC error":         {caught(ecc) + steps + raised(bug), 1, theBug},
		"a health check":              {"GPU 0 uncorrectable ECC errors: 0\n" + raised("RuntimeError: No CUDA GPUs are available"), 1, want{TaskError, "No CUDA"}},
		"a command that was not used": {"run.sh: line 2: nvcc: command not found\n" + raised(peerGone), 1, lostPeer},
		"a bug, then a segfault":      {raised(bug), 139, theBug},
		"a bug, then a warning":       {raised(bug) + "[W301 10:09:59.1 TCPStore.cpp:125] [c10d] recvValue failed: Connection reset by peer\n", 1, theBug},
		"a bug, then a long goodbye":  {"Error executing job with overrides: []\n" + caught(bug) + strings.Repeat("wandb: loss 0.3\n", 60), 1, theBug},
	})
}

func TestWrappers(t *testing.T) {
	const horovod = "RuntimeError: Horovod detected that one or more processes exited with non-zero status. The first process to do so was:\nProcess name: 1\nExit code: "
	const spawn = "torch.multiprocessing.spawn."
	accelerate := func(how string) string {
		return traceIn("/py/accelerate/commands/launch.py", "<module>", "subprocess.CalledProcessError: Command '['python3', 'fit.py']' "+how)
	}
	checkCrashes(t, map[string]crashCase{
		"torchrun alone":         {torchrunEnds(0, 1), 1, want{}},
		"spawn":                  {raised(spawn+"ProcessRaisedException: \n\n-- Process 0 terminated with the following error:") + caught(bug), 1, theBug},
		"spawn and a signal":     {raised(spawn + "ProcessExitedException: process 0 terminated with signal SIGSEGV"), 1, segfault},
		"horovodrun":             {prefixed("[1]<stderr>:", raised(bug)) + "Process 1 exit with status code 1.\n" + raised(horovod+"1"), 1, theBug},
		"horovodrun with times":  {prefixed("Sun Mar  1 10:09:59 2026[1]<stderr>:", raised(bug)) + raised(horovod+"1"), 1, theBug},
		"horovodrun and SIGSEGV": {prefixed("[0]<stderr>:", raised(peerGone)) + raised(horovod+"139"), 1, segfault},
		"horovodrun alone":       {raised(horovod + "1"), 1, want{}},
		"accelerate":             {raised(peerGone) + accelerate("returned non-zero exit status 1."), 1, lostPeer},
		"accelerate alone":       {accelerate("returned non-zero exit status 1."), 1, want{}},
		"accelerate and SIGKILL": {accelerate("died with <Signals.SIGKILL: 9>."), 1, want{TaskError, "SIGKILL"}},
		"deepspeed":              {"[2026-03-01 10:09:59,100] [ERROR] [launch.py:325:sigkill_handler] ['python3'] exits with return code = -9\n", 247, want{TaskError, "SIGKILL"}},
		"a loader's worker":      {rank(0, "ValueError: Caught ValueError in DataLoader worker process 0.\nOriginal "+caught(bug)), 1, theBug},
		"a process pool":         {"concurrent.futures.process._RemoteTraceback: \n\"\"\"\n" + caught(bug) + "\"\"\"\n" + because + raised(bug), 1, theBug},
		"flytekit's log":         {"ERROR:flytekit:" + flytekitError(caught(peerGone)+handling+caught("NameError: w"), "NameError: w"), 1, lostPeer},
	})
}

func TestChains(t *testing.T) {
	const cleanup = "NameError: name 'writer' is not defined"
	const bus = "RuntimeError: DataLoader worker (pid 40) is killed by signal: Bus error. It is possible that dataloader's workers are out of shared memory."
	checkCrashes(t, map[string]crashCase{
		"clean-up fails after a bug":        {caught(bug) + handling + raised(cleanup), 1, want{TaskError, cleanup + " (after " + bug + ")"}},
		"clean-up fails after a lost peer":  {caught(peerGone) + handling + raised(cleanup), 1, lostPeer},
		"clean-up fails after an ECC error": {caught(ecc) + handling + raised(peerGone), 1, want{MachineFault, "ECC"}},
		"a barrier in a finally block":      {caught(bug) + handling + raised(peerGone), 1, theBug},
		"a socket under the rendezvous":     {caught("OSError: no route") + because + raised(noStore), 1, want{StoreUnreachable, "C10d"}},
		"a port in use":                     {caught("RuntimeError: Address already in use") + because + raised(noStore), 1, want{TaskError, "in use"}},
		"a signal in a handler":             {caught(bug) + handling + raised(stopped), 1, want{Interrupted, "signal"}},
		"a hint in the cause":               {caught(bus) + because + raised("RuntimeError: DataLoader worker exited unexpectedly"), 1, want{TaskError, "shared memory"}},
		"a long chain":                      {caught(bug) + strings.Repeat(handling+caught(cleanup), 40), 1, theBug},
		"rich":                              {richBox(ecc) + strings.Replace(because, " exception:", " \nexception:", 1) + richBox(cleanup), 1, want{MachineFault, "ECC"}},
	})
	log := caught(bug) + handling + raised(cleanup)
	assert.Equal(t, strings.TrimSpace(log), Crash(prefixed("[rank0]: ", log)+torchrunEnds(0, 1), Exit{Code: 1}).Detail)
}

func TestLayouts(t *testing.T) {
	group := "  + Exception Group " + strings.TrimPrefix(prefixed("  | ", raised("ExceptionGroup: tasks (2 sub-exceptions)")), "  | ") +
		"  +-+---------------- 1 ----------------\n" + prefixed("    | ", caught(peerGone)) +
		"    +---------------- 2 ----------------\n    | " + bug + "\n    +------------------------------------\n"
	checkCrashes(t, map[string]crashCase{
		"a group":              {group, 1, theBug},
		"wrapped by rich":      {richBox("RuntimeError: CUDA error: uncorrectable \nECC error encountered"), 1, want{MachineFault, ecc}},
		"after a progress bar": {"Epoch 0:  10%|#   | 1/10\rEpoch 0:  20%|##  | 2/10" + raised(bug), 1, theBug},
		"colour and CRLF":      {strings.ReplaceAll(raised("\x1b[1;35mValueError\x1b[0m: shard 7 has no labels"), "\n", "\r\n"), 1, theBug},
		"MPICH's labels":       {interleaved(prefixed("[0] ", raised(peerGone)), prefixed("[1] ", raised(bug))), 1, theBug},
		"Open MPI 5's tags":    {prefixed("[prterun-fit-1@1,0]<stderr>: ", raised(bug)), 1, theBug},
		"a line in between":    {strings.Replace(raised(bug), "ValueError", "saving\nValueError", 1), 1, theBug},
	})
}

func TestLoggedStacks(t *testing.T) {
	const frames = "  File \"/app/fit.py\", line 3, in <module>\n    log.info(row)\n"
	badRecord := "--- Logging error ---\n" + caught("TypeError: not all arguments converted") + "Call stack:\n" + frames + "Message: 'row'\nArguments: (1,)\n"
	checkCrashes(t, map[string]crashCase{
		"after a bug":        {raised(bug) + badRecord, 1, theBug},
		"before a lost peer": {badRecord + raised(peerGone), 1, lostPeer},
		"stack_info":         {"Stack (most recent call last):\n" + frames + "Saved: /ckpt/7\n" + rank(0, peerGone), 1, lostPeer},
	})
}

func TestTextAfterProgressBar(t *testing.T) {
	const bar = "\rEpoch 2:  50%|##  | 5/10 [00:05<00:05,  1.00it/s, loss=0.4]"
	checkCrashes(t, map[string]crashCase{
		"the heap":       {bar + "free(): invalid pointer\n", 134, want{TaskError, "free(): invalid pointer"}},
		"a shell":        {bar + "Segmentation fault (core dumped)\n", 1, segfault},
		"no total":       {"\r12it [00:30,  2.50s/it]LLVM ERROR: out of registers\n", 134, want{TaskError, "LLVM ERROR"}},
		"a rank's error": {bar + rank(1, bug) + rank(0, peerGone), 1, theBug},
		"nothing":        {caught(bug) + bar + bar + "  \n", 1, want{}},
	})
}

func TestGraphErrors(t *testing.T) {
	const (
		headline = "tensorflow.python.framework.errors_impl.UnknownError: Graph execution error:\n\n"
		detected = "Detected at node 'sum' defined at (most recent call last):\n"
		frame    = "    File \"/app/fit.py\", line 9, in step\n      apply(grads)\n"
		node     = "\n\t [[{{node sum}}]] [Op:__inference_step_12]"
	)
	tf2 := func(reason string) string {
		return raised(headline + detected + strings.Repeat(frame, 40) + "Node: 'sum'\n" + reason + node)
	}
	checkCrashes(t, map[string]crashCase{
		"a lost peer":   {prefixed("[1,0]<stderr>:", tf2("Horovod has been shut down.")) + mpirunAborted, 1, want{LostPeer, "shut down"}},
		"a bug":         {tf2("Incompatible shapes: [8] vs. [4]"), 1, want{TaskError, "Incompatible shapes"}},
		"spaced frames": {raised(headline + detected + frame + "\n" + frame + "\nCUDA_ERROR_ECC_UNCORRECTABLE" + node), 1, want{MachineFault, "ECC"}},
		"no reason":     {raised(headline+detected+frame) + mpirunAborted, 1, want{TaskError, "Graph execution error"}},
	})
}

func TestWordsBeforeAbort(t *testing.T) {
	const library = "Could not load library libcudnn_ops.so.9\n"
	checkCrashes(t, map[string]crashCase{
		"torchrun":   {library + torchrunEnds(0, -6), 1, want{Aborted, "libcudnn_ops"}},
		"a shell":    {"memory allocation of 64 bytes failed\nAborted (core dumped)\n", 134, want{Aborted, "memory allocation"}},
		"TensorFlow": {"2026-03-01 10:09:58.208940: F tensorflow/core/a.cc:65] Check failed: d < dims()\n", 134, want{TaskError, "Check failed"}},
	})
	assert.Equal(t, "a process died of SIGABRT (aborted)", Crash(library+steps, Exit{Code: 134}).Summary)
}

func TestSiblings(t *testing.T) {
	tee := func(n, text string) string { return prefixed("[default"+n+"]:", text) }
	forced := "W0301 10:09:59.1 1 torch/distributed/elastic/multiprocessing/api.py:919] Unable to shutdown process 8 via 15, forcefully exiting via 9\n"
	checkCrashes(t, map[string]crashCase{
		"bug first":             {rank(1, bug) + rank(0, peerGone) + torchrunEnds(1, 1), 1, theBug},
		"bug last":              {rank(0, peerGone) + rank(1, bug) + torchrunEnds(0, 1), 1, theBug},
		"interleaved":           {interleaved(tee("1", rank(1, peerGone)), tee("0", rank(0, bug))), 1, theBug},
		"interleaved, untagged": {interleaved(raised(peerGone), raised(bug)) + mpirunAborted, 1, theBug},
		"in turn, untagged":     {caught(bug) + caught(peerGone) + mpirunAborted, 1, theBug},
		"two bugs":              {rank(0, "KeyError: 3") + rank(1, bug) + torchrunEnds(1, 1), 1, theBug},
		"a fault and a bug":     {rank(0, "RuntimeError: CUDA error: unspecified launch failure") + rank(1, ecc), 1, want{MachineFault, "ECC"}},
		"a logged bug":          {"ERROR:fit:failed\n" + caught(bug) + rank(0, peerGone) + torchrunEnds(1, 1), 1, theBug},
		"sys.exit":              {"no shards under /data\n" + rank(0, peerGone) + torchrunEnds(1, 1), 1, want{TaskError, "no shards"}},
		"a segfault":            {rank(0, peerGone) + torchrunEnds(1, -11), 1, segfault},
		"a segfault seen late":  {rank(0, peerGone) + torchrunEnds(0, 1, child(1, -11, "")), 1, segfault},
		"a segfault on exit":    {rank(0, peerGone) + torchrunEnds(0, -11), 1, lostPeer},
		"stopped by the agent":  {rank(0, peerGone) + forced + torchrunEnds(0, 1, child(1, -15, ""), child(2, -9, "")), 1, lostPeer},
		"a timeout first":       {thrown(watchdog) + rank(1, peerGone) + torchrunEnds(0, -6), 1, want{CollectiveTimeout, "timeout"}},
		"a logged timeout":      {"[rank0]:[E301 10:09:59.1 ProcessGroupNCCL.cpp:632] " + watchdog + "\n" + rank(1, peerGone), 134, want{CollectiveTimeout, "timeout"}},
		"a bug in the report":   {failedLine(1) + childFailed(child(0, 1, caught(peerGone)), child(1, 1, caught(bug))), 1, theBug},
	})
}

func TestGenerations(t *testing.T) {
	earlier := rank(0, bug) + failedLine(1)
	checkCrashes(t, map[string]crashCase{
		"then a lost peer":       {earlier + rank(0, peerGone) + torchrunEnds(0, 1), 1, lostPeer},
		"then a segfault":        {earlier + torchrunEnds(0, -11), 1, segfault},
		"then nothing":           {earlier + torchrunEnds(0, 1), 1, want{}},
		"then no store":          {earlier + raised(noStore), 1, want{StoreUnreachable, "C10d"}},
		"then training, and 137": {earlier + steps, 137, want{Interrupted, "SIGKILL"}},
		"ranks that are functions": {
			strings.Replace(failedLine(1), "binary", "fn", 1) + caught(bug) + failedLine(1) + childFailed(child(0, 1, caught(peerGone))), 1, lostPeer,
		},
		"a segfault, then a bug": {failedLine(-11) + rank(0, bug) + torchrunEnds(0, 1), 1, theBug},
		"an ECC error before":    {rank(0, ecc) + failedLine(1) + rank(0, bug) + torchrunEnds(0, 1), 1, theBug},
		"torchrun run twice":     {failedLine(1) + childFailed(child(0, 1, caught(bug))) + rank(0, peerGone) + torchrunEnds(0, 1), 1, lostPeer},
		"Horovod trained on": {
			prefixed("[1]<stderr>:", raised(bug)) + strings.Repeat(prefixed("[0]<stdout>:", steps), 20) + prefixed("[0]<stderr>:", raised(peerGone)),
			1, lostPeer,
		},
	})
}

func TestSignals(t *testing.T) {
	const mpich = "=   BAD TERMINATION OF ONE OF YOUR APPLICATION PROCESSES\nYOUR APPLICATION TERMINATED WITH THE EXIT STRING: "
	checkCrashes(t, map[string]crashCase{
		"139":             {steps, 139, segfault},
		"245":             {"", 245, segfault},
		"135":             {"", 135, want{TaskError, "SIGBUS"}},
		"132":             {"", 132, want{TaskError, "SIGILL"}},
		"134":             {steps, 134, want{Aborted, "SIGABRT"}},
		"143":             {steps, 143, want{Interrupted, "SIGTERM"}},
		"241":             {steps, 241, want{Interrupted, "SIGTERM"}},
		"255":             {steps, 255, want{}},
		"torchrun, abort": {"terminate called without an active exception\n" + torchrunEnds(0, -6), 1, want{Aborted, "SIGABRT"}},
		"torchrun, kill":  {steps + torchrunEnds(0, -9), 1, want{TaskError, "SIGKILL"}},
		"shell, kill":     {"/app/run.sh: line 4:     8 Killed                  python3 fit.py\n", 137, want{TaskError, "SIGKILL"}},
		"shell, goes on":  {"Segmentation fault (core dumped)\n" + steps, 1, want{}},
		"dash, core":      {"Bus error (core dumped)\n", 1, want{TaskError, "SIGBUS"}},
		"faulthandler":    {"Fatal Python error: Segmentation fault\n\nCurrent thread 0x7f (most recent call first):\n  File \"a.py\", line 3 in f\n", 1, segfault},
		"Open MPI":        {dashes + "mpirun noticed that process rank 1 with PID 0 on node w exited on signal 11 (Segmentation fault).\n" + dashes, 139, segfault},
		"MPICH":           {mpich + "Segmentation fault (signal 11)\n", 11, segfault},
		"MPICH, exit 1":   {mpich + "Hangup (signal 1)\n", 1, want{}},
	})
}

func TestFatalLines(t *testing.T) {
	own := func(words string) want { return want{TaskError, words} }
	const fabric = "/py/torch/cuda/__init__.py:174: UserWarning: CUDA initialization: Unexpected error. Error 802: system not yet initialized\n"
	checkCrashes(t, map[string]crashCase{
		"argparse":       {"usage: fit.py [-h]\nfit.py: error: unrecognized arguments: --rate\n" + torchrunEnds(0, 2), 1, own("unrecognized arguments")},
		"typer":          {"Usage: fit.py [OPTIONS]\n╭─ Error ──────────────╮\n│ No such option: --x  │\n╰──────────────────────╯\n", 2, own("No such option: --x")},
		"syntax":         {"  File \"/app/fit.py\", line 3\n    def step(batch)\n                   ^\nSyntaxError: expected ':'\n" + torchrunEnds(0, 1), 1, own("SyntaxError")},
		"sys.exit":       {steps + "loss is NaN at step 430\n[rank0]:[W301 10:09:59.1 ProcessGroupNCCL.cpp:1479] Warning: not destroyed\n" + torchrunEnds(0, 1), 1, own("NaN")},
		"logged error":   {"2026-03-01 10:09:59 ERROR the dataset is gone\n", 3, own("dataset is gone")},
		"no command":     {"/bin/sh: 1: torchrun: not found\n", 127, own("torchrun: not found")},
		"silent 127":     {"", 127, own("not found")},
		"no script":      {"/usr/bin/python3: can't open file '/app/fit.py': [Errno 2] No such file\n" + torchrunEnds(0, 2), 1, own("can't open file")},
		"no library":     {"python3: error while loading shared libraries: libcudnn.so.9\n", 127, own("libcudnn")},
		"architecture":   {"exec /usr/bin/python3: exec format error\n", 255, own("exec format error")},
		"what":           {thrown("std::bad_alloc") + torchrunEnds(0, -6), 1, own("bad_alloc")},
		"what, ECC":      {thrown("CUDA error: uncorrectable ECC error encountered"), 134, want{MachineFault, "ECC"}},
		"what, peer":     {thrown("NCCL error: remote process exited or there was a network error"), 134, want{LostPeer, "remote process"}},
		"interpreter":    {"Fatal Python error: init_fs_encoding: failed to get the codec\n", 1, own("init_fs_encoding")},
		"heap":           {"double free or corruption (out)\n", 134, own("double free")},
		"heap, on exit":  {raised(peerGone) + "free(): invalid pointer\n", 134, lostPeer},
		"no executable":  {dashes + "mpirun was unable to find the specified executable file, and therefore\ndid not launch the job.\n", 134, own("executable")},
		"lost daemon":    {dashes + "ORTE has lost communication with a remote daemon.\n\n  HNP daemon   : [[1,0],0]\n" + dashes, 205, want{LostPeer, "remote daemon"}},
		"lost MPI peer":  {"[w][[1,1],0][btl_tcp_frag.c:242:recv] readv failed: Connection reset by peer (104)\n" + mpirunAborted, 1, want{LostPeer, "readv"}},
		"MPICH's stack":  {"Fatal error in PMPI_Allreduce: Other MPI error, error stack:\nMPID_nem_tcp_connpoll(1845): Communication error with rank 1\n", 1, want{LostPeer, "rank 1"}},
		"nvidia-smi":     {"Unable to determine the device handle for GPU 0000:3B:00.0: Unknown Error\n", 255, want{MachineFault, "device handle"}},
		"warned of 802":  {fabric + raised("ValueError: ProcessGroupNCCL is only supported with GPUs, no GPUs found!"), 1, want{MachineFault, "802"}},
		"warned, a bug":  {fabric + raised(bug), 1, theBug},
		"warned of shm":  {"w:9:9 [0] NCCL WARN Error: failed to extend /dev/shm/nccl-a\n" + raised(ncclError+"unhandled system error"), 1, own("/dev/shm")},
		"ordinary words": {"loading shard 31 of 64\n", 1, want{}},
		"a mere warning": {"WARNING: cannot find a cache\n", 1, want{}},
	})
}

// A termination message is the last 2 KB of the log, so it may start anywhere.
func TestCutText(t *testing.T) {
	for exception, kind := range map[string]Kind{bug: TaskError, peerGone: LostPeer, ecc: MachineFault} {
		log := steps + rank(0, exception) + torchrunEnds(0, 1)
		start := strings.Index(log, exception)
		for cut := 0; cut < len(log); cut += 1 + cut/100*2 {
			got := Crash(log[cut:]+strings.Repeat("\n", 2048-len(log[cut:])), Exit{Code: 1})
			if cut <= start {
				assert.Equal(t, Cause{Kind: kind, Summary: exception}, Cause{Kind: got.Kind, Summary: got.Summary}, "from %.40q", log[cut:])
			} else {
				assert.Contains(t, []Kind{kind, Unexplained}, got.Kind, "from %.40q: %s", log[cut:], got.Summary)
			}
		}
	}
}

func TestFragmentIsNoComplaint(t *testing.T) {
	end := " failed, so look at the other side\n" + torchrunEnds(0, 1)
	want{}.check(t, Crash(strings.Repeat("x", 2048-len(end))+end, Exit{Code: 1}))
	want{}.check(t, Crash("[rank0]: Please see the other side's log\n"+torchrunEnds(0, 1), Exit{Code: 1}))
}

func TestExitReasons(t *testing.T) {
	want{OutOfMemory, "memory"}.check(t, Crash(torchrunEnds(0, -9), Exit{Code: 1, Reason: "OOMKilled"}))
	want{MachineFault, "hook"}.check(t, Crash("error running prestart hook #0: exit status 1", Exit{Code: 128, Reason: "StartError"}))
	assert.Equal(t, Cause{Detail: strings.TrimSpace(steps)}, Crash(steps, Exit{Code: 1}))
}

func TestKilledFromOutside(t *testing.T) {
	const killed = "run.sh: line 4:     8 Killed                  python3 fit.py\n"
	for name, c := range map[string]struct {
		log  string
		exit Exit
		want bool
	}{
		"SIGKILL":               {steps, Exit{Code: 137}, true},
		"SIGTERM":               {"", Exit{Code: 143}, true},
		"fast registration":     {"", Exit{Code: 241}, true},
		"the node went":         {"", Exit{Code: 255, Reason: "Unknown"}, true},
		"an earlier kill":       {killed + steps, Exit{Code: 137}, true},
		"an earlier generation": {failedLine(-9), Exit{Code: 137}, true},
		"bash lived":            {steps + killed, Exit{Code: 137}, false},
		"dash lived":            {"Killed\n", Exit{Code: 137}, false},
		"mpirun lived":          {"mpirun noticed that process rank 1 with PID 0 on node w exited on signal 9 (Killed).\n" + dashes, Exit{Code: 137}, false},
		"memory":                {"", Exit{Code: 137, Reason: "OOMKilled"}, false},
		"a segfault":            {"", Exit{Code: 139}, false},
	} {
		assert.Equal(t, c.want, KilledFromOutside(c.log, c.exit), name)
	}
}
