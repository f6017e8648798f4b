package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/flyte-elastic/flyte-elastic/go/internal/plaintext"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/rehearsal"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/restart"
)

const (
	// runtimeCommand has this program be the runtime, in the folder that follows it. Only try uses it.
	runtimeCommand = "__runtime"
	// The command names its run's folder with the placeholder, or finds it in the variable.
	runPlaceholder, runVariable = "{run}", "FLYTE_ELASTIC_RUN"
)

var errInterrupted = errors.New("interrupted")

// misuse is a command that cannot be run at all.
type misuse struct{ error }

func (m misuse) Unwrap() error { return m.error }

type tryFlags struct{ nodes, keep string }

func tryCommand() *cobra.Command {
	var flags tryFlags
	command := &cobra.Command{
		Use:   "try [--nodes N|MIN:MAX] [--keep FOLDER] -- COMMAND",
		Short: "Run a task on this machine through an eviction and a kill, and compare that with an undisturbed run",
		Long: "Run a task with the real runtime, as local processes: undisturbed, through an eviction, and through a kill.\n" +
			"COMMAND starts torchrun, or is FILE.py TASK [--INPUT VALUE]... for a flytekit Elastic task.\n\n" +
			"Each run has a fresh folder, which is " + runPlaceholder + " in the command and $" + runVariable + " in its environment.\n" +
			"The exit code is 0 if the task survives both faults, and 1 if it needs a change.",
		Example: "  flyte-elastic try -- torchrun train.py --steps 100 --checkpoint {run}/model.pt\n" +
			"  flyte-elastic try -- lightning_task.py fit --steps 100 --checkpoint {run}",
		Args:                  cobra.MinimumNArgs(1),
		DisableFlagsInUseLine: true,
		RunE: func(command *cobra.Command, args []string) error {
			if _, _, err := readNodes(cmp.Or(flags.nodes, "2")); err != nil {
				return fmt.Errorf("--nodes: %w", err)
			}
			ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
			defer stop()
			err := flags.rehearse(ctx, args, command.OutOrStdout(), command.ErrOrStderr())
			if err == nil || errors.As(err, &misuse{}) && ctx.Err() == nil {
				return err
			}
			return failure{err}
		},
	}
	command.Flags().SetInterspersed(false)
	command.Flags().StringVar(&flags.nodes, "nodes", "", "the workers, where the command does not say (default 2)")
	command.Flags().StringVar(&flags.keep, "keep", "", "a folder in which to leave each pod's log")
	return command
}

// maxLocalNodes is more than one machine runs.
const maxLocalNodes = 64

func readNodes(text string) (low, high int, _ error) {
	first, second, isRange := strings.Cut(strings.TrimSpace(text), ":")
	if !isRange {
		second = first
	}
	low, _ = strconv.Atoi(first)
	if high, _ = strconv.Atoi(second); low < 1 || high < low || high > maxLocalNodes {
		return 0, 0, fmt.Errorf("%q is no number of nodes or range of them, from 1 to %d", text, maxLocalNodes)
	}
	return low, high, nil
}

// tryRow is one run in try's table.
type tryRow struct {
	name  string
	steps int
	// after is the generation that followed the fault, if any did.
	after report.Generation
	rehearsal.Finding
}

var tryColumns = []string{"Run", "Steps", "Pause", "Redone", "Resumed from", "Samples", "Weights"}

func (r tryRow) cells() []string {
	if r.after.Number == 0 {
		return []string{r.name, strconv.Itoa(r.steps), "-", "-", "-", "-", "-"}
	}
	source := cmp.Or(restart.Source(r.after.Resume), "unknown")
	if r.LacksOptimizer {
		source = "its weights alone"
	}
	return []string{
		r.name, strconv.Itoa(r.steps), restart.Span(r.after.TruePause()), strconv.Itoa(r.Redone), source,
		cmp.Or(string(r.Samples), "-"), cmp.Or(string(r.Weights), "-"),
	}
}

// printRehearsal is given the last report of any run. It returns an error if the task needs a change.
func printRehearsal(out io.Writer, rows []tryRow, said report.Report) error {
	var text strings.Builder
	text.WriteString("\n")
	writeTable(&text, tryColumns, rows, tryRow.cells)
	lines := []string{"Ranks start warm."}
	if said.Cold != "" {
		lines = []string{"Ranks start cold, so each restart takes longer: " + said.Cold + "."}
	}
	if said.Kept.Why != "" {
		lines = append(lines, "The task keeps the size that it began with, because "+said.Kept.Why+".")
	}
	if said.Inexact != "" {
		lines = append(lines, "The task may redo steps after a restart, or not resume exactly: "+said.Inexact+".")
	}
	for _, row := range rows {
		if row.after.Resume.IsKnown() {
			lines = append(lines, fmt.Sprintf("The pause after the %s: %s.", row.name, restart.Split(row.after)))
		}
		if row.after.Resume.From == report.FromMemory && row.Redone > 0 {
			lines = append(lines, "A kill costs the steps since the last snapshot, and those are at least a second apart.")
		}
	}
	for _, row := range rows {
		if row.Failed {
			lines = append(lines, "To change, after the "+row.name+": "+row.Advice)
		} else if row.Advice != "" {
			lines = append(lines, "Note: "+row.Advice)
		}
	}
	if _, err := fmt.Fprintln(out, text.String()+plaintext.Clean(strings.Join(slices.Compact(lines), "\n"))); err != nil {
		return err
	}
	if slices.ContainsFunc(rows, func(row tryRow) bool { return row.Failed }) {
		return errors.New("the task needs a change to survive a fault")
	}
	verdict := "The task survives an eviction and a kill, as far as its samples and its optimizer's weights show."
	if !slices.ContainsFunc(rows[1:], func(row tryRow) bool { return row.Samples != rehearsal.Incomparable }) {
		verdict = "The task resumes after an eviction and a kill, but what it computes was not compared."
	}
	_, err := fmt.Fprintln(out, verdict)
	return err
}
