package input

import (
	"errors"
	"fmt"
	"io"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/lenient"
)

// Template reads one task: a bare template, a TaskSpec or a registered task, as JSON, YAML or binary protobuf.
func Template(reader io.Reader) (template *core.TaskTemplate, warnings []string, err error) {
	content, err := taskLimit.read(reader)
	if err != nil {
		return nil, nil, err
	}
	if template := binaryTemplate(content); template != nil {
		return template, nil, newBudget(taskLimit).spend(protoEntries(template.ProtoReflect()), 0)
	}
	values, err := documents(content, taskLimit)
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
