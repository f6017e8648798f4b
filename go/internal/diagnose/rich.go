package diagnose

import (
	"fmt"
	"regexp"
	"strings"
)

// consoleWidth is where rich breaks a word that is longer than a line, when it prints to no terminal.
const consoleWidth = 80

var (
	boxEdge = regexp.MustCompile(`^\s*[╭│╰]`)
	// errorBox is the top of the box in which typer and rich-click refuse a command line.
	errorBox = regexp.MustCompile(`^\s*╭─+ Error ─`)
)

// isMarkedCode tells a traceback's box from a table's.
func isMarkedCode(l *line) bool { return strings.HasPrefix(l.trimmed(), "│ ❱") }

// unwrapBoxed joins the next line to a message that rich wrapped.
func unwrapBoxed(message, next string) string {
	if lastWord := message[strings.LastIndex(message, " ")+1:]; len(lastWord)%consoleWidth == 0 {
		return message + next
	}
	return message + " " + next
}

var (
	// boxedPlace may have lost its spaces where rich wrapped it. Code with no file has the second form.
	boxedPlace    = regexp.MustCompile(`^(.+):(\d+) ?in ?(\S+)$`)
	boxedFunction = regexp.MustCompile(`^in (\S+):(\d+)$`)
	// boxedCode has a mark on the line that ran. Beside it there may be a box of local variables.
	boxedCode = regexp.MustCompile(`^(❱)? *\d+(?: [ │]*([^│╭╰]*)|$)`)
)

// plainFrames writes the frames that rich drew in a box as Python would have. Other lines stay as they are.
func plainFrames(lines []string) []string {
	var u unboxer
	for _, text := range lines {
		u.read(text)
	}
	u.flush()
	return u.plain
}

type unboxer struct {
	plain []string
	// pending is the start of a frame's place, or other text in the box.
	pending string
}

func (u *unboxer) read(text string) {
	inner, inBox := strings.CutPrefix(strings.TrimSpace(text), "│")
	inner = strings.TrimSpace(strings.TrimSuffix(inner, "│"))
	code := boxedCode.FindStringSubmatch(inner)
	switch {
	case !boxEdge.MatchString(text):
		u.add(text)
	case !inBox && tracebackHeader.MatchString(text):
		u.add(plainHeader)
	case inner == "" || boxEdge.MatchString(inner):
		u.flush()
	case code == nil || u.pending != "" && code[1] == "":
		u.readPlace(u.pending + inner)
	case code[1] != "":
		u.add("    " + strings.TrimSpace(code[2]))
	}
}

func (u *unboxer) readPlace(text string) {
	u.pending = ""
	if place := boxedPlace.FindStringSubmatch(text); place != nil {
		u.add(fmt.Sprintf(`  File "%s", line %s, in %s`, place[1], place[2], place[3]))
	} else if place := boxedFunction.FindStringSubmatch(text); place != nil {
		u.add(fmt.Sprintf(`  File "<unknown>", line %s, in %s`, place[2], place[1]))
	} else if u.pending = text; len(text) > maxLine {
		u.flush()
	}
}

func (u *unboxer) add(text string) {
	u.flush()
	u.plain = append(u.plain, text)
}

func (u *unboxer) flush() {
	if u.pending != "" {
		u.plain, u.pending = append(u.plain, "  "+u.pending), ""
	}
}
