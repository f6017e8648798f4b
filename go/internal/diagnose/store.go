package diagnose

import (
	"encoding/json"
	"net/netip"
	"slices"
	"strings"
	"time"
)

// storeReportVersion is the version of the line that render/store.py prints.
const storeReportVersion = 1

// ReadStoreLog returns the store's latest report, and false if it has made none. It skips all other lines, such as
// torch's warnings, a line that was cut short, and a report of an unknown version.
func ReadStoreLog(log string) (LastWorld, bool) {
	for _, line := range slices.Backward(strings.Split(log, "\n")) {
		var report struct {
			Version  int       `json:"lastWorld"`
			RankZero string    `json:"rankZero"`
			Formed   time.Time `json:"formed"`
		}
		if json.Unmarshal([]byte(line), &report) != nil || report.Version != storeReportVersion {
			continue
		}
		if host := withoutDomain(report.RankZero); host != "" && !report.Formed.IsZero() {
			return LastWorld{RankZero: host, Formed: report.Formed.UTC()}, true
		}
	}
	return LastWorld{}, false
}

// withoutDomain takes torch's address of an agent: its fully qualified host name, or the value of --local-addr.
func withoutDomain(address string) string {
	if ip, err := netip.ParseAddr(address); err == nil {
		return ip.String()
	}
	host, _, _ := strings.Cut(address, ".")
	return host
}
