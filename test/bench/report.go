package main

import (
	"fmt"
	"slices"
	"strings"
)

// column is a measure of a trial, with the digits that it is printed to.
type column struct {
	title   string
	digits  int
	measure func(*trial) float64
}

// printTable prints Markdown, with a row for each series.
func printTable(all []series, columns ...column) {
	if len(all) == 0 {
		return
	}
	row := func(cells []string) { fmt.Println("|", strings.Join(cells, " | "), "|") }
	titles := []string{"Case", "Plugin"}
	for _, c := range columns {
		titles = append(titles, c.title)
	}
	fmt.Println()
	row(titles)
	row(slices.Repeat([]string{"---"}, len(titles)))
	for _, s := range all {
		cells := []string{s.name, s.who.name}
		for _, c := range columns {
			cells = append(cells, c.spread(s.trials))
		}
		row(cells)
	}
	fmt.Println()
}

// spread returns the median, with the range if there is one.
func (c column) spread(trials []*trial) string {
	var values []float64
	for _, t := range trials {
		values = append(values, c.measure(t))
	}
	at := func(q float64) string { return fmt.Sprintf("%.*f", c.digits, quantile(values, q)) }
	if at(0) == at(1) {
		return at(0)
	}
	return fmt.Sprintf("%s (%s-%s)", at(0.5), at(0), at(1))
}

var (
	firstStep   = column{"First step, s", 1, (*trial).firstStep}
	restarts    = column{"Restarts", 0, func(t *trial) float64 { return float64(len(t.restarts())) }}
	stepsRedone = column{"Steps redone", 0, func(t *trial) float64 { return float64(t.stepsRedone()) }}
	userRetries = column{"User retries", 0, func(t *trial) float64 { return float64(t.userRetries) }}
)
