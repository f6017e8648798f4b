package diagnose

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/flyte-elastic/flyte-elastic/go/internal/plaintext"
)

// startFailures are tried in order on "reason: message".
var startFailures = table[Kind]{
	// NVIDIA's hook also refuses an image that needs a newer driver, or that brings a driver's files of its own.
	{anyOf(`requirement error|unsatisfied condition`, `mount error: file creation failed: .*file exists`, `^P(ost|re)StartHookError`), TaskError},
	{anyOf(`container init was OOM-killed`), OutOfMemory},
	{machineFaults, MachineFault},
	{anyOf(
		`^UnexpectedAdmissionError`, `(?i)device plugin|no healthy devices`, `\bCDI\b`,
		`(?i)running (\w+ )?hook|nvidia-container-(cli|runtime|toolkit)`, `no runtime for .* is configured`,
		`error gathering device information`, `(?i)stat /dev/(nvidia|infiniband|kfd|dri)\S*: no such`,
		`(?i)no space left on device|input/output error`,
	), MachineFault},
	// The runtime was slow, or the pod went away meanwhile.
	{anyOf(`context (deadline exceeded|canceled)`, `failed to reserve container name`, `sandbox container .* is not running`), Unexplained},
	{anyOf(
		`^(StartError|ContainerCannotRun|(Create|Run)Container(Config)?Error|InvalidImageName)\b`,
		`executable file not found|exec format error|exec: "|error mounting|unable to find user|runAsNonRoot`,
	), TaskError},
}

// runtimeLayers is what containerd and runc put before every reason.
var runtimeLayers = regexp.MustCompile(`^(Error: |failed to create (containerd|shim) (task|container): |OCI runtime \w+ failed: |` +
	`runc \w+ failed: |unable to start container process: |error during container init: )+`)

// StartFailure tells a MachineFault from a TaskError, in the reason and message with which the kubelet refused a pod
// or could not create or start a container. A plain rejection, such as OutOfcpu, is Unexplained.
func StartFailure(reason, message string) Cause {
	message = strings.TrimSpace(plaintext.Clean(plaintext.End(message, maxDetail)))
	if kind, _ := startFailures.lookUp(reason + ": " + message); kind != Unexplained {
		return Cause{Kind: kind, Summary: startSummary(reason, message), Detail: message}.bounded()
	}
	return Cause{Detail: message}.bounded()
}

// startSummary keeps the end of a long message, where the innermost error is.
func startSummary(reason, message string) string {
	words := strings.Join(strings.Fields(runtimeLayers.ReplaceAllString(message, "")), " ")
	return cmp.Or(plaintext.End(words, maxSummary-len("...")), reason)
}
