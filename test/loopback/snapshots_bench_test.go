//go:build e2e

package loopback

import (
	"flag"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var (
	released = flag.String("released", "", "the last release's runtime, for the benchmarks")
	window   = flag.Duration("window", 8*time.Minute, "how long the cost of snapshots is measured")
)

// largeTask has 1.2 GB of state, its own checkpoints in a store that takes 100 MB/s, and an epoch that does not end.
func largeTask() task {
	task := forEpochs("unsaved_lightning.py saves", 1, "WIDTH=10000", "SAMPLES=60000")
	task.spares = 1
	return task
}

func durations(steps []note) (seconds []float64) {
	for i := 1; i < len(steps); i++ {
		seconds = append(seconds, steps[i].Time-steps[i-1].Time)
	}
	return seconds
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// The pause is from the end of the last step to the end of the next. The release gets all the time that it needs.
func BenchmarkEviction(b *testing.B) {
	for name, c := range map[string]struct {
		runtime string
		grace   time.Duration
	}{"snapshots": {program, 15 * time.Second}, "released": {*released, time.Hour}} {
		b.Run(name, func(b *testing.B) {
			task := largeTask()
			task.runtime = c.runtime
			j := onNewestTorch(b).onNetwork(ipv4).start(task)
			j.awaitReport(`"standby":1`)
			victim := j.pods[j.stepsOf(0, 1, 12)[0].Pod]
			require.NoError(b, victim.Process.Signal(syscall.SIGTERM))
			defer time.AfterFunc(c.grace, func() { victim.signalAll(syscall.SIGKILL) }).Stop()
			j.stepsOf(0, 2, 2)
			ends := j.notes("ends-0")
			first := slices.IndexFunc(ends, func(n note) bool { return n.Restarts > 0 })
			b.ReportMetric(ends[first].Time-ends[first-1].Time, "s/pause")
			b.ReportMetric(median(durations(ends[first-5:first])), "s/step")
			b.ReportMetric(float64(j.redone(2)), "redone")
			b.ReportMetric(0, "ns/op")
		})
	}
}

// It gives the time beyond that of median steps, which shows the cost also on a machine whose speed drifts.
func BenchmarkCostOfSnapshots(b *testing.B) {
	for name, keepState := range map[string]string{"with": "auto", "without": "checkpoint"} {
		b.Run(name, func(b *testing.B) {
			task := largeTask()
			task.keepState = keepState
			j := onNewestTorch(b).onNetwork(ipv4).start(task)
			j.stepsOf(0, 1, 1)
			time.Sleep(*window)
			steps := j.stepsOf(0, 1, 3)[1:]
			total, usual := steps[len(steps)-1].Time-steps[0].Time, median(durations(steps))
			b.Logf("the steps took %.2f", durations(steps))
			b.ReportMetric(100*(1-usual*float64(len(steps)-1)/total), "%-beyond-median")
			b.ReportMetric(usual, "s/step")
			b.ReportMetric(0, "ns/op")
		})
	}
}
