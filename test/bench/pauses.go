package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/flyte-elastic/flyte-elastic/test/internal/cluster"
	"github.com/flyte-elastic/flyte-elastic/test/internal/training"
)

// loss is a task that loses rank 0 once. The pod's machine may stay away for a while.
type loss struct {
	name             string
	min, max, spares int
	fault            fault
	replacementIn    time.Duration
	contenders       []contender
}

var everyone = []contender{stock, tuned, ours}

var losses = []loss{
	{name: "2 and a spare, replacement in 120 s", min: 2, max: 2, spares: 1, fault: evict, replacementIn: 2 * time.Minute, contenders: everyone},
	{name: "2:3, replacement at once", min: 2, max: 3, fault: evict, contenders: everyone},
	{name: "2:3, replacement in 60 s", min: 2, max: 3, fault: evict, replacementIn: time.Minute, contenders: everyone},
	// The others would wait half an hour for the frozen rank.
	{name: "2 and a spare, frozen", min: 2, max: 2, spares: 1, fault: freeze, contenders: []contender{ours}},
}

// stepsAfterRecovery are watched for a further restart.
const stepsAfterRecovery = 10

func (b *bench) pauses(ctx context.Context) error {
	var all []series
	var plotted [][]series
	var errs []error
	for _, l := range losses {
		results, err := b.inTurns(l.name, l.contenders, func(who contender, round int) (*trial, error) { return b.lose(ctx, l, who, round) })
		if all, errs = append(all, results...), append(errs, err); len(results) == len(everyone) {
			plotted = append(plotted, results)
		}
	}
	printTable(all, column{"Paused in all, s", 1, (*trial).paused}, restarts, stepsRedone, userRetries, firstStep)
	printTable(slices.DeleteFunc(all, func(s series) bool { return s.who.name != ours.name }),
		column{"Regrouping, s", 2, func(t *trial) float64 { return t.pauses()[0] - t.restarts()[0].After.ProcessAge }},
		column{"Process start, s", 2, func(t *trial) float64 { return t.restarts()[0].After.ProcessAge }},
		column{"Growth, s", 2, func(t *trial) float64 { return t.paused() - t.pauses()[0] }})
	if *plotFile != "" && len(plotted) > 0 {
		errs = append(errs, drawPlot(*plotFile, plotted))
	}
	return errors.Join(errs...)
}

// lose gives each contender the fault at the same step, and as many retries as it needs.
func (b *bench) lose(ctx context.Context, l loss, who contender, round int) (*trial, error) {
	task, machines := training.Task{Min: l.min, Max: l.max, MaxRestarts: 10, Steps: 400, Machine: cluster.Machine, Retries: 9}, l.max
	if who.usesSpares() {
		task.Options, machines = map[string]string{"spares": strconv.Itoa(l.spares)}, machines+l.spares
	}
	if err := b.SetMachines(ctx, cluster.Machine, machines); err != nil {
		return nil, err
	}
	step := 15 + rand.New(rand.NewPCG(*seed, uint64(round))).IntN(10)
	return b.try(ctx, who, task, func(t *trial) error {
		if err := l.strike(ctx, t, machines, step); err != nil {
			return err
		}
		return l.awaitRecovery(ctx, t, machines)
	})
}

// strike takes the machine away first, which leaves the pod on it until the fault.
func (l loss) strike(ctx context.Context, t *trial, machines, step int) error {
	if err := t.awaitWorld(ctx, l.max, t.began); err != nil {
		return err
	}
	if l.replacementIn > 0 {
		if err := t.Cluster.SetMachines(ctx, cluster.Machine, machines-1); err != nil {
			return err
		}
	}
	if err := t.awaitStep(ctx, step); err != nil {
		return err
	}
	return t.strikeRankZero(ctx, l.fault)
}

// awaitRecovery returns once the world has had its full size again for some steps.
func (l loss) awaitRecovery(ctx context.Context, t *trial, machines int) error {
	recovered := func() bool {
		restarts, last := training.Restarts(t.Steps(), t.faults[0]), t.LastStep()
		return len(restarts) > 0 && last.World == l.max && last.Step >= restarts[len(restarts)-1].After.Step+stepsAfterRecovery
	}
	if err := t.await(ctx, func() bool { return recovered() || time.Since(t.faults[0]) >= l.replacementIn }); err != nil {
		return err
	}
	if err := t.Cluster.SetMachines(ctx, cluster.Machine, machines); err != nil {
		return err
	}
	return t.await(ctx, recovered)
}
