package diagnose_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/diagnose"
)

func TestReadStoreLog(t *testing.T) {
	const listening = "rendezvous store listening on port 23456\n"
	formed := time.Date(2026, 3, 1, 12, 0, 5, 250e6, time.UTC)
	report := func(address string) string {
		return fmt.Sprintf(`{"lastWorld": 1, "round": 2, "rankZero": %q, "formed": "2026-03-01T12:00:05.250+00:00"}`+"\n", address)
	}
	for name, c := range map[string]struct{ log, want string }{
		"an empty log":       {"", ""},
		"no report":          {listening, ""},
		"a pod's name":       {listening + report("job-worker-1"), "job-worker-1"},
		"a domain":           {report("job-worker-1.job.team.svc.cluster.local"), "job-worker-1"},
		"IPv4":               {report("192.0.2.7"), "192.0.2.7"},
		"IPv6":               {report("2001:DB8:0::7"), "2001:db8::7"},
		"two reports":        {report("a") + report("b"), "b"},
		"a warning after it": {report("a") + "[W301 TCPStoreLibUvBackend.cpp] connection reset\n", "a"},
		"a line cut short":   {report("a") + report("b")[:50], "a"},
		"another version":    {strings.Replace(report("a"), "1", "2", 1), ""},
		"no address":         {report(""), ""},
		"no time":            {`{"lastWorld": 1, "rankZero": "a"}`, ""},
	} {
		t.Run(name, func(t *testing.T) {
			var want diagnose.LastWorld
			if c.want != "" {
				want = diagnose.LastWorld{RankZero: c.want, Formed: formed}
			}
			got, found := diagnose.ReadStoreLog(c.log)
			require.Equal(t, want, got)
			require.Equal(t, c.want != "", found)
		})
	}
}
