package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/flyte-elastic/flyte-elastic/e2e/internal/training"
)

// stepSeconds is the pace of the scenario's training.
const stepSeconds = 0.5

// pause is the time from a fault to the first step after it, in seconds, and its parts.
type pause struct {
	total float64
	// regrouping ends when the process that resumes is created, and start with its first step.
	regrouping, start float64
}

func (t *trial) pause() (p pause) {
	if len(t.faults) == 0 {
		return p
	}
	fault := t.faults[0]
	resumed, found := training.Resumption(t.steps, fault)
	if !found {
		return pause{total: math.NaN()}
	}
	p.total, p.start = resumed.At().Sub(fault).Seconds(), resumed.ProcessAge
	p.regrouping = p.total - p.start
	return p
}

func (t *trial) firstStep() float64 {
	if len(t.steps) == 0 {
		return math.NaN()
	}
	return t.steps[0].At().Sub(t.began).Seconds()
}

func (t *trial) lastStepToSuccess() float64 {
	if !t.result.Succeeded {
		return math.NaN()
	}
	return t.lastEventAt.Sub(t.steps[len(t.steps)-1].At()).Seconds()
}

// goodput is the share of the whole run that went into steps which were kept.
func (t *trial) goodput() float64 {
	if !t.result.Succeeded {
		return 0
	}
	return 100 * float64(t.steps[len(t.steps)-1].Step) * stepSeconds / t.ended.Sub(t.began).Seconds()
}

// quantile is by nearest rank, among the values that were measured.
func quantile(values []float64, q float64) float64 {
	sorted := slices.DeleteFunc(slices.Sorted(slices.Values(values)), math.IsNaN)
	if len(sorted) == 0 {
		return math.NaN()
	}
	return sorted[max(0, int(math.Ceil(q*float64(len(sorted))))-1)]
}

// spread returns a measure's median, with its range.
func (s series) spread(measure func(*trial) float64) string {
	var values []float64
	for _, t := range s.trials {
		values = append(values, measure(t))
	}
	if len(values) == 1 {
		return fmt.Sprintf("%.1f", values[0])
	}
	return fmt.Sprintf("%.1f (%.1f-%.1f)", quantile(values, 0.5), quantile(values, 0), quantile(values, 1))
}

// printTables prints Markdown.
func printTables(out io.Writer, all []series) {
	row := func(cells ...string) { _, _ = fmt.Fprintln(out, "|", strings.Join(cells, " | "), "|") }
	header := func(cells ...string) {
		_, _ = fmt.Fprintln(out)
		row(cells...)
		row(slices.Repeat([]string{"---"}, len(cells))...)
	}
	header("Case", "Plugin", "Finished", "User retries", "First step, s", "Pause, s", "Goodput, %")
	for _, s := range all {
		finished, retries, paused := 0, 0, "-"
		for _, t := range s.trials {
			if retries += t.userRetries; t.result.Succeeded {
				finished++
			}
		}
		if s.fault != nil {
			paused = s.spread(func(t *trial) float64 { return t.pause().total })
		}
		row(s.name, s.plugin, fmt.Sprintf("%d of %d", finished, len(s.trials)), fmt.Sprint(retries), s.spread((*trial).firstStep), paused, s.spread((*trial).goodput))
	}
	header("Case", "Regrouping, s", "Process start, s", "Last step to success, s")
	for _, s := range all {
		if s.fault != nil && s.plugin == "elastic" {
			row(s.name, s.spread(func(t *trial) float64 { return t.pause().regrouping }),
				s.spread(func(t *trial) float64 { return t.pause().start }), s.spread((*trial).lastStepToSuccess))
		}
	}
}
