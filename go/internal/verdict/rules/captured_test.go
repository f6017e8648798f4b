package rules_test

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/inspect"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/judge"
	"github.com/flyte-elastic/flyte-elastic/test/captured"
)

// capturedVerdicts gives a pattern for each file's verdict. The first prefix of its name that matches applies.
var capturedVerdicts = [][2]string{
	{"success-", `^PhaseSuccess`},
	{"stock-mpi-with-a-bug", `^PhasePermanentFailure USER:RuntimeError USER .*` + fixtures.Bug},
	{"stock-", `^PhaseSuccess`},
	{"evicted-", `^PhaseRetryableFailure Preempted SYSTEM Pod \S+ on node node was evicted$`},
	{"bug-torchrun", `^PhaseRetryableFailure WorkerFailed USER Pod \S+-worker-1 on node node failed: ` + fixtures.Bug},
	{"bug-", `^PhasePermanentFailure USER:RuntimeError USER Pod \S+-worker-1 on node node failed: .*` + fixtures.Bug},
	{"deadlock-", `^Phase\w+Failure \S+ USER Pod \S+ on node node failed: a collective timed out`},
	{"rejected-", `^PhaseRetryableFailure NodeFault SYSTEM Pod \S+ on node fake-\S+ was rejected: Allocate failed`},
	{"oom-", `^PhaseRetryableFailure OOMKilled USER Pod \S+-worker-1 .* 1500Mi$`},
	{"missing-image", `^PhaseRetryableFailure ImagePullFailed USER .*localhost/missing:1$`},
	{"unschedulable", `^PhaseRetryableFailure PodPendingTimeout USER .*Insufficient cpu`},
	{"refused", `^PhasePermanentFailure PodRefused USER .*violates PodSecurity`},
	{"deadline", `^PhaseRetryableFailure DeadlineExceeded USER .*15s$`},
	{"quorum-lost-", `^PhaseRetryableFailure QuorumLost SYSTEM .*1 of 2 workers running`},
	{"store-lost-", `^PhaseRetryableFailure RendezvousLost SYSTEM .*was deleted`},
	{"store-bad-image", `^PhasePermanentFailure RendezvousLost USER .*rendezvous-image`},
}

// Each is judged with no memory, as by a propeller that has only just seen it.
func TestStatusesFromARealCluster(t *testing.T) {
	files, err := os.ReadDir(fixtures.Path("testdata", "captured"))
	require.NoError(t, err)
	used := map[int]bool{}
	for _, file := range files {
		i := slices.IndexFunc(capturedVerdicts, func(row [2]string) bool { return strings.HasPrefix(file.Name(), row[0]) })
		require.GreaterOrEqual(t, i, 0, "no verdict is listed for %s", file.Name())
		used[i] = true
		t.Run(file.Name(), func(t *testing.T) {
			var moment captured.Moment
			require.NoError(t, json.Unmarshal(fixtures.Read(t, "testdata", "captured", file.Name()), &moment))
			verdict := judgeMoment(t, &moment, file.Name())
			headline, _, _ := strings.Cut(verdict.Message, "\n")
			require.Regexp(t, capturedVerdicts[i][1], fmt.Sprintf("%s %s %s %s", verdict.Phase, verdict.Code, verdict.Kind, headline))
		})
	}
	require.Len(t, used, len(capturedVerdicts), "a listed verdict has no file")
}

func judgeMoment(t *testing.T, moment *captured.Moment, name string) *judge.Judgment {
	job, err := attempt.NewJob(moment.Job())
	require.NoError(t, err)
	require.Nil(t, job.Recorded)
	o := attempt.Observation{
		Job: job, Pods: moment.Pods, Now: moment.Now, Limits: attempt.Limits{Operator: time.Minute, ImagePull: 10 * time.Second},
		DeclaresOutputs: job.Terms.Flytekit && !strings.Contains(name, "no-outputs") && name != "evicted-pod.json",
	}
	if name == "unschedulable.json" {
		o.Limits.Pending = 15 * time.Second
	}
	for _, departure := range moment.Departures {
		o.Departures = append(o.Departures, attempt.Departure(departure))
	}
	return round(t, attempt.Memory{}, o, attempt.Evidence{
		Files: &attempt.Files{Outputs: moment.Outputs, Errors: moment.Errors}, Checkpoint: new(attempt.NoCheckpoint), Refusal: inspect.LatestRefusal(job, moment.Events),
	}, moment.Logs)
}
