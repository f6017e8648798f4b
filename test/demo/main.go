// Command demo trains the Lightning example on a local cluster, evicts a worker, and shows training carry on.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/flyte-elastic/flyte-elastic/test/internal/cluster"
	"github.com/flyte-elastic/flyte-elastic/test/internal/training"
	"github.com/flyte-elastic/flyte-elastic/test/workflows"
)

const (
	steps   = 120
	evictAt = 35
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
	propeller := c.NewPropeller("demo")
	if err := propeller.Start(ctx, cluster.Elastic, cluster.WithRuntime); err != nil {
		return err
	}
	run, err := training.NewRun(ctx, propeller, "demo", nil)
	if err != nil {
		return err
	}
	log.Printf("Training examples/lightning_task.py for %d steps, on 2 workers with a spare and retries=0. It saves every 50 steps.\n\n", steps)
	task := training.Saving("lightning", 2, 2, steps)
	task.Options = map[string]string{"spares": "1"}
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
	return sumUp(ctx, run, result)
}

func sumUp(ctx context.Context, run *training.Run, result training.Result) error {
	explain := exec.CommandContext(ctx, "flyte-elastic", "explain", "-n", run.Name, run.Name)
	explain.Stdout, explain.Stderr = os.Stdout, os.Stderr
	fmt.Printf("\n$ %s\n", strings.Join(explain.Args, " "))
	if err := explain.Run(); err != nil {
		return err
	}
	done := run.LastStep().Step
	log.Printf("\nAll %d steps done, through an eviction. Steps redone: %d. Attempts used: %d. Cleaning up.", done, len(run.Steps())-done, result.Attempts)
	return nil
}

// narrator prints what has happened since it last looked, and evicts rank 0 when it is time.
type narrator struct {
	run           *training.Run
	start         time.Time
	events, steps int
	rankZero      string
	evictedAt     time.Time
	resumed       bool
}

func (n *narrator) say(source, format string, args ...any) {
	fmt.Printf("%4.0fs  %-6s %s\n", time.Since(n.start).Seconds(), source, fmt.Sprintf(format, args...))
}

func (n *narrator) catchUp(ctx context.Context) error {
	for _, step := range n.run.Steps()[n.steps:] {
		if step.Step%20 == 0 || step.Pod != n.rankZero {
			n.say("torch", "step %d of %d, with rank 0 in %s", step.Step, steps, step.Pod)
		}
		n.steps, n.rankZero = n.steps+1, step.Pod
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
		n.say("demo", "evicting %s, after step %d", last.Pod, last.Step)
		return n.run.Evict(ctx, last.Pod)
	}
	return nil
}
