package narrate

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/plaintext"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/story"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/restart"
)

// Summary sums up a run in one line.
func Summary(s *story.Story) string {
	times := s.Times()
	line := fmt.Sprintf("In all: %s training, %s paused, %s starting", restart.Span(times.Training), restart.Span(times.Paused), restart.Span(times.Starting))
	if s.Late {
		line = fmt.Sprintf("As far back as is known: %s training, %s paused", restart.Span(times.Training), restart.Span(times.Paused))
	}
	if times.Redone > 0 {
		line += ", " + restart.Span(times.Redone) + " in steps that were redone"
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
	return plaintext.Line(restart.Why(cause))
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
	// The rest are empty where they are not known. Steps count from 1.
	PauseParts  map[string]float64 `json:"pauseParts,omitempty"`
	LastStep    int                `json:"lastStep,omitempty"`
	NextStep    int                `json:"nextStep,omitempty"`
	ResumedFrom report.Source      `json:"resumedFrom,omitempty"`
	LastLines   string             `json:"lastLines,omitempty"`
}

func (g *Generation) addResume(next report.Generation) {
	if !next.Resume.IsKnown() {
		return
	}
	g.PauseParts, g.LastStep, g.NextStep, g.ResumedFrom = map[string]float64{}, next.Resume.StoppedAfter, next.Resume.FirstStep, next.Resume.From
	for _, part := range restart.Parts(next) {
		g.PauseParts[part.Name] = part.Took.Seconds()
	}
}

// Restart tells of one as the timeline did.
func Restart(g report.Generation) string {
	g.Cause.Pod.Name = withoutJob(g.Cause.Pod.Name)
	return plaintext.Line(restart.Resumption(g)) + "."
}

// Restarts tells of each measured one that the story knows, with the last lines of a lost pod.
func Restarts(s *story.Story) (paragraphs []string) {
	for _, g := range s.Generations {
		if g.Cause.Reason == "" || !g.Resume.IsKnown() {
			continue
		}
		text := fmt.Sprintf("Generation %d: %s", g.Number, Restart(g))
		if g.Cause.LastLines != "" {
			text += "\nThe last lines of " + withoutJob(g.Cause.Pod.Name) + ":\n  " + strings.ReplaceAll(plaintext.Clean(g.Cause.LastLines), "\n", "\n  ")
		}
		paragraphs = append(paragraphs, text)
	}
	return paragraphs
}

// Generations describes each that the story knows.
func Generations(s *story.Story) (rows []Generation) {
	for i, g := range s.Generations {
		end, cause := s.End(i)
		row := Generation{
			Number: g.Number, StartedAt: g.StartedAt.UTC(), WorldSize: g.Ranks, RankZero: withoutJob(g.RankZero),
			TrainingSeconds: end.Sub(s.Start(i)).Round(time.Millisecond).Seconds(),
		}
		if cause.Reason != "" {
			row.EndedBy, row.SavedFirst, row.PauseSeconds = Cause(cause), cause.Saved, s.Generations[i+1].TruePause().Round(time.Millisecond).Seconds()
			row.LastLines = plaintext.Clean(cause.LastLines)
			row.addResume(s.Generations[i+1])
		}
		rows = append(rows, row)
	}
	return rows
}

// GenerationColumns head the cells of a Generation.
var GenerationColumns = []string{"Generation", "Started (UTC)", "World size", "Rank 0", "Trained", "Ended by", "Saved first", "Pause"}

// Cells returns the row as text.
func (g Generation) Cells() []string {
	seconds := func(s float64) string { return restart.Span(time.Duration(s * float64(time.Second))) }
	cells := []string{fmt.Sprint(g.Number), g.StartedAt.Format(time.DateTime), fmt.Sprint(g.WorldSize), g.RankZero, seconds(g.TrainingSeconds)}
	if g.EndedBy == "" {
		return append(cells, "-", "-", "-")
	}
	return append(cells, g.EndedBy, map[bool]string{true: "yes", false: "no"}[g.SavedFirst], seconds(g.PauseSeconds))
}
