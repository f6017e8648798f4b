package rules_test

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/outcome"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/judge"
)

func TestARecordedVerdictStands(t *testing.T) {
	w := fixedPair(t).training()
	w.raise("worker-1", 10, fixtures.Bug)
	first := w.at(11).Outcome
	w.condition(outcome.Condition, 11, first.Encode())
	w.pods, w.files = nil, attempt.Files{Outputs: true}
	require.Equal(t, first, w.at(500).Outcome)
}

func TestTextFromPodsIsBoundedAndPlain(t *testing.T) {
	w := fixedPair(t).training()
	w.raise("worker-1", 10, "ValueError: \x1b[31mred\x1b[0m \xff\x00\u202e{{.x}} %s"+strings.Repeat("é", 1<<18))
	message := w.fails(11, permanent, "USER:RuntimeError", user, "ValueError: red", "{{.x}} %s").Message
	require.Less(t, len(message), 8100)
	require.True(t, utf8.ValidString(message))
	require.False(t, strings.ContainsAny(message, "\x1b\x00\u202e"))
}

func FuzzTextFromPods(f *testing.F) {
	for _, seed := range []string{"", fixtures.Traceback(fixtures.Bug), "[rank1]: " + fixtures.Traceback(fixtures.PeerGone), "Root Cause (first observed failure):\nSignal 9 (SIGKILL)"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		flytekit, plain := fixedPair(t).training(), torchrun(t).training()
		for _, name := range flytekit.names() {
			flytekit.raise(name, 10, "").Message = text
		}
		plain.logs[plain.pods["worker-0"].Exited(1, 10).Name] = text
		for _, verdict := range []*judge.Judgment{flytekit.at(1000), plain.at(1000)} {
			require.NotEqual(t, success, verdict.Phase)
			require.True(t, utf8.ValidString(verdict.Message))
			require.Less(t, len(verdict.Message), 8100)
		}
	})
}
