package diagnose

import (
	"regexp"
	"strings"
)

// nodeDefinition is, with its indented frames, where TensorFlow says that the node that failed was defined.
var nodeDefinition = regexp.MustCompile(`^(\s|Detected at node |Node: '|<stack traces unavailable>)`)

// scanGraphError passes over what stands between the headline of an error in a TensorFlow graph and its reason.
func (s *scanner) scanGraphError(l *line) bool {
	if !s.inMessage || !s.latest.final().awaitsReason() || tracebackHeader.MatchString(l.text) {
		return false
	}
	switch {
	case nodeDefinition.MatchString(l.text):
	case startsSomethingElse(l):
		return false
	default:
		s.latest.extend(l)
	}
	l.role = errorText
	return true
}

func (e *exception) awaitsReason() bool {
	return len(e.message) == 1 && strings.HasSuffix(e.message[0], "Graph execution error:")
}
