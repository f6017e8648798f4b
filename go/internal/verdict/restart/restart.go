// Package restart puts one restart of the ranks into words, for the timeline and the pods' logs alike. The runtime's
// program has it too, so it imports nothing of Kubernetes.
package restart

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
)

// Span writes a duration as people read it.
func Span(d time.Duration) string {
	if d < time.Minute {
		return fmt.Sprintf("%.1f s", d.Seconds())
	}
	return d.Round(time.Second).String()
}

// Resumption tells all that is known of how a generation came about.
func Resumption(g report.Generation) string {
	sentences := []string{fmt.Sprintf("Training resumed with a world size of %d after a pause of %.1f s, because %s", g.Ranks, g.TruePause().Seconds(), Why(g.Cause))}
	if g.Cause.Saved {
		sentences = append(sentences, "The ranks saved first")
	} else if g.Cause.SaveError != "" {
		sentences = append(sentences, "Their save failed: "+g.Cause.SaveError)
	}
	if g.Resume.IsKnown() {
		sentences = append(sentences, steps(g.Resume), "The pause"+measures[g.Resume.By]+": "+Split(g))
	}
	return strings.Join(slices.DeleteFunc(sentences, func(sentence string) bool { return sentence == "" }), ". ")
}

var measures = map[report.Measure]string{report.ByOptimizer: ", by its optimizer's steps", report.ByCollectives: ", by its collectives"}

// Beginning tells what an attempt's first generation has gone on from. It is empty where there is nothing to tell.
func Beginning(g report.Generation) string {
	if g.Resume.From == report.UnknownSource {
		return ""
	}
	return "Training " + wentOn(g.Resume)
}

func wentOn(r report.Resume) string {
	switch {
	case r.From == report.FromZero:
		return "began again from zero, " + noSource[r.By]
	case r.FirstStep == 0:
		return "went on from " + Source(r)
	default:
		return fmt.Sprintf("went on with step %d from %s", r.FirstStep, Source(r))
	}
}

var sources = map[report.Source]string{
	report.FromMemory: "a snapshot in memory", report.FromBlobStore: "a snapshot in the blob store", report.FromOwnCheckpoint: "its own checkpoint",
	report.FromZero: "zero",
}

var noSource = map[report.Measure]string{
	report.ByAdapter:   "since it had no snapshot to use, and loaded no checkpoint",
	report.ByOptimizer: "by its optimizer's count: it has no snapshots, and loaded no state into that",
}

// Source names what a generation has gone on from, or is empty.
func Source(r report.Resume) string { return sources[r.From] }

func steps(r report.Resume) string {
	redone, known := r.StepsRedone()
	switch {
	case r.From == report.UnknownSource:
		return ""
	case r.StoppedAfter == 0:
		return "It " + wentOn(r)
	case !known || r.From == report.FromZero:
		return fmt.Sprintf("It had stopped after step %d, and %s", r.StoppedAfter, wentOn(r))
	default:
		return fmt.Sprintf("It had stopped after step %d, and %s, which redoes %d", r.StoppedAfter, wentOn(r), redone)
	}
}

// Part is one of a pause.
type Part struct {
	Name string
	Took time.Duration
}

// Parts returns those of the pause before a generation, in their order.
func Parts(g report.Generation) []Part {
	p, first := g.Resume.Pause, "stopping"
	if g.Cause.Saved || g.Cause.SaveError != "" {
		first = "saving"
	}
	return []Part{{first, p.Stopping}, {"waiting for a worker", p.Waiting}, {"starting", p.Starting}, {"set-up", p.SetUp}, {"restoring", p.Restoring}, {"first step", p.FirstStep}}
}

// Split lists the parts that are long enough to show.
func Split(g report.Generation) string {
	var parts []string
	for _, part := range Parts(g) {
		if Span(part.Took) != Span(0) {
			parts = append(parts, Span(part.Took)+" "+part.Name)
		}
	}
	return cmp.Or(strings.Join(parts, ", "), Span(0))
}
