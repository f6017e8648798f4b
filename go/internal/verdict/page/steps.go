package page

import (
	"fmt"
	"strings"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/story"
)

// curve is the steps over time. It is straight within a generation, of which only the first and the last step are known.
type curve struct {
	Points    string
	Low, High int
}

func (c *chart) curveOf(s *story.Story) *curve {
	type point struct {
		at   time.Time
		step int
	}
	var points []point
	for _, g := range s.Generations {
		if g.Resume.FirstStep > 0 && len(points) > 0 { // so that steps which are redone show as a drop
			points = append(points, point{g.Resume.FirstStepAt, points[len(points)-1].step})
		}
		if g.Resume.FirstStep > 0 {
			points = append(points, point{g.Resume.FirstStepAt, g.Resume.FirstStep})
		}
		if g.LastStep > 0 {
			points = append(points, point{g.LastStepAt, g.LastStep})
		}
	}
	if len(points) < 2 {
		return nil
	}
	drawn, written := &curve{Low: points[0].step - 1}, []string{}
	for _, p := range points {
		drawn.Low, drawn.High = min(drawn.Low, p.step-1), max(drawn.High, p.step)
	}
	for _, p := range points {
		written = append(written, fmt.Sprint(c.position(p.at), ",", percent(float64(drawn.High-p.step)/float64(drawn.High-drawn.Low))))
	}
	drawn.Points = strings.Join(written, " ")
	return drawn
}
