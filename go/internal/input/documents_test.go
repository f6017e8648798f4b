package input

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestYAMLBecomesPlainValues(t *testing.T) {
	values, err := documents([]byte("a: &a {x: 1, y: 2}\nb: {y: 3, <<: [*a]}\n4: [.inf, 2026-01-02 03:04:05, ~]\n---\n"), MaxTemplateBytes)
	require.NoError(t, err)
	require.Equal(t, []any{map[string]any{
		"a": map[string]any{"x": 1, "y": 2}, "b": map[string]any{"x": 1, "y": 3}, "4": []any{"+Inf", "2026-01-02T03:04:05Z", nil},
	}}, values)
}

func TestYAMLThatCannotBeTrusted(t *testing.T) {
	for text, want := range map[string]error{"a: 1\na: 2": errRepeatedKey, "a: &a [*a]": errTooDeep} {
		_, err := documents([]byte(text), MaxTemplateBytes)
		require.ErrorIs(t, err, want)
	}
}

// In quadratic time, this would outlast the test's timeout.
func TestAMapWithManyKeys(t *testing.T) {
	var text strings.Builder
	for i := range 400_000 {
		fmt.Fprintf(&text, "k%d: 1\n", i)
	}
	values, err := documents([]byte(text.String()), MaxTemplateBytes)
	require.NoError(t, err)
	require.Len(t, values[0], 400_000)
}
