//go:build e2e

package loopback

import (
	"flag"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"
)

var (
	released = flag.String("released", "", "the last release's runtime, for the benchmarks")
	window   = flag.Duration("window", 8*time.Minute, "how long the cost of snapshots is measured, after the first minute")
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
			require.NoError(b, victim.Cmd.Process.Signal(syscall.SIGTERM))
			defer time.AfterFunc(c.grace, func() { victim.SignalAll(syscall.SIGKILL) }).Stop()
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

// The steps' own times vary by far more than 2% here. So it adds up the time for which rank 0 is held up,
// and the CPU time of all supervisors, which the ranks would otherwise have had. The first minute is given apart,
// since it has the first use of all the memory.
func BenchmarkCostOfSnapshots(b *testing.B) {
	j := onNewestTorch(b).onNetwork(ipv4).start(largeTask())
	j.stepsOf(0, 1, 1)
	var before cost
	for _, span := range []struct {
		unit     string
		duration time.Duration
	}{{"%-in-first-minute", time.Minute}, {"%-afterwards", *window}} {
		time.Sleep(span.duration)
		now := j.costSoFar()
		b.ReportMetric(100*(now.heldUp-before.heldUp+now.supervisors-before.supervisors)/span.duration.Seconds(), span.unit)
		b.Logf("so far: %+v", now)
		before = now
	}
	b.ReportMetric(0, "ns/op")
}

// cost is in seconds of the whole machine. longWaits has the steps after which rank 0 was held up for long.
type cost struct {
	heldUp, supervisors float64
	longWaits           []int
}

func (j *job) costSoFar() (c cost) {
	for i, each := range j.notes("held-up-0") {
		if c.heldUp += each.Seconds; each.Seconds > 0.25 {
			c.longWaits = append(c.longWaits, i+1)
		}
	}
	for _, pod := range j.pods {
		supervisor, err := procfs.NewProc(pod.Cmd.Process.Pid)
		require.NoError(j.t, err)
		stat, err := supervisor.Stat()
		require.NoError(j.t, err)
		c.supervisors += stat.CPUTime() / float64(runtime.NumCPU())
	}
	return c
}
