package supervisor

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
)

// lines reads a fixture that the shim's own tests use too.
func lines(t *testing.T, name string) []string {
	t.Helper()
	content, err := os.ReadFile("../../../../testdata/shim/" + name + ".jsonl")
	require.NoError(t, err)
	return strings.Split(strings.TrimSpace(string(content)), "\n")
}

func TestTheShimsEventsAreRead(t *testing.T) {
	var got []message
	for _, line := range lines(t, "events") {
		decoder, m := json.NewDecoder(strings.NewReader(line)), message{}
		decoder.DisallowUnknownFields()
		require.NoError(t, decoder.Decode(&m))
		got = append(got, m)
	}
	require.Equal(t, []message{
		{Event: wantsToAttach, PID: 7, Launcher: wire.Launcher{MinWorkers: 2, MaxWorkers: 3, Processes: 8, MaxRestarts: 1}, Host: "10.0.0.1", Endpoint: "master:23456", RunID: "none"},
		{Event: cannotAttach, Why: "an unknown torch"},
		{Event: isReady, Why: "no Python source"},
		{Event: ranksStarted, Ranks: []rank{{PID: 8, ErrorFile: "/tmp/error.json", Log: "/logs/stderr.log"}}},
		{Event: rankHasFailed},
		{Event: ranksEnded, ExitCodes: []int{0, -9}},
		{Event: rankGoesCold, Why: "the task sets HF_HOME"},
		{Event: rankSpeaks, PID: 8, rankState: rankState{
			Rank: 1, Thread: 9, Signal: 61, Counts: map[string]uint64{"0": 12}, WaitsIn: "broadcast", Returned: true, Raising: true,
			Saving:     wire.Saving{Able: true, Held: true, Passed: 4, Saved: true, Failed: true},
			OwnHandler: true, Writing: true, Inexact: "an iterable",
			Steps:     wire.Steps{Count: 2, First: 5, Last: 6, BeganAt: 1, ReadyAt: 3, Restoring: 0.5, From: "memory", FirstAt: 4, LastAt: 5},
			SaveError: "no space left",
			Sizing: wire.Sizing{
				Generation: 2, Framework: "Lightning", Workers: 3, Keeps: "a stream", MicroBatches: 6, MostWorkers: 4, Batches: "{}", StartsAgain: true,
				SecondsToStart: 5, SecondsLeft: 60,
			},
			Libraries: []string{"click"}, TemporaryFolders: []string{"/tmp"}, TemporaryMark: "0a1b2c3d", CompileCaches: []string{"/tmp/torchinductor"},
		}},
	}, got)
}

func TestWhatTheShimIsToldIsWritten(t *testing.T) {
	seat := wire.Seat{Generation: 2, Index: 1, Workers: 3, FirstRank: 8, Ranks: 24, RankZero: wire.Address{Host: "10.0.0.1", Port: 4242}, RestartsSpent: 1, Batches: "{}"}
	for name, all := range map[string][]any{
		"commands": {
			command{Do: attachWarm},
			command{Do: attachCold},
			command{Do: stayAway},
			command{Do: start, Seat: seat},
			command{Do: expectEnd},
			command{Do: collect},
			command{Do: giveResult, Culprit: 1},
			command{Do: startCourier},
		},
		"requests": {request{}, request{Save: wire.Save{Possible: true, Hold: true, At: 5}}, request{Stacks: true}, request{Stop: stopOrder{PID: 8, Gently: true}}},
	} {
		written, err := json.Marshal(all)
		require.NoError(t, err)
		require.JSONEq(t, "["+strings.Join(lines(t, name), ",")+"]", string(written))
	}
}
