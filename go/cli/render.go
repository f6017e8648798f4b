package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/flytek8s"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/utils"
	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-elastic/flyte-elastic/config"
	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/build"
	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/input"
	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/offline"
	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/ownpods"
	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/plan"
	"github.com/flyte-elastic/flyte-elastic/go/internal/plaintext"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/outcome"
)

type renderFlags struct {
	config, format string
	settings       []string
}

func renderCommand() *cobra.Command {
	var flags renderFlags
	command := &cobra.Command{
		Use:   "render [--config FILE] [--set NAME=VALUE]... [-o yaml|json] FILE|-",
		Short: "Print the object that propeller would create for a task",
		Long: "Print the object that propeller would create for a task. It needs no cluster.\n\n" +
			"FILE is the tarball from 'pyflyte package', of which every distributed task is printed. Or it is one task:\n" +
			"a template, a TaskSpec or the output of 'flytectl get task', as JSON, YAML or binary protobuf.\n\nOptions: " + strings.Join(plan.OptionNames(), ", "),
		Args:                  cobra.ExactArgs(1),
		DisableFlagsInUseLine: true,
		RunE:                  func(command *cobra.Command, args []string) error { return flags.run(command, args[0]) },
	}
	command.Flags().StringVar(&flags.config, "config", "", "propeller's configuration, for plugins.elastic and plugins.k8s")
	command.Flags().StringArrayVar(&flags.settings, "set", nil, "set an option, as the task's own annotation would")
	command.Flags().StringVarP(&flags.format, "output", "o", "yaml", "yaml or json")
	return command
}

func (f *renderFlags) run(command *cobra.Command, path string) error {
	annotations, err := f.annotations()
	if err := errors.Join(err, checkFormat(&f.format, "yaml", "json")); err != nil {
		return err
	}
	cfg, err := loadConfig(command, f.config)
	if err != nil {
		return err
	}
	file, name, err := open(command, path)
	if err != nil {
		return err
	}
	r := renderer{command: command, format: f.format, config: cfg, annotations: annotations}
	if err := errors.Join(r.printFile(file), file.Close()); err != nil {
		return failure{fmt.Errorf("%s: %w", name, err)}
	}
	return nil
}

func (f *renderFlags) annotations() (map[string]string, error) {
	annotations := map[string]string{}
	for _, setting := range f.settings {
		name, value, paired := strings.Cut(setting, "=")
		if !paired {
			return nil, fmt.Errorf("--set takes NAME=VALUE, not %q", setting)
		}
		annotations[plan.OptionPrefix+strings.TrimPrefix(strings.ToLower(strings.TrimSpace(name)), plan.OptionPrefix)] = value
	}
	return annotations, nil
}

func annotate(template *core.TaskTemplate, annotations map[string]string) {
	if template.Metadata == nil {
		template.Metadata = &core.TaskMetadata{}
	}
	own := template.GetMetadata().GetMetadata()
	template.Metadata.Metadata = &core.K8SObjectMetadata{Labels: own.GetLabels(), Annotations: utils.UnionMaps(own.GetAnnotations(), annotations)}
}

// renderer prints tasks as the objects that would run them.
type renderer struct {
	command     *cobra.Command
	format      string
	config      config.Config
	annotations map[string]string
}

func (r renderer) printFile(file io.Reader) error {
	reader := bufio.NewReader(file)
	if input.IsPackage(reader) {
		return r.printPackage(reader)
	}
	template, warnings, err := input.Template(reader)
	warn(r.command, warnings...)
	if err != nil {
		return err
	}
	object, err := r.object("", template)
	if err != nil {
		return err
	}
	return r.print("", object)
}

// printPackage goes on after a bad task, so that one run shows every fault.
func (r renderer) printPackage(reader io.Reader) error {
	templates, err := input.Package(reader)
	if err != nil {
		return err
	}
	var faults []error
	for _, template := range templates {
		task := plaintext.Line("task " + template.GetId().GetName())
		object, err := r.object(task+": ", template)
		if err != nil {
			faults = append(faults, fmt.Errorf("%s: %w", task, err))
		} else if err := r.print("---\n# "+task+"\n", object); err != nil {
			return err
		}
	}
	return errors.Join(faults...)
}

// object also prints the task's warnings and what it survives, each after the label.
func (r renderer) object(label string, template *core.TaskTemplate) (client.Object, error) {
	annotate(template, r.annotations)
	if name := template.GetMetadata().GetPodTemplateName(); name != "" {
		warn(r.command, label+"PodTemplate "+name+" lives in the cluster, and is not applied here")
		flytek8s.DefaultPodTemplateStore.Store(&corev1.PodTemplate{ObjectMeta: metav1.ObjectMeta{Namespace: offline.Namespace, Name: name}})
	}
	task, err := offline.NewTask(template)
	if err != nil {
		return nil, err
	}
	draft, err := build.Prepare(r.command.Context(), task, r.config, plan.Installed{Operator: true, PodGroups: true})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", outcome.InvalidSpec, err)
	}
	for _, warning := range draft.Warnings {
		warn(r.command, label+warning)
	}
	r.command.PrintErrln(label + plaintext.Line(draft.Survives()))
	return draft.Object(task.Execution), nil
}

// print gives a job's PodTemplate as a List, with all that the plugin creates for it at the start.
func (r renderer) print(yamlHeading string, object client.Object) error {
	out, f := r.command.OutOrStdout(), formats[r.format]
	if r.format != "yaml" {
		yamlHeading = ""
	}
	template, hasOwnPods := object.(*corev1.PodTemplate)
	if !hasOwnPods {
		return write(out, yamlHeading, object, f.one)
	}
	job, err := ownpods.Read(template)
	if err != nil {
		return err
	}
	f.start = yamlHeading + f.start
	return f.writeList(out, job)
}

func printJSON(command *cobra.Command, value any) error {
	text, err := asJSON(value, "")
	if err == nil {
		_, err = command.OutOrStdout().Write(text)
	}
	return err
}

func warn(command *cobra.Command, warnings ...string) {
	for _, warning := range warnings {
		command.PrintErrln("Warning:", plaintext.Line(warning))
	}
}
