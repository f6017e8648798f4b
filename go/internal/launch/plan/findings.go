package plan

import (
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/lenient"
	"github.com/flyte-elastic/flyte-elastic/go/internal/plaintext"
)

// InvalidError lists everything that is wrong with a task.
type InvalidError struct {
	Problems field.ErrorList
}

func (e *InvalidError) Error() string {
	if len(e.Problems) == 1 {
		return "The task is invalid: " + plaintext.EscapeLine(e.Problems[0].Error())
	}
	var text strings.Builder
	fmt.Fprintf(&text, "The task has %d problems, starting with %s:", len(e.Problems), plaintext.EscapeLine(e.Problems[0].Field))
	for _, problem := range e.Problems {
		text.WriteString("\n- " + plaintext.EscapeLine(problem.Error()))
	}
	return text.String()
}

// findings collects problems and warnings, so that a user sees all of them at once.
type findings struct {
	problems field.ErrorList
	warnings []string
}

func (f *findings) reject(path *field.Path, value any, format string, args ...any) {
	f.problems = append(f.problems, field.Invalid(path, value, fmt.Sprintf(format, args...)))
}

func (f *findings) rejectNegative(path *field.Path, value int32) {
	if value < 0 {
		f.reject(path, value, "must not be negative")
	}
}

func (f *findings) warn(format string, args ...any) {
	f.warnings = append(f.warnings, plaintext.Escape(fmt.Sprintf(format, args...)))
}

func (f *findings) decode(body *structpb.Struct, targets ...proto.Message) {
	problems, warnings := lenient.Decode(customPath, body, targets...)
	f.problems, f.warnings = append(f.problems, problems...), append(f.warnings, warnings...)
}
