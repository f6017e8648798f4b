package cli

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/input"
	"github.com/flyte-elastic/flyte-elastic/go/internal/plaintext"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/page"
)

type explainFlags struct {
	dump, format  string
	allNamespaces bool
	kubectl       *genericclioptions.ConfigFlags
}

func explainCommand() *cobra.Command {
	flags := explainFlags{kubectl: genericclioptions.NewConfigFlags(false)}
	command := &cobra.Command{
		Use:   "explain [-o text|json|html] [-f DUMP] [-n NAMESPACE | -A] [JOB | EXECUTION]",
		Short: "Print the plugin's verdict for a job or an execution, or list the jobs",
		Long: "Print the plugin's verdict for a PyTorchJob, an MPIJob, a PodTemplate with its pods or a single-node Pod, and what to do next.\n" +
			"The name of a Flyte execution stands for all of its jobs. With no name, it lists the jobs.\n\n" +
			"It reads the cluster as kubectl would, or a DUMP from 'kubectl get pytorchjob,mpijob,podtemplate,pods -o yaml|json'.",
		Args:                  cobra.MaximumNArgs(1),
		DisableFlagsInUseLine: true,
		RunE:                  func(command *cobra.Command, args []string) error { return flags.run(command, append(args, "")[0]) },
	}
	command.Flags().StringVarP(&flags.dump, "filename", "f", "", "a dump to read instead of the cluster, or - for standard input")
	command.Flags().StringVarP(&flags.format, "output", "o", "text", "text, json, or html for one page with a chart")
	command.Flags().BoolVarP(&flags.allNamespaces, "all-namespaces", "A", false, "list jobs, or look for an execution, in all namespaces")
	flags.kubectl.CacheDir = nil
	flags.kubectl.AddFlags(command.Flags())
	return command
}

func (f *explainFlags) run(command *cobra.Command, name string) error {
	if err := checkFormat(&f.format, "text", "json", "html"); err != nil {
		return err
	}
	if f.dump == "" {
		if err := f.explainCluster(command, name); err != nil {
			return failure{withDumpHint(err, name)}
		}
		return nil
	}
	file, fileName, err := open(command, f.dump)
	if err != nil {
		return err
	}
	dump, err := input.ReadDump(file)
	if err = errors.Join(err, file.Close()); err == nil {
		err = f.answer(command, newDumpStore(dump), f.query(name, *f.kubectl.Namespace))
	}
	if err != nil {
		return failure{fmt.Errorf("%s: %w", fileName, err)}
	}
	return nil
}

func withDumpHint(err error, name string) error {
	if file, statErr := os.Stat(name); statErr != nil || file.IsDir() {
		return err
	}
	return fmt.Errorf("%w\n%s is a file; to read it as a dump, put -f before it", err, name)
}

func (f *explainFlags) explainCluster(command *cobra.Command, name string) error {
	namespace, _, err := f.kubectl.ToRawKubeConfigLoader().Namespace()
	if err != nil {
		return err
	}
	cluster, err := newClusterStore(f.kubectl, func(warning string) { warn(command, warning) })
	if err != nil {
		return err
	}
	return f.answer(command, cluster, f.query(name, namespace))
}

func (f *explainFlags) query(name, namespace string) query {
	if f.allNamespaces {
		return query{name: name}
	}
	return query{name: name, namespace: namespace}
}

func (f *explainFlags) answer(command *cobra.Command, store jobStore, q query) error {
	found, err := store.find(command.Context(), q)
	switch {
	case err != nil:
		return err
	case found.view == jobView:
		return f.printJob(command, store, found)
	case len(found.jobs) == 0 && f.format == "text":
		command.PrintErrln(noJobs(q))
		return nil
	default:
		return f.printJobs(command, store, found)
	}
}

func noJobs(q query) string {
	if q.namespace == "" {
		return "No jobs found."
	}
	return "No jobs found in namespace " + q.namespace + "."
}

func (f *explainFlags) printJob(command *cobra.Command, store jobStore, found selection) error {
	if len(found.jobs) > 1 {
		return fmt.Errorf("%d jobs have that name, in these namespaces: %s; choose with -n", len(found.jobs), plaintext.Line(strings.Join(found.namespaces(), ", ")))
	}
	explanation, err := explainJob(command.Context(), store, found.jobs[0])
	switch {
	case err != nil:
		return err
	case f.format == "json":
		return printJSON(command, explanation)
	case f.format == "html":
		return page.Write(command.OutOrStdout(), []page.Job{explanation.section()})
	default:
		_, err = fmt.Fprint(command.OutOrStdout(), explanation.text())
		return err
	}
}

func (f *explainFlags) printJobs(command *cobra.Command, store jobStore, found selection) error {
	jobs, unread := explainEach(command.Context(), store, found)
	withNamespaces := f.allNamespaces || len(found.namespaces()) > 1
	switch {
	case unread != nil && len(jobs.Items) == 0:
		return unread
	case f.format == "json":
		return errors.Join(printJSON(command, jobs), unread)
	case f.format == "html":
		return errors.Join(jobs.printPage(command.OutOrStdout()), unread)
	case found.view == listView:
		return errors.Join(jobs.printTable(command.OutOrStdout(), withNamespaces, store.now()), unread)
	default:
		return errors.Join(jobs.printInFull(command.OutOrStdout(), withNamespaces), unread)
	}
}
