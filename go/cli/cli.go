// Package cli is the flyte-elastic command.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/flyteorg/flyte/flytestdlib/logger"
	"github.com/spf13/cobra"

	"github.com/flyte-elastic/flyte-elastic/go/internal/plaintext"
	"github.com/flyte-elastic/flyte-elastic/go/version"
)

// softMemoryLimit keeps garbage from doubling the memory that the largest files take. A lower GOMEMLIMIT wins.
const softMemoryLimit = 1 << 30

// Run runs the command, and returns its exit code: 1 for a bad task or a job that cannot be read, 2 for bad usage,
// and 130 if it was interrupted.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	if len(args) > 1 && args[0] == runtimeCommand {
		return runRuntime(ctx, args[1:])
	}
	debug.SetMemoryLimit(min(debug.SetMemoryLimit(-1), softMemoryLimit))
	root := &cobra.Command{
		Use:           "flyte-elastic",
		Short:         "Try a task through faults, see what the elastic plugin makes of it, and why a job is in its phase",
		Version:       version.String(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	// Flyte's pod builder logs as it would in propeller.
	root.PersistentPreRunE = func(*cobra.Command, []string) error { return logger.SetConfig(&logger.Config{Mute: true}) }
	root.SetVersionTemplate("{{.Version}}\n")
	root.AddCommand(renderCommand(), explainCommand(), tryCommand(), &cobra.Command{
		Use: "version", Short: "Print the version", Args: cobra.NoArgs,
		Run: func(command *cobra.Command, _ []string) { command.Println(root.Version) },
	})
	root.SetArgs(append([]string{}, args...))
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)

	command, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	root.PrintErrln("Error:", plaintext.Escape(err.Error()))
	if errors.Is(err, errInterrupted) {
		return 130
	}
	if errors.As(err, new(failure)) {
		return 1
	}
	root.PrintErrf("See '%s --help'.\n", command.CommandPath())
	return 2
}

// failure is an error in what the command was given to work on. Any other error is one of usage.
type failure struct{ error }

func (f failure) Unwrap() error { return f.error }

// open returns a file, or standard input for "-", with the name that messages give it.
func open(command *cobra.Command, path string) (io.ReadCloser, string, error) {
	if path == "-" {
		return io.NopCloser(command.InOrStdin()), "standard input", nil
	}
	file, err := os.Open(path) //nolint:gosec // the user names the file
	return file, path, err
}

func checkFormat(format *string, formats ...string) error {
	if *format = strings.ToLower(*format); !slices.Contains(formats, *format) {
		return fmt.Errorf("--output must be %s, not %q", strings.Join(formats, " or "), *format)
	}
	return nil
}
