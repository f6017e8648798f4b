package inpod

import (
	"bufio"
	"fmt"
	"io"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestABlockedLogHoldsNobodyUpAndEndsWithTheLastLine(t *testing.T) {
	reader, writer := io.Pipe()
	s := newSpool(writer)
	for i := range 10 * spooledLines {
		_, err := fmt.Fprintln(s, i)
		require.NoError(t, err)
	}
	go func() {
		s.flush()
		_ = writer.Close()
	}()
	var lines []string
	for scanner := bufio.NewScanner(reader); scanner.Scan(); {
		lines = append(lines, scanner.Text())
	}
	require.LessOrEqual(t, len(lines), spooledLines+1)
	require.Equal(t, fmt.Sprint(10*spooledLines-1), lines[len(lines)-1])
}
