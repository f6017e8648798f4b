package diagnose

import "testing"

const (
	gpuHang     = "HW Exception by GPU node-3 (Agent handle: 0x5500aa10) reason :GPU Hang\n"
	memoryFault = "Memory access fault by GPU node-3 (Agent handle: 0x5500aa10) on address 0x7f0000001000. Reason: "
	terminated  = "[PG ID 0 PG GUID 0(default_pg) Rank 1] Process group watchdog thread terminated with exception: "
	peersError  = "NET/IB : Got completion from peer 192.0.2.7<4100> with error 12, opcode 0, len 0, vendor err 129"
)

func ncclWarns(words string) string {
	return "\nfit-worker-1:9:40 [0] transport/net_ib.cc:139 NCCL WARN " + words + "\n"
}

// ncclAborts is the watchdog's end of a rank, with NCCL's last warning.
func ncclAborts(lastError string) string {
	return thrown(terminated + "NCCL error: remote process exited or there was a network error, NCCL version 2.27.3\n" +
		"ncclRemoteError: A call failed possibly due to a network error or a remote process exiting prematurely.\nLast error:\n" + lastError)
}

func TestGPUEndsRank(t *testing.T) {
	hang := want{MachineFault, "GPU Hang"}
	checkCrashes(t, map[string]crashCase{
		"the watchdog, for ECC":  {thrown(terminated + "CUDA error: uncorrectable ECC error encountered"), 134, want{MachineFault, "uncorrectable ECC"}},
		"a hang":                 {steps + gpuHang, 134, hang},
		"a hang under torchrun":  {steps + gpuHang + rank(1, peerGone) + torchrunEnds(0, -6), 1, hang},
		"a hang, and one step":   {gpuHang + "step 901\n" + torchrunEnds(0, -6), 1, hang},
		"a hang in an open line": {"loading... " + gpuHang + "Fatal Python error: Aborted\n", 134, hang},
		"ROCm's ECC error":       {"HW Exception by GPU node-3 (Agent handle: 0x55) reason :ECC\n", 134, want{MachineFault, "ECC"}},
		"a bad address":          {steps + memoryFault + "Unknown.\n", 134, want{TaskError, "Memory access fault"}},
		"a bad memory cell":      {memoryFault + "DRAM ECC failure.\n", 134, want{MachineFault, "ECC"}},
		"words, then a bug":      {gpuHang + raised(bug), 134, theBug},
		"words, then a throw":    {gpuHang + thrown("std::bad_alloc"), 134, want{TaskError, "bad_alloc"}},
		"words, then training":   {gpuHang + steps, 134, want{Aborted, "SIGABRT"}},
		"a logger's words":       {"INFO:fit:the last run said " + gpuHang, 134, want{Aborted, "SIGABRT"}},
		"a sample's words":       {`sample 17: prompt="How do I fix ` + ecc + `?"` + "\n", 134, want{Aborted, "SIGABRT"}},
		"a watcher's words":      {"watching dmesg for: GPU has fallen off the bus\n", 134, want{Aborted, "SIGABRT"}},
		"a label's words":        {raised("ValueError: unknown label 'GPU has fallen off the bus'"), 1, want{TaskError, "unknown label"}},
		"a logged ECC error":     {"WARNING:fit:seen before: " + ecc + "\n" + raised(bug), 134, theBug},
	})
}

func TestAdapterEndsRank(t *testing.T) {
	const (
		fatal    = "NET/IB : mlx5_0:1 async fatal event: local catastrophic error"
		oldFatal = "NET/IB : Got async event : local catastrophic error"
		down     = "NET/IB : mlx5_0:1 Got non-fatal async event: port error(10)"
		up       = "NET/IB : mlx5_0:1 Got non-fatal async event: port active(9)"
		otherUp  = "NET/IB : mlx5_1:1 Got non-fatal async event: port active(9)"
		oldDown  = "NET/IB : Got async event : port error"
		oldUp    = "NET/IB : Got async event : port active"
		address  = "NET/IB : mlx5_0:1 async fatal event on QP (0x7f69): local access violation work queue error"
	)
	broken, portError, peer := want{MachineFault, "catastrophic error"}, want{MachineFault, "port error"}, want{LostPeer, "remote process"}
	checkCrashes(t, map[string]crashCase{
		"fatal, then NCCL's error":  {steps + ncclWarns(fatal) + ncclAborts(peersError), 134, broken},
		"fatal, then a timeout":     {ncclWarns(oldFatal) + thrown(watchdog), 134, broken},
		"fatal, then an exception":  {ncclWarns(oldFatal) + rank(0, ncclError+"internal error") + torchrunEnds(0, 1), 1, broken},
		"fatal, as the last error":  {ncclAborts(fatal), 134, broken},
		"a port stays down":         {ncclWarns(down) + ncclWarns(otherUp) + ncclAborts(peersError), 134, portError},
		"a port, as the last error": {ncclAborts(oldDown), 134, portError},
		"a peer's error":            {ncclWarns(peersError) + ncclAborts(peersError), 134, peer},
		"a flap":                    {ncclWarns(down) + ncclWarns(up) + ncclAborts(peersError), 134, peer},
		"a flap of no named port":   {ncclWarns(oldDown) + ncclWarns(oldUp), 134, want{Aborted, "SIGABRT"}},
		"a port that was not used":  {ncclWarns(oldDown) + steps + ncclAborts(peersError), 134, peer},
		"a bad address":             {ncclWarns(address) + ncclAborts(peersError), 134, peer},
		"fatal, then a bug":         {ncclWarns(fatal) + raised(bug), 134, theBug},
		"a port, then a segfault":   {ncclWarns(down), 139, segfault},
		"a port, then a stop":       {ncclWarns(down) + raised(stopped), 1, want{Interrupted, "signal"}},
	})
}
