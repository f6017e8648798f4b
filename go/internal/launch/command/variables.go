package command

import (
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// reference matches a shell's $NAME, ${NAME}, ${NAME[@]} and ${NAME:-default}, and Kubernetes' $(NAME).
var reference = regexp.MustCompile(`\$(\w+|\(\w+\)|\{\w+(\[[@*]\]|:?[-=?][^}]*)?\})`)

var variableName = regexp.MustCompile(`\w+`)

// References returns the names of the variables to which a text refers.
func References(text string) (names []string) {
	for _, found := range reference.FindAllString(text, -1) {
		names = append(names, variableName.FindString(found))
	}
	return names
}

// Expand fills in a text with the values of a container's variables.
func Expand(env []corev1.EnvVar, text string) string { return variablesOf(env).expand(text) }

// variables are those whose values can be read off the task.
type variables struct {
	values map[string]string
	// budget is the bytes that may still be filled in. Variables that refer to each other can double at each step.
	budget int
}

// variablesOf leaves out torchrun's own variables, whose values are the job's and not the task's.
func variablesOf(env []corev1.EnvVar) *variables {
	v := &variables{values: map[string]string{}, budget: 1 << 20}
	for _, variable := range env {
		if variable.ValueFrom == nil && !strings.HasPrefix(variable.Name, torchrunPrefix) {
			v.values[variable.Name] = v.expand(variable.Value)
		}
	}
	return v
}

// expand leaves the references to unknown variables as they are.
func (v *variables) expand(text string) string {
	return reference.ReplaceAllStringFunc(text, func(found string) string {
		value, known := v.values[variableName.FindString(found)]
		if !known || len(value) > v.budget {
			return found
		}
		v.budget -= len(value)
		return value
	})
}
