// Command demo trains a small model on a local cluster, evicts a worker, and shows training carry on.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/flyte-elastic/flyte-elastic/e2e/internal/cluster"
	"github.com/flyte-elastic/flyte-elastic/e2e/internal/training"
	"github.com/flyte-elastic/flyte-elastic/internal/workflows"
)

const (
	steps   = 60
	evictAt = 15
)

func main() {
	os.Exit(cluster.Main(cluster.Options{}, func(ctx context.Context, c *cluster.Cluster) int {
		if err := demo(ctx, c); err != nil {
			log.Print(err)
			return 1
		}
		return 0
	}))
}

func demo(ctx context.Context, c *cluster.Cluster) error {
	log.Print("Starting the training operator")
	if err := c.StartOperator(ctx); err != nil {
		return err
	}
	if err := c.StartPropeller(ctx, cluster.Elastic, cluster.WithRuntime); err != nil {
		return err
	}
	run, err := training.NewRun(ctx, c, "demo", nil)
	if err != nil {
		return err
	}
	log.Printf("Training for %d steps with Elastic(nnodes=\"2:3\") and retries=0\n\n", steps)
	task := training.Task{Launcher: training.Flytekit, Min: 2, Max: 3, Steps: steps}
	if err := run.Submit(ctx, task, workflows.Execution{}); err != nil {
		return err
	}
	show, result := narrator{run: run, start: time.Now()}, training.Result{}
	waitErr := training.Await(ctx, 15*time.Minute, func() bool {
		result = run.Result(ctx)
		err = show.catchUp(ctx)
		return result.Ended || err != nil
	})
	if err := errors.Join(waitErr, err); err != nil {
		return err
	}
	if !result.Succeeded {
		return fmt.Errorf("the task failed: %s", result.Message)
	}
	log.Printf("\nAll %d steps done, through an eviction. Attempts used: %d. Cleaning up.", run.LastStep().Step, result.Attempts)
	return nil
}

// narrator prints what has happened since it last looked, and evicts rank 0 when it is time.
type narrator struct {
	run           *training.Run
	start         time.Time
	events, steps int
	world         int
	evictedAt     time.Time
	resumed       bool
}

func (n *narrator) say(source, format string, args ...any) {
	fmt.Printf("%4.0fs  %-6s %s\n", time.Since(n.start).Seconds(), source, fmt.Sprintf(format, args...))
}

func (n *narrator) catchUp(ctx context.Context) error {
	for _, step := range n.run.Steps()[n.steps:] {
		if step.Step%5 == 0 || step.World != n.world {
			n.say("torch", "step %d of %d, world size %d, loss %.3f", step.Step, steps, step.World, step.Loss)
		}
		n.steps, n.world = n.steps+1, step.World
	}
	for _, event := range n.run.Events()[n.events:] {
		n.say("flyte", "%s", training.Describe(event))
		n.events++
	}
	if step, found := training.Resumption(n.run.Steps(), n.evictedAt); found && !n.evictedAt.IsZero() && !n.resumed {
		n.resumed = true
		n.say("demo", "the next step came %.1f s after the eviction", step.At().Sub(n.evictedAt).Seconds())
	}
	if last := n.run.LastStep(); n.evictedAt.IsZero() && last.Step >= evictAt {
		n.evictedAt = time.Now()
		n.say("demo", "evicting %s, which is rank 0", last.Pod)
		return n.run.Evict(ctx, last.Pod)
	}
	return nil
}
