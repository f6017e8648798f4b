package page

import (
	"fmt"
	"math"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/story"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/narrate"
)

// maxSlot is the highest worker that gets a lane, whatever it did.
const maxSlot = 255

// chart has a lane for each worker that has trained. Positions are percentages of its width.
type chart struct {
	from, until time.Time
	Lanes       []lane
	// Bands are the times in which nobody trained.
	Bands []bar
	Ticks []bar
	// Omitted is how many workers the largest generation has beyond the lanes.
	Omitted int
}

type lane struct {
	Name string
	Bars []bar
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
		c.Bands = append(c.Bands, c.bar("starting", "", "Starting", s.Began, first.StartedAt))
	}
	for slot := range maxSlot + 1 {
		if bars := c.barsOf(s, slot); len(bars) > 0 {
			c.Lanes = append(c.Lanes, lane{Name: fmt.Sprint("worker-", slot), Bars: bars})
		}
	}
	for i, g := range s.Generations {
		c.Omitted = max(c.Omitted, g.Workers-len(c.Lanes))
		end, _ := s.End(i)
		if resumed := resumedAt(s, i); resumed.After(end) {
			c.Bands = append(c.Bands, c.bar("paused", "", "Paused for "+resumed.Sub(end).Round(time.Millisecond).String(), end, resumed))
		}
	}
	c.addTicks()
	return c
}

func resumedAt(s *story.Story, i int) time.Time {
	if i+1 < len(s.Generations) {
		return s.Generations[i+1].StartedAt
	}
	return s.Until
}

func (c *chart) barsOf(s *story.Story, slot int) (bars []bar) {
	is := func(pod string) bool {
		number, numbered := report.SlotOf(pod)
		return numbered && number == slot
	}
	for i, g := range s.Generations {
		end, cause := s.End(i)
		title := fmt.Sprintf("Generation %d, with a world size of %d", g.Number, g.Ranks)
		if is(g.RankZero) {
			bars = append(bars, c.bar("training first", "rank 0", title, g.StartedAt, end))
		} else if g.Slots.Has(slot) {
			bars = append(bars, c.bar("training", "", title, g.StartedAt, end))
		}
		if is(cause.Pod.Name) {
			class := map[bool]string{true: "cause saved", false: "cause"}[cause.Saved]
			bars = append(bars, c.bar(class, fmt.Sprint(g.Number), narrate.Cause(cause), end, end))
		}
	}
	return bars
}

func (c *chart) bar(class, label, title string, from, until time.Time) bar {
	return bar{Class: class, Label: label, Title: title, Left: c.position(from), Width: c.position(until) - c.position(from)}
}

func (c *chart) position(t time.Time) float64 {
	share := t.Sub(c.from).Seconds() / max(c.until.Sub(c.from).Seconds(), 0.001)
	return math.Round(min(max(share, 0), 1)*1e4) / 100
}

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
