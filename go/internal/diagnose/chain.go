package diagnose

import (
	"regexp"
	"strings"
)

// routineException is one that libraries raise and catch in the ordinary course of things.
var routineException = regexp.MustCompile(`^\S*(StopIteration|Empty|Timeout\w*|timeout|Connection\w*Error|BrokenPipeError|EOFError)\b`)

// judged is an exception with its kind.
type judged struct {
	*exception
	kind Kind
	// words are those that tell the kind. They are empty where no wording matched.
	words string
}

// decisive returns the exception of a chain that says who is at fault.
func (f *failure) decisive() judged {
	kept := judge(f.chain[0])
	for _, e := range f.chain[1:] {
		if next := judge(e); !kept.explains(next) {
			kept = next
		}
	}
	return kept
}

// explains reports whether the next exception of a chain only follows from this one.
func (j judged) explains(next judged) bool {
	switch {
	case j.isWrapper(), next.kind == MachineFault, next.kind == Interrupted:
		return false
	case j.kind == MachineFault:
		return true
	case j.kind != TaskError:
		// The task's handler, or its finally block, failed in turn.
		return next.words == ""
	case j.words != "":
		return next.kind.CanBeEffect()
	}
	return next.isCollectiveInHandler() && !routineException.MatchString(j.text())
}

// isCollectiveInHandler reports whether a rank lost the others while it was cleaning up after an exception.
func (j judged) isCollectiveInHandler() bool {
	lostTheOthers := j.kind == LostPeer || j.kind == CollectiveTimeout
	return lostTheOthers && strings.HasPrefix(j.link, "During handling")
}
