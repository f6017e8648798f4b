package worker

import (
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
)

const watchdog = "terminate called after throwing an instance of 'c10::DistBackendError'\n  what():  Process group watchdog thread terminated with exception: " +
	"CUDA error: uncorrectable ECC error encountered\n"

var aborted = RankEnd{ExitCode: -int(syscall.SIGABRT)}

func TestWhoseFailureItIs(t *testing.T) {
	for name, c := range map[string]struct {
		printed string
		end     RankEnd
		want    wire.Blame
	}{
		"an ECC error":                    {"", RankEnd{ExitCode: 1, Traceback: fixtures.Traceback(fixtures.BadMemory)}, wire.MachineFault},
		"an abort for one":                {watchdog, aborted, wire.MachineFault},
		"an abort that says nothing":      {"step 7\n", aborted, wire.Effect},
		"a bug, after such words":         {"checking for an uncorrectable ECC error.\nstep 7\n", RankEnd{ExitCode: 1, Traceback: bug}, wire.OwnError},
		"such words, and a rank's return": {watchdog, RankEnd{}, wire.NoFailure},
	} {
		t.Run(name, func(t *testing.T) {
			w := training(t)
			c.end.Printed = c.printed
			w.RanksEnded(c.end)
			require.Equal(t, c.want, w.Failure.Blame)
		})
	}
}

func TestAPeerIsLostOnlyIfNoRankOfThePodWentFirst(t *testing.T) {
	lost := RankEnd{ExitCode: 1, Traceback: lostPeer}
	for want, others := range map[bool][]RankEnd{
		true:  {lost, {}, {ExitCode: -int(syscall.SIGTERM)}},
		false: {{Returned: true}, {Traceback: bug}},
	} {
		for _, other := range others {
			require.Equal(t, want, mostTelling([]RankEnd{other, lost}, false).LostPeer, other)
		}
	}
	byNCCL := strings.Replace(watchdog, "CUDA error: uncorrectable ECC error encountered", "NCCL error: remote process exited or there was a network error", 1)
	require.True(t, mostTelling([]RankEnd{{ExitCode: aborted.ExitCode, Printed: byNCCL}}, false).LostPeer)
	require.False(t, mostTelling([]RankEnd{aborted}, false).LostPeer)
}

func TestAPodLeavesItsBrokenMachineOnlyWhenItIsTold(t *testing.T) {
	w := training(t)
	w.RanksEnded(RankEnd{ExitCode: aborted.ExitCode, Printed: watchdog})
	require.Equal(t, Wait, w.told(wire.Order{DoneWith: 1}))
	require.Equal(t, Dismiss, w.told(wire.Order{DoneWith: 1, Leave: true}))
	code, account := w.LastWord(137, "")
	require.Zero(t, code)
	require.True(t, report.ReadAccount(account.Message()).LeftItsMachine())
}

func TestAPodThatIsCutOffEndsOnceItsOwnRanksHaveSaved(t *testing.T) {
	w, order := training(t), seat(1)
	order.Save.Possible, w.Notified, w.CutOff = true, true, true
	require.Equal(t, Wait, w.told(order))
	w.Saving.Saved, w.CutOff = true, false
	require.Equal(t, Wait, w.Next())
	w.CutOff = true
	require.Equal(t, StopRanks, w.Next())
}
