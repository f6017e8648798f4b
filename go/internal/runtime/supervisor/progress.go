package supervisor

import (
	"cmp"
	"log"
	"slices"
	"strings"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/plaintext"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
)

const maxLastLines = 4

func unixSeconds(t time.Time) float64 {
	if t.IsZero() {
		return 0
	}
	return float64(t.UnixMilli()) / 1000
}

// noteProgress goes by the pod's first rank, and keeps what that has said once it has ended.
func (s *supervisor) noteProgress(r *heardRank) {
	p := &s.Progress
	p.SaveError = cmp.Or(p.SaveError, wire.Text(r.SaveError))
	if r.Rank == s.Seat.FirstRank && s.Seat.Index < wire.ReportingSeats {
		p.Steps, p.SteadyAt = r.Steps, unixSeconds(r.steadyAt)
		if p.From = report.Source(wire.Text(string(p.From))); p.SteadyAt != 0 {
			p.MovedAt = unixSeconds(r.movedAt)
		}
	}
}

// lastLines counts each redrawing of a progress bar as one.
func lastLines(printed string) string {
	lines := strings.FieldsFunc(printed, func(r rune) bool { return r == '\n' || r == '\r' })
	lines = slices.DeleteFunc(lines, func(line string) bool { return strings.TrimSpace(line) == "" })
	return plaintext.End(plaintext.Clean(strings.Join(lines[max(0, len(lines)-maxLastLines):], "\n")), wire.MaxText-len("..."))
}

func (s *supervisor) logNews(news string) {
	if news != "" && news != s.news {
		s.news = news
		log.Print(plaintext.Clean(news))
	}
}
