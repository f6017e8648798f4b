package timing_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	inpod "github.com/flyte-elastic/flyte-elastic/go/internal/runtime/timing"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/terms"
	plugin "github.com/flyte-elastic/flyte-elastic/go/internal/timing"
)

// What Kubernetes and NCCL do by default.
const (
	dnsCache     = 30 * time.Second
	nodeNotReady = 50 * time.Second
	ncclTimeout  = 10 * time.Minute
)

func TestDurationsThatMustRise(t *testing.T) {
	for reason, rising := range map[string][]time.Duration{
		"a missed heartbeat is nothing":                         {2 * inpod.Heartbeat, inpod.CutOff, inpod.InTouch, inpod.Silence},
		"a member can redial before it loses its place":         {inpod.Dial + inpod.Redial, inpod.Comeback, inpod.Silence},
		"a member that answers probes keeps it":                 {inpod.ProbeInterval + inpod.Probe, inpod.Comeback},
		"a dead machine falls silent before the task is blamed": {inpod.Silence, inpod.CauseOfEffect},
		"a silent pod is left out before it is replaced":        {2 * inpod.Silence, plugin.Frozen},
		"workers find a successor before it forms a generation": {dnsCache + inpod.ServiceCheck + inpod.SharedNotice, inpod.Lookup, inpod.Reconnect},
		"a supervisor ends its ranks before it is given up on":  {inpod.Vanish + inpod.LogCatchUp, inpod.Kill},
		"a save has the longest to stop":                        {inpod.WriteSample, inpod.Lull, inpod.Raise, inpod.Stop, inpod.Save},
		"no stop runs into the default quorum-timeout":          {inpod.Save + inpod.Kill + inpod.MaxGather, terms.DefaultQuorumTimeout},
		"a rank has been asked before it counts as stalled":     {inpod.RankPoll, inpod.Busy, inpod.Stall, inpod.NameWait, inpod.NoteIdle},
		"a wait is named before NCCL gives up":                  {inpod.Stacks, inpod.Inquiry, inpod.NameWait, ncclTimeout, plugin.Watchdog},
		"a dead node shows before an effect is charged":         {nodeNotReady, plugin.Settle, plugin.LauncherMargin},
		"the exit barrier ends before a result is overdue":      {inpod.ExitBarrier, plugin.ExitAfterLoss, plugin.Upload},
		"a quiet task is not taken for an abandoned one":        {plugin.MaxEvidenceAge, plugin.Abandoned},
		"a pod is not asked for twice while it is admitted":     {plugin.CreatingPods + plugin.Admission, plugin.PodShows},
	} {
		require.IsIncreasing(t, rising, reason)
	}
}
