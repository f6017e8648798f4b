package narrate

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/plaintext"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/story"
)

// Summary sums up a run in one line.
func Summary(s *story.Story) string {
	times := s.Times()
	line := fmt.Sprintf("In all: %s training, %s paused, %s starting", span(times.Training), span(times.Paused), span(times.Starting))
	if s.Late {
		line = fmt.Sprintf("As far back as is known: %s training, %s paused", span(times.Training), span(times.Paused))
	}
	if s.Suspensions > 0 {
		line += ". " + count(s.Suspensions, "suspension")
	}
	if s.Restarts+s.Untold == 0 {
		line += ". No restart"
	}
	if s.Restarts > 0 {
		line += fmt.Sprintf(". %s, %d with a save first%s", count(s.Restarts, "restart"), s.Saved, latestCauses(s))
	}
	if s.Untold > 0 {
		line += ". Not counted: " + count(s.Untold, "restart") + " that the coordinator did not outlive"
	}
	return plaintext.Line(line)
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func latestCauses(s *story.Story) string {
	var causes []string
	for _, g := range slices.Backward(s.Generations) {
		if g.Cause.Reason != "" && len(causes) < min(maxNamed, s.Restarts) {
			causes = slices.Insert(causes, 0, fmt.Sprintf("%s (%s)", plaintext.Start(Cause(g.Cause), 120), savedFirst[g.Cause.Saved]))
		}
	}
	switch len(causes) {
	case 0:
		return ""
	case s.Restarts:
		return ": " + strings.Join(causes, "; ")
	default:
		return ". The latest: " + strings.Join(causes, "; ")
	}
}

var savedFirst = map[bool]string{true: "saved", false: "not saved"}

// Cause says in few words what ended a generation.
func Cause(cause report.Cause) string {
	cause.Pod.Name = withoutJob(cause.Pod.Name)
	return plaintext.Line(regrouped(cause))
}

// withoutJob returns a pod's name without its job's.
func withoutJob(pod string) string { return plaintext.Line(report.Pod{Name: pod}.Slot()) }

// Generation is one row of explain's table of them.
type Generation struct {
	Number          int       `json:"number"`
	StartedAt       time.Time `json:"startedAt"`
	WorldSize       int       `json:"worldSize"`
	RankZero        string    `json:"rankZero"`
	TrainingSeconds float64   `json:"trainingSeconds"`
	// EndedBy is empty for the last, which has no pause after it.
	EndedBy      string  `json:"endedBy"`
	SavedFirst   bool    `json:"savedFirst"`
	PauseSeconds float64 `json:"pauseSeconds"`
}

// Generations describes each that the story knows.
func Generations(s *story.Story) (rows []Generation) {
	for i, g := range s.Generations {
		end, cause := s.End(i)
		row := Generation{
			Number: g.Number, StartedAt: g.StartedAt.UTC(), WorldSize: g.Ranks, RankZero: withoutJob(g.RankZero),
			TrainingSeconds: end.Sub(g.StartedAt).Round(time.Millisecond).Seconds(),
		}
		if cause.Reason != "" {
			row.EndedBy, row.SavedFirst, row.PauseSeconds = Cause(cause), cause.Saved, s.Generations[i+1].Pause.Round(time.Millisecond).Seconds()
		}
		rows = append(rows, row)
	}
	return rows
}

// GenerationColumns head the cells of a Generation.
var GenerationColumns = []string{"Generation", "Started (UTC)", "World size", "Rank 0", "Trained", "Ended by", "Saved first", "Pause"}

// Cells returns the row as text.
func (g Generation) Cells() []string {
	seconds := func(s float64) string { return span(time.Duration(s * float64(time.Second))) }
	cells := []string{fmt.Sprint(g.Number), g.StartedAt.Format(time.DateTime), fmt.Sprint(g.WorldSize), g.RankZero, seconds(g.TrainingSeconds)}
	if g.EndedBy == "" {
		return append(cells, "-", "-", "-")
	}
	return append(cells, g.EndedBy, map[bool]string{true: "yes", false: "no"}[g.SavedFirst], seconds(g.PauseSeconds))
}
