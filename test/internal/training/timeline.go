package training

import (
	"fmt"
	"strings"

	"github.com/flyte-elastic/flyte-elastic/test/internal/cluster"
)

// Describe returns an event as one line: its phase, then its reasons or its error.
func Describe(event cluster.Event) string {
	var parts []string
	for _, reason := range event.GetReasons() {
		parts = append(parts, reason.GetReason())
	}
	if failure := event.GetError(); failure != nil {
		headline, _, _ := strings.Cut(failure.GetMessage(), "\n")
		parts = append(parts, fmt.Sprintf("%s (%s): %s", failure.GetCode(), failure.GetKind(), headline))
	}
	return strings.TrimSpace(fmt.Sprintf("%-12s %s", event.GetPhase(), strings.Join(parts, " | ")))
}
