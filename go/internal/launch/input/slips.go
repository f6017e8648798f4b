package input

import (
	"fmt"
	"regexp"
)

// slips are what editors and chat programs do to a file. The YAML parser's errors name none of them.
var slips = []struct {
	pattern *regexp.Regexp
	words   string
}{
	{regexp.MustCompile("(?m)^```"), "is a Markdown fence: remove it"},
	{regexp.MustCompile(`(?m)^ *\t`), "is indented with a tab: use spaces"},
	{regexp.MustCompile("\u00a0"), "has a no-break space: use a plain one"},
}

// withLikelyCause adds the first slip in the text to a syntax error.
func withLikelyCause(err error, text []byte) error {
	for _, slip := range slips {
		if at := slip.pattern.FindIndex(text); at != nil {
			return fmt.Errorf("%w; line %d %s", err, lineAt(text, int64(at[0])), slip.words)
		}
	}
	return err
}
