package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/flyte-elastic/flyte-elastic/test/internal/cluster"
	"github.com/flyte-elastic/flyte-elastic/test/internal/training"
)

const (
	// stepWait stands for a GPU's work. The example saves every 50 steps, and so every 5 s.
	stepWait  = 100 * time.Millisecond
	usageSpan = 15 * time.Second
)

// lightningTask has the Lightning example's model, with flytekit's defaults and no retries.
func lightningTask(kind string, steps int) training.Task {
	task := training.Saving(kind, 2, 2, steps)
	task.Env = map[string]string{"E2E_STEP_SECONDS": fmt.Sprint(stepWait.Seconds())}
	return task
}

// overhead compares undisturbed runs with and without the runtime. Their steps wait at first, and then no longer.
func (b *bench) overhead(ctx context.Context) error {
	const settledAt, allSteps = 10, 3000
	all, err := b.inTurns("Lightning, no fault", []contender{withoutRuntime, ours}, func(who contender, _ int) (*trial, error) {
		return b.try(ctx, who, lightningTask("lightning", allSteps), func(t *trial) error { return t.measureUsage(ctx, settledAt) })
	})
	printTable(all,
		column{"Step, ms", 1, func(t *trial) float64 { return 1000 * meanStepTime(t.stepsBetween(t.began, t.releasedAt)) }},
		column{"Step without its wait, ms", 2, func(t *trial) float64 {
			return 1000 * meanStepTime(t.stepsBetween(t.releasedAt.Add(stepWait), t.lastEventAt))
		}},
		column{"Pod's CPU, % of a core", 1, func(t *trial) float64 { return 100 * t.cores }},
		column{"Pod's memory, MiB", 0, func(t *trial) float64 { return t.memory }})
	return err
}

// measureUsage covers at least usageSpan, from a step at which the start is over.
func (t *trial) measureUsage(ctx context.Context, settledAt int) error {
	if err := t.awaitStep(ctx, settledAt); err != nil {
		return err
	}
	before, err := t.usageAfter(ctx, time.Now())
	if err != nil {
		return err
	}
	after, err := t.usageAfter(ctx, before.CPU.Time.Add(usageSpan))
	t.memory = float64(after.Memory.RSSBytes) / (1 << 20)
	t.cores = float64(after.CPU.UsageCoreNanoSeconds-before.CPU.UsageCoreNanoSeconds) / float64(after.CPU.Time.Sub(before.CPU.Time))
	return err
}

// usageAfter waits for a measurement of rank 0's pod that is no older than the given time.
func (t *trial) usageAfter(ctx context.Context, at time.Time) (usage cluster.Usage, err error) {
	if err := t.awaitTime(ctx, at); err != nil {
		return usage, err
	}
	err = wait.PollUntilContextTimeout(ctx, 2*time.Second, time.Minute, true, func(ctx context.Context) (bool, error) {
		usage, err = t.Cluster.Usage(ctx, t.LastStep().Pod)
		return !usage.CPU.Time.Before(at), err
	})
	return usage, err
}

// longRun has no checkpoint code, and one spare. It validates one batch, so that its own time is in its steps.
func (b *bench) longRun(ctx context.Context) error {
	const name = "A small model, killed each minute"
	if !b.wants(name, ours) {
		return nil
	}
	span := time.Duration(*minutes) * time.Minute
	task := lightningTask("unsaved", int(span/stepWait)+100)
	task.Options, task.Env["E2E_VALIDATED_BATCHES"] = map[string]string{"spares": "1"}, "1"
	t, err := once(name, func() (*trial, error) {
		return b.try(ctx, ours, task, func(t *trial) error { return t.killEachMinute(ctx) })
	})
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	printTable([]series{{name: name, who: ours, trials: []*trial{t}}},
		column{"Time in kept steps, %", 1, func(t *trial) float64 { return t.keptShare(span) }}, restarts,
		column{"Median pause, s", 1, func(t *trial) float64 { return quantile(t.pauses(), 0.5) }},
		column{"Longest pause, s", 1, func(t *trial) float64 { return quantile(t.pauses(), 1) }}, stepsRedone)
	return nil
}

// killEachMinute varies the second, or each fault would come at the same point between two snapshots.
func (t *trial) killEachMinute(ctx context.Context) error {
	if err := t.awaitStep(ctx, 1); err != nil {
		return err
	}
	random, minute := rand.New(rand.NewPCG(*seed, 0)), t.Steps()[0].At()
	for range *minutes {
		if err := t.awaitTime(ctx, minute.Add(25*time.Second+time.Duration(random.Int64N(int64(10*time.Second))))); err != nil {
			return err
		}
		if err := t.strikeRankZero(ctx, kill); err != nil {
			return err
		}
		minute = minute.Add(time.Minute)
	}
	return t.awaitTime(ctx, minute)
}
