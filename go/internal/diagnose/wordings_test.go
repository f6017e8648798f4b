package diagnose

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

const (
	ncclError  = "torch.distributed.DistBackendError: NCCL error in: NCCLUtils.cpp:77, "
	ncclSystem = ncclError + "unhandled system error, NCCL version 2.27.3\nncclSystemError: System call or external library call failed.\nLast error:\n"
	ncclCUDA   = ncclError + "unhandled cuda error, NCCL version 2.27.3\nncclUnhandledCudaError: Call to CUDA function failed.\nLast error:\n"
	ncclID     = "torch.distributed.DistBackendError: [1] is setting up NCCL communicator and retrieving ncclUniqueId from [0] " +
		"via c10d key-value store by key '0', but store->get('0') got error: "
	gloo = "RuntimeError: [../third_party/gloo/gloo/transport/tcp/pair.cc:534] "
)

// exceptions has, for each exception, words that its summary has to keep.
var exceptions = map[Kind]map[string]string{
	MachineFault: {
		ecc: "ECC",
		"torch.AcceleratorError: CUDA error: uncorrectable NVLink error detected during the execution":                       "NVLink",
		"RuntimeError: CUDA error: Invalid access of peer GPU memory over nvlink or a hardware error":                        "nvlink",
		"pynvml.NVMLError_GpuIsLost: GPU is lost":                                                                            "GPU is lost",
		"pynvml.NVMLError_DriverNotLoaded: Driver Not Loaded":                                                                "Driver Not Loaded",
		"RuntimeError: Unexpected error from cudaGetDeviceCount(). Error 802: system not yet initialized":                    "802",
		"RuntimeError: CUDA error: system not yet initialized":                                                               "not yet initialized",
		"cupy_backends.cuda.api.driver.CUDADriverError: CUDA_ERROR_ECC_UNCORRECTABLE":                                        "ECC",
		ncclCUDA + "Cuda failure 214 'uncorrectable ECC error encountered'":                                                  "ECC",
		ncclCUDA + "Cuda failure 'system not yet initialized'":                                                               "not yet initialized",
		"RuntimeError: " + strings.Repeat("while copying a layer, ", 30) + "CUDA error: uncorrectable ECC error encountered": "ECC",
	},
	TaskError: {
		bug:                                 bug,
		"AssertionError":                    "AssertionError",
		"fit.Diverged: loss 1e9 at step 40": "Diverged",
		"ValueError:\nThe tokenizer is not set up.":                                                                                     "tokenizer",
		"torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.":                                                       "out of memory",
		"RuntimeError: CUDA error: an illegal memory access was encountered":                                                            "illegal memory access",
		"RuntimeError: CUDA error: device-side assert triggered":                                                                        "device-side assert",
		"RuntimeError: The NVIDIA driver on your system is too old (found version 11040).":                                              "too old",
		"RuntimeError: Found no NVIDIA driver on your system.":                                                                          "no NVIDIA driver",
		"RuntimeError: No CUDA GPUs are available":                                                                                      "No CUDA GPUs",
		"RuntimeError: cudaGetDeviceCount() failed. Error 804: forward compatibility was attempted on non supported HW":                 "804",
		"ValueError: error 8021 in the manifest":                                                                                        "8021",
		ncclSystem + "Error while creating shared memory segment /dev/shm/nccl-a (size 9637888)":                                        "/dev/shm",
		ncclSystem + "Call to ibv_reg_mr failed with error Cannot allocate memory":                                                      "ibv_reg_mr",
		ncclCUDA + "Cuda failure 2 'out of memory'":                                                                                     "out of memory",
		ncclCUDA + "Cuda failure 1 'invalid argument'":                                                                                  "invalid argument",
		ncclError + "invalid usage\nncclInvalidUsage: Invalid use of NCCL.\nLast error:\nDuplicate GPU detected : rank 0 and rank 1":    "Duplicate GPU",
		"torch.distributed.DistNetworkError: The server socket has failed to listen. name: EADDRINUSE, message: address already in use": "already in use",
		"horovod.common.exceptions.HorovodInternalError: Mismatched ALLREDUCE tensor shapes: [2] and [3]":                               "Mismatched",
		"ConnectionResetError: [Errno 104] Connection reset by peer":                                                                    "ConnectionResetError",
		"psycopg2.OperationalError: connection to server at \"db\", port 5432 failed: Connection refused":                               "psycopg2",
		"botocore.exceptions.ConnectionClosedError: Connection was closed before a response from \"s3://b/gloo/nccl\"":                  "botocore",
		"redis.exceptions.ConnectionError: Connection closed by server.":                                                                "redis",
		"socket.timeout: timed out":    "socket.timeout",
		"RuntimeError: Socket Timeout": "Socket Timeout",
		"subprocess.CalledProcessError: Command '['ffmpeg', '-i', 'a']' returned non-zero exit status 1.":    "ffmpeg",
		"subprocess.CalledProcessError: Command '['python', 'prepare.py']' returned non-zero exit status 1.": "prepare.py",
	},
	WrongWorldSize: {
		"ValueError: You set `devices=1` and `num_nodes=2` in Lightning, but the product (1 * 2) does not match the world size (1).":                           "num_nodes=2",
		"ValueError: You set `num_nodes=2` in Lightning, but the number of nodes configured in SLURM `--nodes=1` does not match.":                              "num_nodes=2",
		"AssertionError: Check batch related parameters. train_batch_size is not equal to micro_batch_per_gpu * gradient_acc_step * world_size 8 != 2 * 1 * 1": "8 != 2",
		"RuntimeError: world_size (3) is not divisible by tensor_model_parallel_size (2)":                                                                      "world_size (3)",
		"AssertionError: global batch size (64) is not divisible by micro batch size (4) times data parallel size (3)":                                         "parallel size (3)",
		"RuntimeError: Mesh should not be bigger than default world size 4, but found 8 ranks!":                                                                "8 ranks",
	},
	LostPeer: {
		peerGone: "closed by peer",
		gloo + "Read error [192.0.2.7]:4100: Connection timed out":                                                                           "Read error",
		gloo + "writev [192.0.2.7]:4100: Broken pipe":                                                                                        "Broken pipe",
		"RuntimeError: Gloo connectFullMesh failed with timed out connecting":                                                                "connectFullMesh",
		ncclError + "remote process exited or there was a network error\nncclRemoteError: A call failed.":                                    "remote process",
		ncclSystem + "socketStartConnect: Connect to 192.0.2.7<4100> failed : Software caused connection abort":                              "connection abort",
		ncclError + "internal error\nncclInternalError: Internal check failed.\nLast error:\nSocket recv failed while polling for opId=0x7f": "Socket recv",
		ncclError + "internal error\nLast error:\nNET/IB : Got completion from peer 192.0.2.7<4100> with error 12":                           "NET/IB",
		ncclID + "Connection reset by peer":                                                                                                  "reset by peer",
		ncclID + "failed to recv, got 0 bytes":                                                                                               "failed to recv",
		"RuntimeError: NCCL communicator was aborted on rank 1.":                                                                             "aborted",
		"torch.distributed.DistNetworkError: Broken pipe":                                                                                    "Broken pipe",
		"horovod.common.exceptions.HorovodInternalError: ncclAllReduce failed":                                                               "Horovod",
		"RuntimeError: Horovod has been shut down. This was caused by an exception on one of the ranks.":                                     "shut down",
		"mpi4py.MPI.Exception: MPI_ERR_PROC_FAILED: process failure":                                                                         "PROC_FAILED",
	},
	CollectiveTimeout: {
		"torch.distributed.DistBackendError: " + watchdog:                            "timed out",
		gloo + "Timed out waiting 6000ms for recv operation to complete":             "timed out",
		gloo + "Application timeout caused pair closure":                             "timed out",
		ncclID + "wait timeout after 600000ms, keys: //worker/0":                     "timed out",
		"RuntimeError: [Rank 0]: Ranks 1 failed to pass monitoredBarrier in 2000 ms": "timed out",
	},
	StoreUnreachable: {
		noStore: "RendezvousConnectionError",
		"torch.distributed.elastic.rendezvous.api.RendezvousStateError: The rendezvous state is corrupt.":                          "RendezvousStateError",
		"torch.distributed.DistNetworkError: The client socket has timed out after 60000ms while trying to connect to (m, 23456).": "client socket",
	},
	TooFewPeers: {
		"torch.distributed.elastic.rendezvous.api.RendezvousTimeoutError":                                                         "RendezvousTimeoutError",
		"torch.distributed.DistStoreError: Timed out after 901 seconds waiting for clients. 1/2 clients joined.":                  "1/2 clients",
		"horovod.runner.common.util.timeout.TimeoutException: Timed out waiting for minimum number of slots to become available.": "slots",
	},
	RunOver: {
		"torch.distributed.elastic.rendezvous.api.RendezvousClosedError": "RendezvousClosedError",
		"AttributeError: 'NoneType' object has no attribute 'is_failed'": "is_failed",
	},
	Interrupted: {
		stopped:             "SignalException",
		"KeyboardInterrupt": "KeyboardInterrupt",
		"RuntimeError: DataLoader worker (pid 40) is killed by signal: Terminated.": "Terminated",
	},
}

// Every exception has to come out the same in every way in which it can be printed.
func TestWordings(t *testing.T) {
	crash := func(log string) Cause { return Crash(log, Exit{Code: 1}) }
	forms := map[string]func(exception string) Cause{
		"python":    func(e string) Cause { return crash(steps + raised(e) + steps) },
		"logged":    func(e string) Cause { return crash("ERROR:fit:training failed\n" + caught(e) + "INFO:fit:bye\n") },
		"torchrun":  func(e string) Cause { return crash(rank(0, e) + torchrunEnds(0, 1)) },
		"tee":       func(e string) Cause { return crash(prefixed("[default0]:", rank(0, e)) + torchrunEnds(0, 1)) },
		"record":    func(e string) Cause { return crash(failedLine(1) + childFailed(child(0, 1, caught(e)))) },
		"mpirun":    func(e string) Cause { return crash(prefixed("[1,1]<stderr>:", raised(e)) + mpirunAborted) },
		"timestamp": func(e string) Cause { return crash(prefixed("2026-03-01T10:09:59.123456789Z ", rank(3, e))) },
		"rich":      func(e string) Cause { return crash(richBox(e)) },
		"flytekit":  func(e string) Cause { return ErrorFile("USER:RuntimeError", flytekitError(caught(e), e)) },
		"flytekit elastic": func(e string) Cause {
			return ErrorFile("USER:RuntimeError", flytekitError(childFailed(child(1, 1, caught(e))), "ChildFailedError: "))
		},
	}
	for kind, samples := range exceptions {
		for exception, words := range samples {
			for name, form := range forms {
				t.Run(string(kind)+"/"+words+"/"+name, func(t *testing.T) { want{kind, words}.check(t, form(exception)) })
			}
		}
	}
}

func TestWaited(t *testing.T) {
	for log, waited := range map[string]time.Duration{
		thrown(watchdog): 120031 * time.Millisecond,
		raised(gloo + "Timed out waiting 1800000ms for send operation to complete"):                                   30 * time.Minute,
		raised(gloo + "Application timeout caused pair closure"):                                                      0,
		"[F0301 10:09:59.1 ProcessGroupNCCL.cpp:1575] [Rank 0] ProcessGroupNCCL's watchdog got stuck for 480 seconds": 8 * time.Minute,
	} {
		got := Crash(log, Exit{Code: 134})
		assert.Equal(t, CollectiveTimeout, got.Kind, log)
		assert.Equal(t, waited, got.Waited, log)
	}
}
