package diagnose

import (
	"strings"
	"testing"
)

func TestStartFailure(t *testing.T) {
	const runc = "failed to create containerd task: failed to create shim task: OCI runtime create failed: runc create failed: " +
		"unable to start container process: error during container init: "
	const hook = runc + "error running prestart hook #0: exit status 1, stdout: , stderr: Auto-detected mode as 'legacy'\nnvidia-container-cli: "
	for name, c := range map[string]struct {
		reason, message string
		want            want
	}{
		"no driver":         {"StartError", hook + "initialization error: nvml error: driver not loaded", want{MachineFault, "driver not loaded"}},
		"a talkative hook":  {"StartError", hook + strings.Repeat("probing ", 200) + "device error", want{MachineFault, "device error"}},
		"CDI":               {"CreateContainerError", "CDI device injection failed: unresolvable CDI devices", want{MachineFault, "CDI"}},
		"a device plugin":   {"UnexpectedAdmissionError", "Pod was rejected: Allocate failed", want{MachineFault, "Allocate failed"}},
		"a reason alone":    {"UnexpectedAdmissionError", "", want{MachineFault, "UnexpectedAdmissionError"}},
		"a newer image":     {"StartError", hook + "requirement error: unsatisfied condition: cuda>=12.8", want{TaskError, "cuda>=12.8"}},
		"no executable":     {"StartError", runc + `exec: "torchrun": executable file not found in $PATH`, want{TaskError, "executable file not found"}},
		"a bad mount":       {"StartError", runc + `error mounting "/a" to rootfs at "/b": not a directory`, want{TaskError, "not a directory"}},
		"no such user":      {"CreateContainerError", "unable to find user fit", want{TaskError, "user fit"}},
		"no such secret":    {"CreateContainerConfigError", `secret "key" not found`, want{TaskError, "secret"}},
		"too little memory": {"StartError", runc + "container init was OOM-killed (memory limit too low?)", want{OutOfMemory, "OOM"}},
		"a slow runtime":    {"CreateContainerError", "context deadline exceeded", want{}},
		"a full node":       {"OutOfcpu", "Pod was rejected: Node didn't have enough resource: cpu", want{}},
		"no GPU left":       {"OutOfnvidia.com/gpu", "Pod was rejected: Node didn't have enough resource: nvidia.com/gpu", want{}},
	} {
		t.Run(name, func(t *testing.T) { c.want.check(t, StartFailure(c.reason, c.message)) })
	}
}
