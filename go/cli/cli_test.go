package cli_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/cli"
)

const asProgram = "FLYTE_ELASTIC_TEST_AS_PROGRAM"

// TestMain lets a test run the command in a process of its own, since --config sets Flyte's globals.
func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		os.Exit(cli.Run(context.Background(), os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
	}
	os.Exit(m.Run())
}

type result struct {
	code           int
	stdout, stderr string
}

func run(t *testing.T, stdin string, args ...string) result {
	var stdout, stderr bytes.Buffer
	code := cli.Run(t.Context(), args, strings.NewReader(stdin), &stdout, &stderr)
	return result{code, stdout.String(), stderr.String()}
}

func runApart(t *testing.T, args ...string) result {
	var stdout, stderr bytes.Buffer
	command := exec.CommandContext(t.Context(), os.Args[0], args...)
	command.Env, command.Stdout, command.Stderr = append(os.Environ(), asProgram+"=1"), &stdout, &stderr
	if err := command.Run(); command.ProcessState == nil {
		require.NoError(t, err)
	}
	return result{command.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

func saved(t *testing.T, content string) string {
	file := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(file, []byte(content), 0o600))
	return file
}

func TestBadUsageExitsWithTwo(t *testing.T) {
	for _, args := range [][]string{
		{"rendr"},
		{"render"},
		{"render", "a", "b"},
		{"render", "-o", "xml", "-"},
		{"render", "--set", "spares", "-"},
		{"render", "no-such-file"},
		{"render", "--config", "no-such-file", "-"},
		{"explain", "a", "b"},
		{"explain", "-o", "yaml", "job"},
	} {
		t.Run(fmt.Sprint(args), func(t *testing.T) {
			got := run(t, "", args...)
			require.Equal(t, 2, got.code)
			require.Empty(t, got.stdout)
			require.Contains(t, got.stderr, "--help")
		})
	}
}

func TestGarbageIsCollectedBeforeMemoryRunsOut(t *testing.T) {
	run(t, "", "version")
	require.LessOrEqual(t, debug.SetMemoryLimit(-1), int64(1<<30))
}

func TestVersion(t *testing.T) {
	require.Regexp(t, `^flyte-elastic .*\(Flyte .+\)\n$`, run(t, "", "version").stdout)
	require.Equal(t, run(t, "", "version"), run(t, "", "--version"))
}
