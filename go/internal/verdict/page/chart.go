package page

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/story"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/narrate"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/restart"
)

// maxSlot is the highest worker that gets a lane, whatever it did.
const maxSlot = 255

// chart has a lane for each worker that has trained or stood by. Neighbours that did the same share one. Positions are
// percentages of its width.
type chart struct {
	from, until time.Time
	Lanes       []lane
	// Bands are the times in which nobody trained.
	Bands []bar
	Ticks []bar
	// Steps is nil where their numbers are not known.
	Steps *curve
	// Omitted is how many workers the largest generation has beyond the lanes.
	Omitted int
}

type lane struct {
	first, last int
	Bars        []bar
	// Markers lie below the bars, so that they hide no label. One that is too near the last is a row lower.
	Markers []marker
	rows    int
}

type marker struct {
	bar
	row int
}

// markerWidth is more than one takes of a narrow window.
const markerWidth = 4

// Name returns its label.
func (l lane) Name() string {
	if l.first == l.last {
		return fmt.Sprint("worker-", l.first)
	}
	return fmt.Sprintf("workers %d–%d", l.first, l.last)
}

// These are in pixels, as the style sheet has them.
const laneHeight, laneGap, markerHeight = 26, 8, 22

// Margin leaves room for its markers.
func (l lane) Margin() int { return laneGap + l.rows*markerHeight }

// Top returns its distance from the lane's.
func (m marker) Top() int { return laneHeight + 1 + m.row*markerHeight }

func (l *lane) mark(b bar) {
	row := 0
	for slices.ContainsFunc(l.Markers, func(other marker) bool { return other.row == row && b.Left-other.Left < markerWidth }) {
		row++
	}
	l.Markers, l.rows = append(l.Markers, marker{b, row}), max(l.rows, row+1)
}

type bar struct {
	Class, Label, Title string
	Left, Width         float64
}

func newChart(s *story.Story) *chart {
	if s == nil || len(s.Generations) == 0 {
		return nil
	}
	first := s.Generations[0]
	c := &chart{from: first.StartedAt, until: s.Until}
	if startedTheRun := first.StartedAt.UnixMilli() == s.FromMilli && !s.Late; startedTheRun && s.Began.Before(c.from) {
		c.from = s.Began
		c.Bands = append(c.Bands, c.bar("starting", "", "Starting", s.Began, s.Start(0)))
	}
	shown := c.addLanes(s)
	for i, g := range s.Generations {
		c.Omitted = max(c.Omitted, g.Workers-shown)
		end, _ := s.End(i)
		if resumed := resumedAt(s, i); resumed.After(end) {
			c.Bands = append(c.Bands, c.bar("paused", "", "Paused for "+restart.Span(resumed.Sub(end)), end, resumed))
		}
	}
	c.addTicks()
	c.Steps = c.curveOf(s)
	return c
}

func resumedAt(s *story.Story, i int) time.Time {
	if i+1 < len(s.Generations) {
		return s.Start(i + 1)
	}
	return s.Until
}

// addLanes returns for how many workers.
func (c *chart) addLanes(s *story.Story) (shown int) {
	for slot := range maxSlot + 1 {
		own := c.laneOf(s, slot)
		if len(own.Bars) == 0 {
			continue
		}
		shown++
		if last := len(c.Lanes) - 1; last >= 0 && c.Lanes[last].last == slot-1 && own.rows+c.Lanes[last].rows == 0 && slices.Equal(own.Bars, c.Lanes[last].Bars) {
			c.Lanes[last].last = slot
		} else {
			c.Lanes = append(c.Lanes, own)
		}
	}
	return shown
}

// minLabelled is the width of a bar that has room for its label.
const minLabelled = 8

func (c *chart) laneOf(s *story.Story, slot int) lane {
	own := lane{first: slot, last: slot}
	is := func(pod string) bool {
		number, numbered := report.SlotOf(pod)
		return numbered && number == slot
	}
	for i, g := range s.Generations {
		end, cause := s.End(i)
		training := c.bar("training", "", fmt.Sprintf("Generation %d, with a world size of %d", g.Number, g.Ranks), s.Start(i), end)
		if is(g.RankZero) {
			training.Class, training.Label = "training first", map[bool]string{true: "rank 0"}[training.Width >= minLabelled]
		}
		if is(g.RankZero) || g.Slots.Has(slot) {
			own.Bars = append(own.Bars, training)
		}
		for _, spare := range g.Spares {
			if is(spare.Slot) && spare.Since.Before(end) {
				own.Bars = append(own.Bars, c.bar("spare", "", "A spare", spare.Since, end))
			}
		}
		if is(cause.Pod.Name) {
			own.mark(c.bar(map[bool]string{true: "cause saved", false: "cause"}[cause.Saved], fmt.Sprint(g.Number), narrate.Cause(cause), end, end))
		}
	}
	return own
}

func (c *chart) bar(class, label, title string, from, until time.Time) bar {
	return bar{Class: class, Label: label, Title: title, Left: c.position(from), Width: c.position(until) - c.position(from)}
}

func (c *chart) position(t time.Time) float64 {
	return percent(t.Sub(c.from).Seconds() / max(c.until.Sub(c.from).Seconds(), 0.001))
}

func percent(share float64) float64 { return math.Round(min(max(share, 0), 1)*1e4) / 100 }

var tickSteps = []struct {
	count int
	unit  time.Duration
	name  string
}{
	{1, time.Second, "s"},
	{5, time.Second, "s"},
	{15, time.Second, "s"},
	{30, time.Second, "s"},
	{1, time.Minute, "min"},
	{5, time.Minute, "min"},
	{15, time.Minute, "min"},
	{1, time.Hour, "h"},
	{6, time.Hour, "h"},
	{1, 24 * time.Hour, "d"},
	{7, 24 * time.Hour, "d"},
}

func (c *chart) addTicks() {
	const maxTicks = 10
	whole := c.until.Sub(c.from)
	for _, step := range tickSteps {
		if apart := time.Duration(step.count) * step.unit; whole/apart < maxTicks {
			for i := range int(whole/apart) + 1 {
				c.Ticks = append(c.Ticks, bar{Label: fmt.Sprint(i*step.count, " ", step.name), Left: c.position(c.from.Add(time.Duration(i) * apart))})
			}
			return
		}
	}
}
