// Package workflows wraps a task in a one-node FlyteWorkflow, for tests and the demo.
package workflows

import (
	"fmt"

	"github.com/flyteorg/flyte/flyteidl/clients/go/coreutils"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/admin"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flytepropeller/pkg/apis/flyteworkflow/v1alpha1"
	"github.com/flyteorg/flyte/flytepropeller/pkg/compiler"
	"github.com/flyteorg/flyte/flytepropeller/pkg/compiler/transformers/k8s"
)

// NodeID is the ID of the task's node.
const NodeID = "n0"

// Execution describes one run of a task.
type Execution struct {
	Namespace, Name string
	Task            *core.TaskTemplate
	Inputs          map[string]any
	// Plugin overrides the default plugin, as a project's plugin override does.
	Plugin string
	// Map runs the task under an ArrayNode. Its inputs are then lists.
	Map bool
}

// Workflow compiles the execution with Flyte's own compiler.
func (e Execution) Workflow() (*v1alpha1.FlyteWorkflow, error) {
	node, err := e.node()
	if err != nil {
		return nil, err
	}
	task, err := compiler.CompileTask(e.Task)
	if err != nil {
		return nil, fmt.Errorf("compiling the task: %w", err)
	}
	closure, err := compiler.CompileWorkflow(&core.WorkflowTemplate{
		Id:        &core.Identifier{ResourceType: core.ResourceType_WORKFLOW, Project: "p", Domain: "d", Name: "workflow", Version: "1"},
		Interface: &core.TypedInterface{Inputs: &core.VariableMap{}, Outputs: &core.VariableMap{}},
		Nodes:     []*core.Node{node},
	}, nil, []*core.CompiledTask{task}, nil)
	if err != nil {
		return nil, fmt.Errorf("compiling the workflow: %w", err)
	}
	id := &core.WorkflowExecutionIdentifier{Project: "p", Domain: "d", Name: e.Name}
	workflow, err := k8s.BuildFlyteWorkflow(closure, &core.LiteralMap{}, id, e.Namespace)
	if err != nil {
		return nil, fmt.Errorf("building the workflow: %w", err)
	}
	workflow.ExecutionID = v1alpha1.WorkflowExecutionIdentifier{WorkflowExecutionIdentifier: id}
	if e.Plugin != "" {
		workflow.ExecutionConfig.TaskPluginImpls = map[string]v1alpha1.TaskPluginOverride{
			e.Task.GetType(): {PluginIDs: []string{e.Plugin}, MissingPluginBehavior: admin.PluginOverride_FAIL},
		}
	}
	return workflow, nil
}

func (e Execution) node() (*core.Node, error) {
	node := &core.Node{
		Id:       NodeID,
		Metadata: &core.NodeMetadata{Retries: e.Task.GetMetadata().GetRetries()},
		Target:   &core.Node_TaskNode{TaskNode: &core.TaskNode{Reference: &core.TaskNode_ReferenceId{ReferenceId: e.Task.GetId()}}},
	}
	if e.Task.GetMetadata().GetInterruptible() {
		node.Metadata.InterruptibleValue = &core.NodeMetadata_Interruptible{Interruptible: true}
	}
	for name, value := range e.Inputs {
		literal, err := coreutils.MakeLiteral(value)
		if err != nil {
			return nil, fmt.Errorf("input %s: %w", name, err)
		}
		node.Inputs = append(node.Inputs, &core.Binding{Var: name, Binding: binding(literal)})
	}
	if !e.Map {
		return node, nil
	}
	return &core.Node{Id: NodeID, Inputs: node.GetInputs(), Target: &core.Node_ArrayNode{ArrayNode: &core.ArrayNode{
		Node: node, SuccessCriteria: &core.ArrayNode_MinSuccessRatio{MinSuccessRatio: 1},
	}}}, nil
}

func binding(literal *core.Literal) *core.BindingData {
	if literal.GetCollection() == nil {
		return &core.BindingData{Value: &core.BindingData_Scalar{Scalar: literal.GetScalar()}}
	}
	items := &core.BindingDataCollection{}
	for _, item := range literal.GetCollection().GetLiterals() {
		items.Bindings = append(items.Bindings, binding(item))
	}
	return &core.BindingData{Value: &core.BindingData_Collection{Collection: items}}
}
