package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyte-elastic/flyte-elastic/e2e/internal/cluster"
	"github.com/flyte-elastic/flyte-elastic/e2e/internal/training"
)

const (
	stormName  = "20 faults"
	stormSteps = 2000
)

// fault is one way to disturb a run. Those that lose a pod must show in the task's timeline.
type fault struct {
	name              string
	times             int
	losesPod, toStore bool
	strike            func(ctx context.Context, t *trial, pod string) error
}

// The store is lost twice, since Flyte allows three SYSTEM retries.
var faults = []fault{
	{name: "eviction", times: 6, losesPod: true, strike: func(ctx context.Context, t *trial, pod string) error { return t.Evict(ctx, pod) }},
	{name: "force-delete", times: 5, losesPod: true, strike: func(ctx context.Context, t *trial, pod string) error { return t.ForceDelete(ctx, pod) }},
	{name: "killed process", times: 3, strike: func(ctx context.Context, t *trial, pod string) error {
		// The brackets keep the pattern from finding this very command.
		const kill = `kill -9 $(grep -laE 'spawn_mai[n]|-[u].-m.scenario' /proc/[0-9]*/cmdline | cut -d/ -f3)`
		_, err := t.Cluster.Kubectl(ctx, "exec", "--namespace", t.Name, pod, "--", "sh", "-c", kill)
		return err
	}},
	{name: "lost store", times: 2, losesPod: true, toStore: true, strike: func(ctx context.Context, t *trial, pod string) error {
		return t.Cluster.Clientset.CoreV1().Pods(t.Name).Delete(ctx, pod, metav1.DeleteOptions{})
	}},
	{name: "propeller restart", times: 2, strike: func(ctx context.Context, t *trial, _ string) error {
		return t.Cluster.StartPropeller(ctx, cluster.Elastic, "")
	}},
	{name: "operator restart", times: 2, strike: func(ctx context.Context, t *trial, _ string) error { return t.Cluster.StartOperator(ctx) }},
}

// storm puts one task, with no user retries and without the runtime, through all the faults in a seeded order.
func storm(ctx context.Context, c *cluster.Cluster) (err error) {
	if err := c.StartPropeller(ctx, cluster.Elastic, ""); err != nil {
		return err
	}
	var schedule []fault
	for _, f := range faults {
		schedule = append(schedule, slices.Repeat([]fault{f}, f.times)...)
	}
	random := rand.New(rand.NewPCG(*seed, 0))
	random.Shuffle(len(schedule), func(i, j int) { schedule[i], schedule[j] = schedule[j], schedule[i] })
	t, err := startTrial(ctx, c, training.Task{Min: 2, Max: 3, MaxRestarts: 100, Steps: stormSteps}, "elastic")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, t.Close(ctx)) }()

	var delays []float64
	calm := time.Now()
	for _, f := range schedule {
		if err := t.awaitFullWorld(ctx, calm); err != nil {
			return err
		}
		pod, at := t.pod(fmt.Sprint("worker-", random.IntN(3))), time.Now()
		if f.toStore {
			pod = t.pod("master-0")
		}
		log.Printf("step %d: %s", t.LastStep().Step, f.name)
		if err := f.strike(ctx, t, pod); err != nil {
			return err
		}
		if f.losesPod {
			delay, err := t.timeToEvent(ctx, pod, at)
			if err != nil {
				return err
			}
			delays = append(delays, delay.Seconds())
		}
		calm = time.Now().Add(2 * time.Second) // a step may have been under way
	}
	if err := errors.Join(t.awaitFullWorld(ctx, calm), t.Release(), t.finish(ctx)); err != nil {
		return err
	}
	return t.reportStorm(ctx, delays)
}

func (t *trial) awaitFullWorld(ctx context.Context, after time.Time) error {
	err := t.await(ctx, func() bool { return t.LastStep().World == 3 && t.LastStep().At().After(after) })
	if err == nil && t.result.Ended {
		return fmt.Errorf("the task ended early: %s", t.result.Message)
	}
	return err
}

func (t *trial) reportStorm(ctx context.Context, delays []float64) error {
	var live []string
	freed := training.Await(ctx, time.Minute, func() bool {
		var err error
		live, err = t.LivePods(ctx)
		return err == nil && len(live) == 0
	})
	fmt.Printf("\n%s: succeeded %t, last step %d of %d, user retries %d, SYSTEM retries %d, pods left running %d\n",
		stormName, t.result.Succeeded, t.LastStep().Step, stormSteps, t.userRetries, t.result.SystemFailures, len(live))
	fmt.Printf("Lost pod to task event, over %d losses: median %.2f s, 95th percentile %.2f s\n", len(delays), quantile(delays, 0.5), quantile(delays, 0.95))
	if !t.result.Succeeded || t.LastStep().Step != stormSteps || t.userRetries > 0 {
		return fmt.Errorf("the verdict is wrong: %s", t.result.Message)
	}
	return freed
}
