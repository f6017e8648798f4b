package plugin

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/story"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
)

func TestTheSeriesAreBounded(t *testing.T) {
	m := newUsageMetrics(fixtures.Scope())
	for i := range maxTenants {
		require.Equal(t, tenant{fmt.Sprint(i), "d"}, m.bounded(tenant{fmt.Sprint(i), "d"}))
	}
	require.Equal(t, otherTenants, m.bounded(tenant{"one more", "d"}))
	require.Equal(t, tenant{"7", "d"}, m.bounded(tenant{"7", "d"}))
	require.Equal(t, "unknown", label(report.Reason("whatever a pod says"), knownCauses))
}

func TestTimeThatTurnsOutToBeAPauseIsMadeUpFor(t *testing.T) {
	s := &story.Story{Totals: story.Totals{FromMilli: fixtures.At(10).UnixMilli()}, Began: fixtures.At(0).Time}
	counts := tally{story: s, spares: 2}
	until := func(second int) string {
		s.Until = fixtures.At(second).Time
		more, idle := counts.catchUp(s.Until)
		return fmt.Sprint(more, idle)
	}
	require.Equal(t, "{10s 1m30s 0s 0s} 0s", until(100))
	s.Paused, s.Redone = 15*time.Second, 30*time.Second
	require.Equal(t, "{0s 0s 30s 15s} 20s", until(110))
	require.Equal(t, "{0s 45s 0s 0s} 1m40s", until(160))
}
