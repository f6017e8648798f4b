// Package plaintext makes text that comes from pods fit for an event or a terminal. Limits are in bytes.
package plaintext

import (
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
		if r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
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
