package cli_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
)

// savedCase is an entry of testdata/cases/index.json: a file, the command to run on it, and what should come of that.
type savedCase struct {
	File, About string
	Command     []string
	Expect      expectation
}

// expectation lists what must hold. The fields that end in Has and Lacks list substrings.
type expectation struct {
	Exit *int
	// At narrows standard output to a dotted JSON path, or to nothing if that is absent.
	At          string
	StdoutHas   []string `json:"stdout_has"`
	StdoutLacks []string `json:"stdout_lacks"`
	StderrHas   []string `json:"stderr_has"`
	StderrLacks []string `json:"stderr_lacks"`

	// Phase lists the phases that explain may report. Kind binds only a failure.
	Phase          []string
	Kind, Code     string
	MessageHas     []string `json:"message_has"`
	MessageLacks   []string `json:"message_lacks"`
	FirstLineHas   []string `json:"first_line_has"`
	FirstLineLacks []string `json:"first_line_lacks"`

	// AnyOf lists further expectations, of which one must hold.
	AnyOf []expectation `json:"any_of"`
}

func TestSavedCases(t *testing.T) {
	decoder := json.NewDecoder(bytes.NewReader(fixtures.Read(t, "testdata", "cases", "index.json")))
	decoder.DisallowUnknownFields()
	var cases []savedCase
	require.NoError(t, decoder.Decode(&cases))
	require.NotEmpty(t, cases)
	t.Chdir(fixtures.Path("testdata", "cases"))
	for _, c := range cases {
		t.Run(c.File, func(t *testing.T) {
			got := c.run(t)
			require.Empty(t, c.Expect.shortfalls(got), "%s\n%s", c.About, got.stderr)
		})
	}
}

func (c savedCase) run(t *testing.T) (got result) {
	args, exits := slices.Concat(c.Command, []string{"-o", "json", c.File}), []int{0, 1}
	if c.Command[0] == "explain" {
		args, exits = slices.Insert(args, len(args)-1, "-f"), []int{0}
	}
	if slices.Contains(args, "--config") {
		got = runApart(t, args...)
	} else {
		got = run(t, "", args...)
	}
	require.Contains(t, exits, got.code, got.stderr)
	return got
}

func (e expectation) shortfalls(got result) []string {
	found := slices.Concat(
		misses("stdout "+e.At, narrow(got.stdout, e.At), e.StdoutHas, e.StdoutLacks),
		misses("stderr", got.stderr, e.StderrHas, e.StderrLacks),
		e.verdictShortfalls(got.stdout),
	)
	if e.Exit != nil && *e.Exit != got.code {
		found = append(found, fmt.Sprintf("the exit code is %d", got.code))
	}
	var ways []string
	for _, way := range e.AnyOf {
		missed := way.shortfalls(got)
		if len(missed) == 0 {
			return found
		}
		ways = append(ways, missed...)
	}
	return append(found, ways...)
}

func (e expectation) verdictShortfalls(stdout string) []string {
	var verdict struct{ Phase, Kind, Code, Message string }
	_ = json.Unmarshal([]byte(stdout), &verdict) // other output has no verdict, and so meets no expectation of one
	firstLine, _, _ := strings.Cut(verdict.Message, "\n")
	found := slices.Concat(
		misses("the message", verdict.Message, e.MessageHas, e.MessageLacks),
		misses("the first line", firstLine, e.FirstLineHas, e.FirstLineLacks),
	)
	if e.Phase != nil && !slices.Contains(e.Phase, verdict.Phase) {
		found = append(found, "the phase is "+verdict.Phase)
	}
	if e.Kind != "" && strings.HasSuffix(verdict.Phase, "Failure") && e.Kind != verdict.Kind {
		found = append(found, "the kind is "+verdict.Kind)
	}
	if e.Code != "" && e.Code != verdict.Code {
		found = append(found, "the code is "+verdict.Code)
	}
	return found
}

func misses(where, text string, has, lacks []string) (found []string) {
	for _, part := range has {
		if !strings.Contains(text, part) {
			found = append(found, fmt.Sprintf("%s lacks %q", where, part))
		}
	}
	for _, part := range lacks {
		if strings.Contains(text, part) {
			found = append(found, fmt.Sprintf("%s has %q", where, part))
		}
	}
	return found
}

func narrow(document, path string) string {
	if path == "" {
		return document
	}
	value := json.RawMessage(document)
	for step := range strings.SplitSeq(path, ".") {
		var (
			object map[string]json.RawMessage
			list   []json.RawMessage
		)
		if i, err := strconv.Atoi(step); err == nil && json.Unmarshal(value, &list) == nil && i < len(list) {
			value = list[i]
		} else if json.Unmarshal(value, &object) == nil {
			value = object[step]
		} else {
			return ""
		}
	}
	return string(value)
}
