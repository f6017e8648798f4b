package input

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

type object = map[string]any

func TestTextBecomesPlainValues(t *testing.T) {
	for name, c := range map[string]struct {
		text string
		want []any
	}{
		"a map's own key wins over a merged one": {"- &a {x: 1, y: 2}\n- {y: 3, <<: *a}", []any{[]any{object{"x": 1, "y": 2}, object{"x": 1, "y": 3}}}},
		"the first merged map wins":              {"<<: [{x: 1}, {x: 2, y: 2}]", []any{object{"x": 1, "y": 2}}},
		"what JSON lacks becomes text":           {"4: [.inf, 2026-01-02 03:04:05, ~]", []any{object{"4": []any{"+Inf", "2026-01-02T03:04:05Z", nil}}}},
		"yes and no are words":                   {"y: [no, on]", []any{object{"y": []any{"no", "on"}}}},
		"what a stricter parser would refuse":    {`a: [python, -, <<, "b"]#c`, []any{object{"a": []any{"python", "-", "<<", "b"}}}},
		"empty documents are dropped":            {"---\n---\na: b\n---\n", []any{object{"a": "b"}}},
		"YAML may start like JSON":               {"{a: b}\n---\n{\"a\": 'c'}", []any{object{"a": "b"}, object{"a": "c"}}},
		"JSON may have comments and commas":      {"/* [ */ {\"a\": [\"s3://b/*\\\",]\",],} // end", []any{object{"a": []any{`s3://b/*",]`}}}},
	} {
		t.Run(name, func(t *testing.T) {
			values, err := documents([]byte(c.text), taskLimit)
			require.NoError(t, err)
			require.Equal(t, c.want, values)
		})
	}
}

func TestBadTextIsRefusedWithItsPlace(t *testing.T) {
	for text, want := range map[string]string{
		"a:\n- b: 1\n  b: 2":         `a key is repeated: "b", on line 3`,
		"{a: 1, a: 2}":               `a key is repeated: "a", on line 1`,
		`{"a": [{"b": 1, "b": 2}]}`:  `a key is repeated: duplicate field "a[0].b"`,
		"a: &a [*a]":                 "contains itself",
		"a: 1\nb: c: d":              "not valid YAML: yaml: line 2",
		"// a\n{\"a\": 1\n\"b\": 2}": "not valid JSON: line 3",
		"a: caf\xe9":                 "not text",
		"\ufeffa: caf\xe9":           "not text",
	} {
		_, err := documents([]byte(text), taskLimit)
		require.ErrorContains(t, err, want, text)
	}
}

func TestALargeMapMeansWhatASmallOneDoes(t *testing.T) {
	text, want := "<<: {k199: inherited, extra: inherited}\n7: ~\nnested: {1: a}\n", object{"extra": "inherited", "7": nil, "nested": object{"1": "a"}}
	for i := range 200 {
		text += fmt.Sprintf("k%d: own\n", i)
		want[fmt.Sprint("k", i)] = "own"
	}
	values, err := documents([]byte(text), taskLimit)
	require.NoError(t, err)
	require.Equal(t, []any{want}, values)

	_, err = documents([]byte(text+"k0: again"), taskLimit)
	require.ErrorIs(t, err, errRepeatedKey)
}

// In quadratic time, this would outlast the test's timeout.
func TestAMapWithManyKeys(t *testing.T) {
	var text strings.Builder
	for i := range 400_000 {
		fmt.Fprintf(&text, "k%d: 1\n", i)
	}
	values, err := documents([]byte(text.String()), dumpLimit)
	require.NoError(t, err)
	require.Len(t, values[0], 400_000)
}
