package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"time"

	"github.com/flyte-elastic/flyte-elastic/e2e/internal/cluster"
	"github.com/flyte-elastic/flyte-elastic/e2e/internal/training"
)

// benchCase is a task and a fault, for both plugins. A fault evicts a worker, and takes its machine away for a while.
type benchCase struct {
	name           string
	min, max       int
	steps          int
	fault          bool
	replacementIn  time.Duration
	spare, oneTime bool
}

var cases = []benchCase{
	{name: "2:3, no fault", min: 2, max: 3, steps: 10},
	{name: "2:3, replacement at once", min: 2, max: 3, steps: 60, fault: true},
	{name: "2 and a spare, replacement in 120 s", min: 2, max: 2, steps: 60, fault: true, replacementIn: 2 * time.Minute, spare: true},
	{name: "2:3, replacement in 120 s", min: 2, max: 3, steps: 60, fault: true, replacementIn: 2 * time.Minute, oneTime: true},
}

// series is all runs of a case with one plugin.
type series struct {
	benchCase
	plugin string
	trials []*trial
}

// compare alternates the plugins, so that a change in the machine's load meets both.
func compare(ctx context.Context, c *cluster.Cluster, each benchCase) ([]series, error) {
	pair := []series{{benchCase: each, plugin: "stock"}, {benchCase: each, plugin: "elastic"}}
	for run := 0; run < *runs && (run == 0 || !each.oneTime); run++ {
		for i := range pair {
			s := &pair[i]
			t, err := s.run(ctx, c, rand.New(rand.NewPCG(*seed, uint64(run))))
			if err != nil {
				return nil, err
			}
			log.Printf("%s, %s: first step after %.1f s, pause %.1f s, %d attempts %s", s.name, s.plugin, t.firstStep(), t.pause().total, t.result.Attempts, t.result.Message)
			s.trials = append(s.trials, t)
		}
	}
	return pair, nil
}

func (s *series) run(ctx context.Context, c *cluster.Cluster, schedule *rand.Rand) (t *trial, err error) {
	task := training.Task{Min: s.min, Max: s.max, MaxRestarts: 10, Steps: s.steps, NeedsMachine: true, Retries: 9}
	plugin, machines := "pytorch", s.max
	if s.plugin == "elastic" {
		if plugin = s.plugin; s.spare {
			task.Options, machines = map[string]string{"spares": "1"}, machines+1
		}
	}
	if err := c.SetMachines(ctx, machines); err != nil {
		return nil, err
	}
	if t, err = startTrial(ctx, c, task, plugin); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, t.Close(ctx)) }()
	if s.fault {
		if err := s.disturb(ctx, t, machines, schedule); err != nil {
			return t, err
		}
	}
	return t, t.finish(ctx)
}

func (s *series) disturb(ctx context.Context, t *trial, machines int, schedule *rand.Rand) error {
	step, victim := 15+schedule.IntN(15), fmt.Sprint("worker-", schedule.IntN(s.max))
	if err := t.await(ctx, func() bool { return t.LastStep().Step >= step }); err != nil {
		return err
	}
	if victim = t.pod(victim); s.spare {
		victim = t.LastStep().Pod // any given index may be the spare
	}
	if s.replacementIn > 0 {
		if err := t.Cluster.SetMachines(ctx, machines-1); err != nil {
			return err
		}
	}
	at := time.Now()
	t.faults = append(t.faults, at)
	return errors.Join(
		t.Evict(ctx, victim),
		t.await(ctx, func() bool { return time.Since(at) >= s.replacementIn }),
		t.Cluster.SetMachines(ctx, machines),
	)
}
