package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
)

type explainFlags struct {
	dump, format string
	kubectl      *genericclioptions.ConfigFlags
}

func explainCommand() *cobra.Command {
	flags := explainFlags{kubectl: genericclioptions.NewConfigFlags(false)}
	command := &cobra.Command{
		Use:   "explain [-o text|json] (-f DUMP [JOB] | [-n NAMESPACE] JOB)",
		Short: "Print the plugin's verdict for a job, and what to do next",
		Long: "Print the plugin's verdict for a PyTorchJob, an MPIJob or a single-node Pod, and what to do next.\n\n" +
			"It reads the cluster as kubectl would, or a DUMP from 'kubectl get pytorchjob,pods -o yaml|json'.",
		Args:                  cobra.MaximumNArgs(1),
		DisableFlagsInUseLine: true,
		RunE:                  func(command *cobra.Command, args []string) error { return flags.run(command, append(args, "")[0]) },
	}
	command.Flags().StringVarP(&flags.dump, "filename", "f", "", "a dump to read instead of the cluster, or - for standard input")
	command.Flags().StringVarP(&flags.format, "output", "o", "text", "text or json")
	flags.kubectl.CacheDir = nil
	flags.kubectl.AddFlags(command.Flags())
	return command
}

func (f *explainFlags) run(command *cobra.Command, job string) error {
	if err := checkFormat(&f.format, "text", "json"); err != nil {
		return err
	}
	source, err := f.source(command, job)
	if err != nil {
		return err
	}
	explanation, err := explain(command.Context(), source)
	switch {
	case err != nil:
		return failure{err}
	case f.format == "json":
		return printJSON(command, explanation)
	default:
		return explanation.print(command.OutOrStdout())
	}
}

func (f *explainFlags) source(command *cobra.Command, job string) (*source, error) {
	if f.dump == "" && job == "" {
		return nil, errors.New("name a job, or give a dump with -f")
	}
	if f.dump == "" {
		live, err := fromCluster(command.Context(), f.kubectl, job)
		if err != nil {
			return nil, failure{err}
		}
		return live, nil
	}
	file, name, err := open(command, f.dump)
	if err != nil {
		return nil, err
	}
	saved, err := fromDump(file, *f.kubectl.Namespace, job)
	if err := errors.Join(err, file.Close()); err != nil {
		return nil, failure{fmt.Errorf("%s: %w", name, err)}
	}
	return saved, nil
}
