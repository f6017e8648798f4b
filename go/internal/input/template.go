package input

import (
	"errors"
	"fmt"
	"io"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/admin"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/flyte-elastic/flyte-elastic/go/internal/lenient"
)

// Template reads one task: a bare template, a TaskSpec or a registered task, as JSON, YAML or binary protobuf.
func Template(reader io.Reader) (template *core.TaskTemplate, warnings []string, err error) {
	content, err := readAtMost(reader, MaxTemplateBytes)
	if err != nil {
		return nil, nil, err
	}
	if template := binaryTemplate(content); template != nil {
		return template, nil, nil
	}
	values, err := documents(content, MaxTemplateBytes)
	if errors.Is(err, errNotText) {
		err = fmt.Errorf("%w, and not a task in binary protobuf either", err)
	}
	if err != nil {
		return nil, nil, err
	}
	if list, ok := values[0].([]any); ok && len(values) == 1 {
		values = list // flytectl prints a list when it is asked for no version
	}
	if len(values) != 1 {
		return nil, nil, fmt.Errorf("it holds %d tasks or documents, and must hold one; flytectl takes --latest or --version", len(values))
	}
	object, ok := unwrap(values[0]).(map[string]any)
	if !ok {
		return nil, nil, errors.New("it is not a task template, which is an object with a type and a container")
	}
	body, err := structpb.NewStruct(object)
	if err != nil {
		return nil, nil, err
	}
	template = &core.TaskTemplate{}
	problems, warnings := lenient.Decode(nil, body, template)
	if len(problems) == 0 && template.GetType() == "" && template.GetTarget() == nil {
		return nil, warnings, errors.New("it is not a task template: it has no type, container or k8sPod")
	}
	return template, warnings, problems.ToAggregate()
}

// unwrap descends from a registered task or a TaskSpec to the template.
func unwrap(value any) any {
	for _, key := range []string{"closure", "compiledTask", "compiled_task", "template"} {
		if object, _ := value.(map[string]any); object[key] != nil {
			value = object[key]
		}
	}
	return value
}

// binaryTemplate returns nil unless the content is one of the three messages. Protobuf does not say which it is,
// but only the right one yields a task with something to run.
func binaryTemplate(content []byte) *core.TaskTemplate {
	template, spec, task := &core.TaskTemplate{}, &admin.TaskSpec{}, &admin.Task{}
	for _, message := range []proto.Message{template, spec, task} {
		if (proto.UnmarshalOptions{RecursionLimit: 3 * maxDepth}).Unmarshal(content, message) != nil {
			proto.Reset(message)
		}
	}
	for _, found := range []*core.TaskTemplate{spec.GetTemplate(), task.GetClosure().GetCompiledTask().GetTemplate(), template} {
		if found.GetType() != "" && found.GetTarget() != nil {
			return found
		}
	}
	return nil
}
