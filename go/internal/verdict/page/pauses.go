package page

import (
	"fmt"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/plaintext"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/story"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/narrate"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/restart"
)

// pause has a bar for each of its parts. The longest pause has the whole width.
type pause struct {
	Name, Text string
	Bars       []bar
}

func pausesOf(s *story.Story) (pauses []pause) {
	longest := time.Millisecond
	for _, g := range s.Generations {
		if g.Cause.Reason != "" {
			longest = max(longest, g.Resume.Pause.Total())
		}
	}
	for _, g := range s.Generations {
		if g.Cause.Reason == "" || !g.Resume.IsKnown() {
			continue
		}
		p, left := pause{Name: fmt.Sprint("After ", g.Number-1), Text: narrate.Restart(g)}, 0.0
		for i, part := range restart.Parts(g) {
			if width := percent(part.Took.Seconds() / longest.Seconds()); width > 0 {
				p.Bars, left = append(p.Bars, bar{Class: fmt.Sprint("part", i), Title: restart.Span(part.Took) + " " + part.Name, Left: left, Width: width}), left+width
			}
		}
		pauses = append(pauses, p)
	}
	return pauses
}

// loss is a pod that ended a generation.
type loss struct{ Pod, At, What, LastLines string }

func lossesOf(s *story.Story) (losses []loss) {
	for _, g := range s.Generations {
		if g.Cause.IsLoss() {
			losses = append(losses, loss{
				Pod: plaintext.Line(g.Cause.Pod.Name), At: g.StartedAt.Add(-g.Pause).UTC().Format(time.DateTime),
				What: narrate.Cause(g.Cause), LastLines: plaintext.Clean(g.Cause.LastLines),
			})
		}
	}
	return losses
}
