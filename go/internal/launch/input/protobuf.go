package input

import (
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/admin"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// One level of JSON inside a message is three messages deep: a Value, a Struct and its map entry.
var protoOptions = proto.UnmarshalOptions{RecursionLimit: 3 * maxDepth}

// binaryTemplate returns nil unless the content is one of the three messages. Protobuf does not say which it is,
// but only the right one yields a task with something to run.
func binaryTemplate(content []byte) *core.TaskTemplate {
	template, spec, task := &core.TaskTemplate{}, &admin.TaskSpec{}, &admin.Task{}
	for _, message := range []proto.Message{template, spec, task} {
		if protoOptions.Unmarshal(content, message) != nil {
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

// protoEntries counts fields and list items, and stops once they are too many for a task.
func protoEntries(message protoreflect.Message) (entries int) {
	_ = protorange.Range(message, func(protopath.Values) error { // Terminate is not returned as an error
		if entries++; entries > taskLimit.entries {
			return protorange.Terminate
		}
		return nil
	})
	return entries
}
