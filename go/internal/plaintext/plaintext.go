// Package plaintext makes text that comes from pods fit for an event or a terminal. Limits are in bytes.
package plaintext

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
)

const maxLine = 800

var terminalEscape = regexp.MustCompile(`\x1b\[[0-9;?]*[ -/]*[@-~]`)

// Clean returns valid UTF-8 with no control characters but line breaks and tabs. Protobuf refuses anything else,
// and a terminal would obey it.
func Clean(text string) string {
	if strings.Contains(text, "\x1b") {
		text = terminalEscape.ReplaceAllString(text, "")
	}
	return strings.Map(func(r rune) rune {
		if isUnprintable(r) {
			return -1
		}
		return r
	}, text)
}

// Line makes one clean line of any text, short enough to be the reason for a phase.
func Line(text string) string {
	return Start(strings.Join(strings.Fields(Clean(text)), " "), maxLine)
}

// Start keeps the start of a text, and marks the cut.
func Start(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "..."
}

// End keeps the end of a text, and marks the cut.
func End(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return "..." + strings.ToValidUTF8(text[len(text)-limit:], "")
}

// Escape writes the characters that Clean would drop as JSON's escapes, so that people can see them.
func Escape(text string) string {
	if !strings.ContainsFunc(text, isUnprintable) {
		return text
	}
	var escaped strings.Builder
	for _, r := range text {
		if isUnprintable(r) {
			fmt.Fprintf(&escaped, `\u%04x`, r)
		} else {
			escaped.WriteRune(r)
		}
	}
	return escaped.String()
}

// EscapeLine is Escape for a name, in which a line break is no more at home.
func EscapeLine(text string) string { return strings.ReplaceAll(Escape(text), "\n", `\n`) }

// isUnprintable reports whether a terminal would obey a character, or YAML refuse it.
func isUnprintable(r rune) bool {
	return r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) || r == 0xfffe || r == 0xffff)
}
