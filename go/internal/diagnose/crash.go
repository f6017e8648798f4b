package diagnose

// Reasons that the kubelet gives for a container's end.
const (
	reasonOOMKilled  = "OOMKilled"
	reasonStartError = "StartError"
)

// Crash finds the cause in the end of the log, or the termination message, of a container that failed. A SIGKILL
// that no parent lived to report is Interrupted.
func Crash(log string, exit Exit) Cause {
	switch exit.Reason {
	case reasonStartError, "ContainerCannotRun":
		return StartFailure(exit.Reason, log)
	case reasonOOMKilled:
		return Cause{Kind: OutOfMemory, Summary: "the container ran out of memory (OOMKilled)", Detail: readEnding(log, exit).tail()}.bounded()
	}
	return readEnding(log, exit).cause().bounded()
}
