package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/flyte-elastic/flyte-elastic/test/internal/cluster"
	"github.com/flyte-elastic/flyte-elastic/test/internal/training"
)

// loss is a task of two workers that loses rank 0 once. The pod's machine may stay away for a while.
type loss struct {
	task          func(contender) training.Task
	fault         fault
	replacementIn time.Duration
	// before is what happens from the first step until the fault is due.
	before func(context.Context, *trial) error
}

// stepsAfterRecovery are watched for a further restart.
const stepsAfterRecovery = 4

// smallPauses have half-second steps, and a checkpoint after every fifth.
func (b *bench) smallPauses(ctx context.Context) error {
	task := func(contender) training.Task { return training.Task{Min: 2, Max: 2, MaxRestarts: 10, Steps: 400} }
	evicted, err := b.compare(ctx, "A small model, evicted", loss{task: task, fault: evict, replacementIn: time.Minute}, released, ours)
	frozen, otherErr := b.compare(ctx, "A small model, frozen", loss{task: task, fault: freeze}, ours)
	printTable(append(evicted, frozen...), column{"Pause, s", 2, (*trial).paused}, stepsRedone, firstStep)
	return errors.Join(err, otherErr)
}

// compare gives each contender the fault at the same step, as many retries as it needs, and a spare if it can use one.
func (b *bench) compare(ctx context.Context, name string, l loss, contenders ...contender) ([]series, error) {
	return b.inTurns(name, contenders, func(who contender, round int) (*trial, error) {
		task, machines := l.task(who), 2
		if task.Machine, task.Retries = cluster.Machine, 9; who.usesSpares() {
			task.Options, machines = map[string]string{"spares": "1"}, 3
		}
		if err := b.SetMachines(ctx, cluster.Machine, machines); err != nil {
			return nil, err
		}
		step := 12 + rand.New(rand.NewPCG(*seed, uint64(round))).IntN(4)
		return b.try(ctx, who, task, func(t *trial) error {
			if err := l.strike(ctx, t, machines, step); err != nil {
				return err
			}
			return l.awaitRecovery(ctx, t, machines)
		})
	})
}

// strike takes the machine away first, which leaves the pod on it until the fault.
func (l loss) strike(ctx context.Context, t *trial, machines, step int) error {
	err := t.awaitStep(ctx, 1)
	if err == nil && l.before != nil {
		err = l.before(ctx, t)
	}
	if err == nil && l.replacementIn > 0 {
		err = t.Cluster.SetMachines(ctx, cluster.Machine, machines-1)
	}
	if err == nil {
		err = t.awaitStep(ctx, step)
	}
	if err != nil {
		return err
	}
	return errors.Join(t.noteRuntimeUsage(), t.strikeRankZero(ctx, l.fault))
}

// awaitRecovery returns once training has gone on for some steps.
func (l loss) awaitRecovery(ctx context.Context, t *trial, machines int) error {
	recovered := func() bool {
		restarts := training.Restarts(t.Steps(), t.faults[0])
		return len(restarts) > 0 && t.LastStep().Step >= restarts[len(restarts)-1].After.Step+stepsAfterRecovery
	}
	if err := t.await(ctx, func() bool { return recovered() || time.Since(t.faults[0]) >= l.replacementIn }); err != nil {
		return err
	}
	if !recovered() {
		if err := t.Cluster.SetMachines(ctx, cluster.Machine, machines); err != nil {
			return err
		}
	}
	return t.await(ctx, recovered)
}
