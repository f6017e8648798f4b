package narrate

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEachFindingHasASentence(t *testing.T) {
	for finding, sentence := range sentences {
		require.NotNil(t, sentence, "finding %d", finding)
	}
}
