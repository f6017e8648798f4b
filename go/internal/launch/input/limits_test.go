package input

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
)

var smallLimit = limit{1 << 20, 1000, "trim it"}

const tooManyEntries = "it is larger than the limit of 1000 fields and list items; trim it"

// The text ends in a syntax error, which a parser would report first.
func TestTooManyEntriesAreRefusedBeforeParsing(t *testing.T) {
	for start, entry := range map[string]string{"[": "1,", "a: [": "b,", "a:\n": "- b\n", "b:\n": "-\r", "c:\n": "  d: e\n", "d:\n": "? e\n", "": "#\n"} {
		_, err := documents([]byte(start+strings.Repeat(entry, 1001)+`"`), smallLimit)
		require.EqualError(t, err, tooManyEntries, entry)
	}
}

func TestADashInsideAWordIsNoEntry(t *testing.T) {
	_, err := documents([]byte(strings.Repeat("- execution-n0-0-worker-1\n", 990)), smallLimit)
	require.NoError(t, err)
}

func TestAliasesCountAtTheirFullSize(t *testing.T) {
	doubling := "a0: &a0 [x]\n"
	for i := range 60 {
		doubling += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	hundredItems := "- &a [" + strings.Repeat("x,", 100) + "]\n"
	for text, want := range map[string]string{
		doubling: "excessive aliasing",
		strings.Repeat(hundredItems+"- [*a, *a, *a, *a, *a]\n---\n", 2): tooManyEntries,
		"- &a " + strings.Repeat("x", 600_000) + "\n- *a":               "it is larger than the limit of 1 MiB; trim it",
	} {
		_, err := documents([]byte(text), smallLimit)
		require.ErrorContains(t, err, want)
	}
}

func TestNesting(t *testing.T) {
	for format, nest := range map[string]func(int) string{
		"JSON": func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) },
		"YAML": func(depth int) string { return strings.Repeat("- ", depth) + "a" },
	} {
		_, err := documents([]byte(nest(maxDepth)), taskLimit)
		require.NoError(t, err, format)
		for _, depth := range []int{maxDepth + 1, 50_000} {
			_, err = documents([]byte(nest(depth)), taskLimit)
			require.ErrorContains(t, err, "more than 100 levels", format)
		}
	}
}

func TestABinaryTaskHasTheSameLimit(t *testing.T) {
	container := &core.Container{Args: make([]string, taskLimit.entries)}
	content, err := proto.Marshal(&core.TaskTemplate{Type: "pytorch", Target: &core.TaskTemplate_Container{Container: container}})
	require.NoError(t, err)
	_, _, err = Template(bytes.NewReader(content))
	require.Equal(t, taskLimit.errTooManyEntries(), err)
}

func TestTheManualStatesTheLimits(t *testing.T) {
	manual := strings.ReplaceAll(string(fixtures.Read(t, "docs", "cli.md")), ",", "")
	for _, limit := range []limit{taskLimit, configLimit, dumpLimit} {
		require.Contains(t, manual, fmt.Sprintf("| %d MiB | %d |", limit.bytes>>20, limit.entries))
	}
}
