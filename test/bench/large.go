package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/flyte-elastic/flyte-elastic/test/internal/training"
)

const (
	// realWidth makes 100 million parameters, and so 1.2 GB of state. tenthWidth makes a tenth of that.
	realWidth, tenthWidth = 10000, 3162
	checkpointInterval    = 5 * time.Minute
	// settled is the index of the first snapshot whose memory has been used before.
	settled     = 2
	copyingTime = 10 * time.Second
)

// largeTask takes the names of variables that only this build's task is to have.
func largeTask(width int, measures ...string) func(contender) training.Task {
	return func(who contender) training.Task {
		task := training.Saving("large", 2, 2, 0)
		task.Env = map[string]string{"E2E_WIDTH": fmt.Sprint(width)}
		for _, name := range measures {
			task.Env[name] = map[bool]string{true: "1"}[who.name == ours.name]
		}
		task.Pod = func(pod *corev1.PodSpec) {
			pod.TerminationGracePeriodSeconds, pod.Containers[0].Resources.Limits[corev1.ResourceMemory] = nil, resource.MustParse("10Gi")
		}
		return task
	}
}

// last returns the seconds of a measure that the task takes at its end.
func last(name string) func(*trial) float64 {
	return func(t *trial) float64 {
		all := t.measured(name, t.began, t.lastEventAt)
		return all[len(all)-1].Seconds
	}
}

// setUp is the shortest, since the first process may have found the machine's caches and memory cold.
func (t *trial) setUp() float64 {
	return slices.Min(secondsOf(t.measured("set-up", t.began, t.lastEventAt)))
}

func (t *trial) lowerBound() float64 { return t.setUp() + last("copy")(t) + last("transfer")(t) }

func (b *bench) evictions(ctx context.Context) error {
	evicted := func(width int) loss {
		return loss{task: largeTask(width, "E2E_ALTERNATIVES"), fault: evict, replacementIn: 2 * time.Minute}
	}
	large, err := b.compare(ctx, "1.2 GB, evicted, with a replacement in 120 s", evicted(realWidth), stock, released, ours)
	tenth, otherErr := b.compare(ctx, "120 MB, evicted", evicted(tenthWidth), ours)
	all := slices.Concat(large, tenth)
	printTable(all, column{"Pause, s", 1, (*trial).paused}, column{"The next steps are slower by, s", 1, (*trial).slowerAfterwards},
		stepsRedone, userRetries, column{"Step, s", 2, func(t *trial) float64 { return usualStep(t.steps) }})
	printTable(slices.DeleteFunc(all, func(s series) bool { return s.who.name != ours.name }),
		column{"Set-up, s", 2, (*trial).setUp}, column{"Copy, s", 2, last("copy")}, column{"Transfer, s", 2, last("transfer")},
		column{"Pause over their sum", 2, func(t *trial) float64 { return t.paused() / t.lowerBound() }},
		column{"torch.save, s", 2, last("torch.save")}, column{"async_save, s", 2, last("async_save")},
		column{"A supervisor's peak, MiB", 0, func(t *trial) float64 { return t.runtime[0].PeakMemory }})
	if *plotFile != "" && len(large) > 0 {
		err = errors.Join(err, drawPlot(*plotFile, large))
	}
	return errors.Join(err, otherErr)
}

// kills has this build train with no fault first, from one snapshot at its settled pace to the next. Without snapshots,
// a kill comes on average in the middle between two checkpoints.
func (b *bench) kills(ctx context.Context) error {
	const name = "1.2 GB, killed"
	killed := loss{task: largeTask(realWidth, "E2E_SNAPSHOTS"), fault: kill, replacementIn: 2 * time.Minute}
	before, err := b.compare(ctx, name, killed, released)
	killed.before = watchSnapshots
	now, otherErr := b.compare(ctx, name, killed, ours)
	printTable(slices.Concat(before, now), column{"Pause, s", 1, (*trial).paused}, column{"Steps redone on average, s", 0, (*trial).meanRedone},
		column{"Time lost, s", 0, func(t *trial) float64 { return t.paused() + t.meanRedone() }})
	printTable(now, column{"Stall of a snapshot, s", 2, func(t *trial) float64 { return quantile(secondsOf(t.snapshots()), 0.5) }},
		column{"From one to the next, s", 0, func(t *trial) float64 { return t.snapshotAt(settled + 1).Sub(t.snapshotAt(settled)).Seconds() }},
		column{"Cost, %", 1, func(t *trial) float64 {
			return 100 * t.cost(t.snapshotAt(settled), t.snapshotAt(settled+1)) / t.snapshotAt(settled+1).Sub(t.snapshotAt(settled)).Seconds()
		}},
		column{"Cost of the first two, s", 0, func(t *trial) float64 { return t.cost(t.snapshotAt(0), t.snapshotAt(settled)) }})
	return errors.Join(err, otherErr)
}

// watchSnapshots returns once the one after the settled one has had the time for its copies.
func watchSnapshots(ctx context.Context, t *trial) error {
	for t.measures = nil; len(t.snapshots()) <= settled+1 || time.Since(t.snapshotAt(settled+1)) < copyingTime; t.measures = t.Measures() {
		if err := errors.Join(t.noteRuntimeUsage(), t.awaitTime(ctx, time.Now().Add(time.Second))); err != nil {
			return err
		}
	}
	return nil
}

func (t *trial) snapshots() []training.Step {
	return t.measured("snapshot", t.began, slices.Concat(t.faults, []time.Time{time.Now()})[0])
}

// snapshotAt returns when the one with an index began.
func (t *trial) snapshotAt(i int) time.Time {
	return t.snapshots()[i].At().Add(-time.Duration(t.snapshots()[i].Seconds * float64(time.Second)))
}

func (t *trial) meanRedone() float64 {
	if len(t.snapshots()) == 0 {
		return checkpointInterval.Seconds() / 2
	}
	from, until := t.snapshotAt(settled), t.snapshotAt(settled+1)
	return meanAge(append(t.snapshots()[settled:settled+1], t.measured("checkpoint", from, until)...), until)
}

// cost is in seconds. The steps' own times vary by far more than that, so it adds up the time for which rank 0 is held
// up, and the CPU time of the runtime's processes, which the ranks would otherwise have had.
func (t *trial) cost(from, to time.Time) float64 {
	usedBy := func(at time.Time) float64 {
		after := slices.IndexFunc(t.runtime, func(u runtimeUsage) bool { return u.At.After(at) })
		return t.runtime[max(after-1, 0)].CPU
	}
	return sum(secondsOf(t.measured("held up", from, to))) + (usedBy(to)-usedBy(from))/float64(runtime.NumCPU())
}

// runtimeUsage has the seconds of CPU that all of the runtime's processes have used, and the most MiB that one has.
type runtimeUsage struct {
	At              time.Time
	CPU, PeakMemory float64
}

func (t *trial) noteRuntimeUsage() error {
	all, err := procfs.AllProcs()
	usage := runtimeUsage{At: time.Now()}
	for _, p := range all {
		stat, statErr := p.Stat()
		status, statusErr := p.NewStatus()
		if statErr == nil && statusErr == nil && strings.HasPrefix(stat.Comm, "flyte-elastic-r") {
			usage.CPU, usage.PeakMemory = usage.CPU+stat.CPUTime(), max(usage.PeakMemory, float64(status.VmHWM>>20))
		}
	}
	t.runtime = append(t.runtime, usage)
	return err
}
