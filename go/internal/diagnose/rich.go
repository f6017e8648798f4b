package diagnose

import (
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

func isBoxed(l *line) bool { return boxEdge.MatchString(l.text) }

func isErrorBox(text string) bool { return errorBox.MatchString(text) }

func unbox(text string) string { return strings.Trim(text, "│ ") }

// unwrapBoxed joins the next line to a message that rich wrapped.
func unwrapBoxed(message, next string) string {
	if lastWord := message[strings.LastIndex(message, " ")+1:]; len(lastWord)%consoleWidth == 0 {
		return message + next
	}
	return message + " " + next
}
