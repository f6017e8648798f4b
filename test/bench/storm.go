package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/flyte-elastic/flyte-elastic/test/internal/cluster"
	"github.com/flyte-elastic/flyte-elastic/test/internal/training"
)

const (
	stormName  = "20 faults"
	stormSteps = 3000
)

// disturbance is one kind of fault in the storm. Those that lose a worker must show in the task's timeline.
type disturbance struct {
	name        string
	times       int
	losesWorker bool
	strike      func(ctx context.Context, t *trial, worker string) error
}

var disturbances = []disturbance{
	{name: "eviction", times: 6, losesWorker: true, strike: func(ctx context.Context, t *trial, worker string) error { return t.Evict(ctx, worker) }},
	{name: "force-delete", times: 5, losesWorker: true, strike: func(ctx context.Context, t *trial, worker string) error { return t.ForceDelete(ctx, worker) }},
	{name: "killed rank", times: 3, strike: killLatestRank},
	{name: "lost coordinator", times: 2, strike: func(ctx context.Context, t *trial, _ string) error { return t.Evict(ctx, t.pod("master-0")) }},
	{name: "propeller restart", times: 2, strike: func(ctx context.Context, t *trial, _ string) error {
		return t.Propeller.Start(ctx, cluster.Elastic, cluster.WithRuntime)
	}},
	{name: "operator restart", times: 2, strike: func(ctx context.Context, t *trial, _ string) error { return t.Cluster.StartOperator(ctx) }},
}

func killLatestRank(ctx context.Context, t *trial, _ string) error {
	starts := t.Starts()
	rank := starts[len(starts)-1]
	_, err := t.Cluster.Kubectl(ctx, "exec", "--namespace", t.Name, rank.Pod, "--", "sh", "-c", "kill -9 "+strconv.Itoa(rank.PID))
	return err
}

// pod names a pod of the latest attempt.
func (t *trial) pod(role string) string { return t.Job(t.result.Attempts-1) + "-" + role }

// storm puts one task, with no user retries, through all the disturbances in a seeded order.
func (b *bench) storm(ctx context.Context) error {
	if !b.wants(stormName, ours) {
		return nil
	}
	var delays []float64
	t, err := b.try(ctx, ours, training.Task{Min: 2, Max: 3, MaxRestarts: 10, Steps: stormSteps}, func(t *trial) (err error) {
		delays, err = t.weather(ctx)
		return err
	})
	if err != nil {
		return fmt.Errorf("%s: %w", stormName, err)
	}
	fmt.Printf("%s: succeeded at step %d of %d, with %d user retries and %d SYSTEM retries\n",
		stormName, t.LastStep().Step, stormSteps, t.userRetries, t.result.SystemFailures)
	fmt.Printf("Lost pod to task event, over %d losses: median %.2f s, longest %.2f s\n", len(delays), quantile(delays, 0.5), quantile(delays, 1))
	if t.LastStep().Step != stormSteps {
		return errors.New("the success is not true")
	}
	return nil
}

// weather returns how long each lost worker took to show in an event.
func (t *trial) weather(ctx context.Context) (delays []float64, err error) {
	var schedule []disturbance
	for _, d := range disturbances {
		schedule = append(schedule, slices.Repeat([]disturbance{d}, d.times)...)
	}
	random, calm := rand.New(rand.NewPCG(*seed, 0)), time.Now()
	random.Shuffle(len(schedule), func(i, j int) { schedule[i], schedule[j] = schedule[j], schedule[i] })
	for i, d := range schedule {
		if err := t.awaitWorld(ctx, 3, calm); err != nil {
			return nil, err
		}
		worker, at := t.pod(fmt.Sprint("worker-", i%3)), time.Now()
		log.Printf("step %d: %s", t.LastStep().Step, d.name)
		if err := d.strike(ctx, t, worker); err != nil {
			return nil, err
		}
		if d.losesWorker {
			delay, err := t.timeToEvent(ctx, worker, at)
			if err != nil {
				return nil, err
			}
			delays = append(delays, delay.Seconds())
		}
		calm = time.Now().Add(2 * time.Second) // a step may have been under way
	}
	return delays, t.awaitWorld(ctx, 3, calm)
}

// timeToEvent waits for an event that names a lost pod.
func (t *trial) timeToEvent(ctx context.Context, pod string, lost time.Time) (delay time.Duration, err error) {
	tellsOfIt := func(e cluster.Event) bool {
		return e.Received.After(lost) && strings.Contains(training.Describe(e), pod)
	}
	if err := t.await(ctx, func() bool { return slices.ContainsFunc(t.Events(), tellsOfIt) }); err != nil {
		return 0, fmt.Errorf("waiting for an event about %s: %w", pod, err)
	}
	events := t.Events()
	return events[slices.IndexFunc(events, tellsOfIt)].Received.Sub(lost), nil
}
