package assess

import (
	"regexp"
	"strings"
	"unicode"
)

// Bounds, in bytes, on text that comes from pods.
const (
	maxHeadline = 400
	maxReason   = 800
	maxTrace    = 6000
	maxMessage  = 8000
)

var terminalEscape = regexp.MustCompile(`\x1b\[[0-9;?]*[ -/]*[@-~]`)

// plain returns valid UTF-8 with no control characters but line breaks and tabs. Protobuf refuses anything else,
// and a terminal would obey it.
func plain(text string) string {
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

func oneLine(text string, limit int) string {
	return keepStart(strings.Join(strings.Fields(plain(text)), " "), limit)
}

func keepStart(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "..."
}

func keepEnd(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return "..." + strings.ToValidUTF8(text[len(text)-limit:], "")
}

func boundMessage(message string) string {
	return keepStart(plain(message), maxMessage)
}

// compose puts the line that a person can act on first, and the detail below it.
func compose(headline, detail string) string {
	headline, detail = oneLine(headline, 2*maxHeadline), strings.Trim(plain(detail), "\n")
	if strings.TrimSpace(detail) == "" {
		return headline
	}
	return headline + "\n\n" + keepEnd(detail, maxTrace)
}

// Reason makes any text fit to be the reason for a phase.
func Reason(text string) string { return oneLine(text, maxReason) }
