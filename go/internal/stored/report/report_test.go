package report_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
)

var (
	at     = time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)
	pod    = report.Pod{Name: "job-worker-1", UID: "1"}
	ending = &report.Ending{Failed: true, Generation: 2, Pod: pod, At: at, Traceback: "Traceback:\nValueError: no labels", ExitCode: 1, NotRestartable: true}
)

func TestAStoredReportOpens(t *testing.T) {
	want := report.Report{
		Version: 1, Training: true, Workers: 2, Standby: 1, WaitingSince: at, Detached: "why", Cold: "why not", Ending: ending,
		Silent: []report.Silence{{Pod: pod, Since: at}},
		Generations: []report.Generation{{
			Number: 2, Workers: 2, Ranks: 16, StartedAt: at, Pause: time.Second, Cause: report.Cause{Reason: report.Raised, Pod: pod, Error: "ValueError"},
		}},
	}
	stored := string(fixtures.Read(t, "testdata", "stored", "report-v1.jsonl"))
	for _, log := range []string{stored, want.Line(), "a warning\n" + stored + `{"flyteElasticReport":2}` + "\n" + stored[:40]} {
		got, found := report.Latest(log)
		require.True(t, found)
		require.Equal(t, want, got)
	}
	_, found := report.Latest("{}\n")
	require.False(t, found)
}

func TestAStoredReportOfAKeptSizeOpens(t *testing.T) {
	got, _ := report.Latest(string(fixtures.Read(t, "testdata", "stored", "report-v1-kept.jsonl")))
	require.Equal(t, report.Report{Version: 1, Standby: 2, Inexact: "an iterable", Kept: report.KeptSize{Workers: 3, Framework: "Lightning"}}, got)
}

func TestAStoredAccountOpens(t *testing.T) {
	want, stored := &report.Account{Version: 1, Exit: report.Returned, Ending: ending}, string(fixtures.Read(t, "testdata", "stored", "account-v1.txt"))
	require.Equal(t, want, report.ReadAccount(stored))
	require.Equal(t, want, report.ReadAccount(want.Message()))
	require.Equal(t, pod, report.ReadAccount(stored[:len(stored)-20]).Ending.Pod, "the kubelet may cut it")
	require.Nil(t, report.ReadAccount(`{"the task's": "own"}`))
}

func TestAStoredOutageAndAStoredFaultOpen(t *testing.T) {
	got, _ := report.Latest(string(fixtures.Read(t, "testdata", "stored", "report-v1-outage.jsonl")))
	require.Equal(t, report.Report{Version: 1, AlsoSilent: report.Outage{Slots: "0-7", Since: at}, Ending: &report.Ending{
		Failed: true, Generation: 2, Pod: pod, At: at, InEveryPod: true, Hang: report.Hang{Straggler: report.Straggler{How: report.InOneCollective}, Waited: time.Second},
	}}, got)
	account := report.ReadAccount(string(fixtures.Read(t, "testdata", "stored", "account-v1-error.txt")))
	require.Equal(t, &report.Account{Version: 1, Exit: report.Terminated, Error: report.Error{Kind: "machine", Summary: "an ECC error", Detail: "its traceback\n"}}, account)
}

func TestSlots(t *testing.T) {
	slots := report.SlotsOf([]string{"a-1-worker-10", "a-1-worker-2", "a-1-worker-0", "a-1-worker-1", "a-1-worker-7", "pod"})
	require.EqualValues(t, "0-2,7,10", slots)
	for slot, want := range map[int]bool{0: true, 1: true, 3: false, 7: true, 10: true, 11: false} {
		require.Equal(t, want, slots.Has(slot), slot)
	}
	require.False(t, report.Slots("").Has(0))
}
