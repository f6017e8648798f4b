// Package inpod is the command line of flyte-elastic-runtime, the program that runs inside a task's pods.
package inpod

import (
	"cmp"
	"context"
	"errors"
	"log"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/coordinator"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/supervisor"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/setup"
	"github.com/flyte-elastic/flyte-elastic/go/version"
	"github.com/flyte-elastic/flyte-elastic/python"
)

const (
	terminationLog = "/dev/termination-log"
	rendezvousPort = 23456
	terminated     = 128 + int(syscall.SIGTERM)

	// supervisorGCPercent keeps small a heap that counts against the task's limit.
	supervisorGCPercent = 10

	hangTimeoutUsage = "how long ranks may wait for a straggler"
)

// Run runs the program with the arguments after its name, and returns its exit code.
func Run(ctx context.Context, args []string) int { return RunFrom(ctx, "", args) }

// RunFrom is Run for a program that lies outside the folder which has the shim.
func RunFrom(ctx context.Context, folder string, args []string) (code int) {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // a log that has been closed ends nothing
	remarks := newSpool(os.Stderr)
	defer remarks.flush()
	log.SetOutput(remarks)
	log.SetFlags(0)
	log.SetPrefix("flyte-elastic: ")
	root := &cobra.Command{
		Use: setup.Program, Short: "Runs inside the pods of elastic tasks. The plugin writes its command lines.",
		Version: version.String(), SilenceUsage: true, CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.AddCommand(installCommand(), superviseCommand(folder, &code), coordinateCommand(&code))
	root.SetArgs(args)
	if root.ExecuteContext(ctx) != nil {
		return 2
	}
	return code
}

func installCommand() *cobra.Command {
	return &cobra.Command{
		Use: setup.Install + " FOLDER", Short: "Copy this program and the shim into a folder", Args: cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error { return install(args[0]) },
	}
}

func install(folder string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	program, err := os.ReadFile(self) //nolint:gosec // this very program
	if err != nil {
		return err
	}
	return errors.Join(os.WriteFile(filepath.Join(folder, setup.Program), program, 0o755), python.Install(folder)) //nolint:gosec // any user runs it
}

func superviseCommand(folder string, code *int) *cobra.Command {
	var (
		options   supervisor.Options
		cold      bool
		keepState string
	)
	command := &cobra.Command{
		Use: setup.Supervise + " [flags] -- COMMAND...", Short: "Run a task's command, from the folder that install filled", Args: cobra.MinimumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			options.KeepState = supervisor.KeepState(cmp.Or(keepState, take(setup.KeepStateVariable), string(supervisor.KeepSnapshots)))
			if !slices.Contains([]supervisor.KeepState{supervisor.KeepSnapshots, supervisor.KeepCheckpoint, supervisor.KeepNothing}, options.KeepState) {
				return errors.New("--keep-state must be one of auto, checkpoint, none")
			}
			self, err := os.Executable()
			if err != nil {
				return err
			}
			options.Command, options.Folder, options.Warm = args, cmp.Or(folder, filepath.Dir(self)), !cold
			takeVariables(&options)
			debug.SetGCPercent(supervisorGCPercent)
			*code = supervisor.Run(command.Context(), options)
			return nil
		},
	}
	flags := command.Flags()
	flags.StringVar(&options.Coordinator, "coordinator", "", "the coordinator's HOST:PORT; without it, this pod is the whole job")
	flags.IntVar(&options.MaxWorkers, "max-workers", 1, "the job's largest world, in pods")
	flags.DurationVar(&options.HangTimeout, "hang-timeout", 0, hangTimeoutUsage+", in a pod that is the whole job")
	flags.BoolVar(&cold, "cold", false, "start each rank in a new Python")
	flags.StringVar(&keepState, "keep-state", "", "auto, the default, takes snapshots; checkpoint only saves before an announced restart; none does neither")
	flags.IntVar(&options.RendezvousPort, "rendezvous-port", rendezvousPort, "the port of torch's own rendezvous")
	flags.StringVar(&options.TerminationLog, "termination-log", terminationLog, "the container's termination message path")
	return command
}

// takeVariables leaves the environment as the task would have it without the runtime.
func takeVariables(options *supervisor.Options) {
	options.Token, options.Host = take(setup.TokenVariable), cmp.Or(take(setup.PodIPVariable), "localhost")
	options.Pod = report.Pod{Name: cmp.Or(take(setup.PodNameVariable), "pod"), UID: cmp.Or(take(setup.PodUIDVariable), "unknown")}
	options.Places = strings.FieldsFunc(take(setup.PlacesVariable), func(r rune) bool { return r == '\n' })
	if options.Coordinator == "" {
		return
	}
	for _, name := range setup.MasterVariables {
		take(name)
		if _, set := os.LookupEnv(setup.OwnPrefix + name); set {
			_ = os.Setenv(name, take(setup.OwnPrefix+name)) // the name is a valid one
		}
	}
}

func take(name string) string {
	defer os.Unsetenv(name) //nolint:errcheck // it cannot fail on Linux
	return os.Getenv(name)
}

func coordinateCommand(code *int) *cobra.Command {
	var (
		options          coordinator.Options
		address, service string
	)
	command := &cobra.Command{
		Use: setup.Coordinate, Short: "Form the generations of one attempt", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if options.Token = os.Getenv(setup.TokenVariable); options.Token == "" {
				return errors.New(setup.TokenVariable + " is not set")
			}
			ctx, stop := signal.NotifyContext(command.Context(), syscall.SIGTERM, syscall.SIGINT)
			defer stop()
			ctx, stepDown := context.WithCancel(ctx)
			defer stepDown()
			if service != "" {
				go stepDownWhenReplaced(ctx, service, stepDown)
			}
			listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
			if err != nil {
				return err
			}
			*code = terminated // the operator would take 0 for the job's success
			reports := newSpool(os.Stdout)
			defer reports.flush()
			options.Reports = reports
			coordinator.Serve(ctx, listener, options)
			return nil
		},
	}
	command.Flags().StringVar(&address, "listen", "", "the [HOST]:PORT to serve on")
	command.Flags().StringVar(&service, "service", "", "the NAME.NAMESPACE that leads workers here; it ends when that no longer does")
	command.Flags().IntVar(&options.Workers, "workers", 1, "the job's number of worker pods, spares included")
	command.Flags().DurationVar(&options.HangTimeout, "hang-timeout", 0, hangTimeoutUsage)
	return command
}

func stepDownWhenReplaced(ctx context.Context, service string, stepDown context.CancelFunc) {
	resolver := &net.Resolver{StrictErrors: true} // or a timeout would read as the next search domain's "no such host"
	lookup := func(ctx context.Context) ([]string, error) { return resolver.LookupHost(ctx, service) }
	if coordinator.AwaitRemoval(ctx, os.Getenv(setup.PodIPVariable), lookup) {
		log.Printf("ending, since %s no longer leads to this pod", service)
		stepDown()
	}
}
