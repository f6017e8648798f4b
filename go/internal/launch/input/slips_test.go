package input

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestASyntaxErrorNamesItsLikelyCause(t *testing.T) {
	for text, want := range map[string]string{
		"```yaml\na: 1\n```": "; line 1 is a Markdown fence",
		"a:\n\tb: 1":         "; line 2 is indented with a tab",
		"a: 1\nb:\u00a02\n":  "; line 2 has a no-break space",
	} {
		_, err := documents([]byte(text), taskLimit)
		require.ErrorContains(t, err, want)
	}
}

func TestTheSameCharactersMayBeContent(t *testing.T) {
	_, err := documents([]byte("script: |\n  if a:\n  \tprint('\u00a0')\n"), taskLimit)
	require.NoError(t, err)
}
