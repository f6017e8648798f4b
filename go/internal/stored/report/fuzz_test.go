package report_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
)

// FuzzLogsAndMessages holds that whatever is read is written so that it reads the same.
func FuzzLogsAndMessages(f *testing.F) {
	f.Add(`{"flyteElasticReport":1,"training":true,"generations":[{"number":2,"startedAt":"2026-01-01T00:00:00Z","slots":"0-3,5"}]}`)
	f.Add(`{"flyteElasticAccount":1,"exit":"returned","ending":{"failed":true,"at":"2026-01-01T00:00:00+01:00"}}` + "\nValueError")
	f.Fuzz(func(t *testing.T, text string) {
		if said, found := report.Latest(text); found {
			again, _ := report.Latest(said.Line())
			require.Equal(t, said.Line(), again.Line())
			for _, generation := range said.Generations {
				require.False(t, generation.Slots.Has(-1))
			}
		}
		if account := report.ReadAccount(text); account != nil {
			again := report.ReadAccount(account.Message())
			require.NotNil(t, again)
			require.Equal(t, account.Message(), again.Message())
		}
	})
}
