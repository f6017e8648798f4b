package diagnose

import (
	"strings"
	"testing"
)

func checkAnyText(t *testing.T, text string, code int32) {
	t.Helper()
	checkWellFormed(t, Crash(text, Exit{Code: code}))
	checkWellFormed(t, ErrorFile("", text))
	checkWellFormed(t, CleanExit(text))
	checkWellFormed(t, StartFailure("StartError", text))
	KilledFromOutside(text, Exit{Code: code})
}

func FuzzAnyText(f *testing.F) {
	for _, seed := range []string{
		"", "\xff\x1b[", rank(0, bug) + torchrunEnds(0, -11), caught(ecc) + handling + raised(peerGone), richBox(bug),
		thrown(watchdog), flytekitError(caught(stopped), stopped), raised(ncclSystem + "/dev/shm/a"),
	} {
		f.Add(seed, int32(1))
	}
	f.Fuzz(checkAnyText)
}

// Work that grew faster than the text would not end within the test's time limit.
func TestHugeText(t *testing.T) {
	for name, unit := range map[string]string{
		"one line": "é", "short lines": "a\n", "tags": "[rank1]: ", "headers": "Traceback (most recent call last):\n",
		"exceptions": "AError: a\n", "a chain": caught(bug) + handling, "generations": failedLine(1), "a box": "│ a │\n",
		"long messages": raised("AError: " + strings.Repeat(strings.Repeat("gloo nccl error ", 120)+"\n ", 25)),
	} {
		t.Run(name, func(t *testing.T) {
			checkWellFormed(t, Crash(strings.Repeat(unit, (1<<20)/len(unit)), Exit{Code: 137}))
		})
	}
}
