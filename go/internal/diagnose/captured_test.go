package diagnose

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// capture is the part of a captured job that has text in it.
type capture struct {
	Errors []struct{ Code, Message string }
	Logs   map[string]string
	Pods   []struct {
		Status struct {
			ContainerStatuses []struct{ State, LastState containerState }
		}
	}
}

type containerState struct {
	Terminated struct {
		ExitCode        int32
		Reason, Message string
	}
}

func (c capture) causes() (causes []Cause) {
	for _, e := range c.Errors {
		causes = append(causes, ErrorFile(e.Code, e.Message))
	}
	for _, log := range c.Logs {
		causes = append(causes, Crash(log, Exit{Code: 1}))
	}
	for _, pod := range c.Pods {
		for _, status := range pod.Status.ContainerStatuses {
			for _, state := range []containerState{status.State, status.LastState} {
				if end := state.Terminated; end.ExitCode != 0 {
					causes = append(causes, Crash(end.Message, Exit{Code: end.ExitCode, Reason: end.Reason}))
				}
			}
		}
	}
	return causes
}

func TestCaptured(t *testing.T) {
	const labels, peer = "ValueError: the batch has no labels", "Connection closed by peer"
	for name, summaries := range map[string]map[Kind]string{
		"bug-flytekit":            {TaskError: labels, LostPeer: peer},
		"bug-flytekit-replica":    {TaskError: labels},
		"bug-horovodrun":          {TaskError: labels},
		"bug-master-plus-workers": {TaskError: labels, LostPeer: peer},
		"bug-mpirun":              {TaskError: labels},
		"bug-torchrun":            {TaskError: labels, LostPeer: peer},
		"bug-torchrun-replica":    {TaskError: labels},
		"oom-flytekit":            {TaskError: "SIGKILL", LostPeer: peer},
		"oom-torchrun":            {TaskError: "SIGKILL", OutOfMemory: "memory"},
		"store-bad-image":         {TaskError: "executable file not found"},
		"store-lost-flytekit":     {Interrupted: "SIGTERM"},
		"success-spare-flytekit":  {RunOver: "is_failed"},
		"success-spare-torchrun":  {RunOver: "is_failed"},
		"success-surplus":         {StoreUnreachable: "RendezvousConnectionError"},
	} {
		t.Run(name, func(t *testing.T) {
			data, err := os.ReadFile(filepath.Join("..", "..", "..", "testdata", "captured", name+".json"))
			require.NoError(t, err)
			var c capture
			require.NoError(t, json.Unmarshal(data, &c))
			seen := map[Kind]string{}
			for _, cause := range c.causes() {
				seen[cause.Kind] = summaries[cause.Kind]
				want{cause.Kind, summaries[cause.Kind]}.check(t, cause)
			}
			assert.Equal(t, summaries, seen)
		})
	}
}
