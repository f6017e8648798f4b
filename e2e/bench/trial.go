package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"

	"github.com/flyte-elastic/flyte-elastic/e2e/internal/cluster"
	"github.com/flyte-elastic/flyte-elastic/e2e/internal/training"
	"github.com/flyte-elastic/flyte-elastic/internal/workflows"
)

const patience = 10 * time.Minute

// trial is one run, and what was seen of it.
type trial struct {
	*training.Run
	began, ended time.Time
	faults       []time.Time
	steps        []training.Step
	lastEventAt  time.Time
	result       training.Result
	userRetries  int
}

var trials int

func startTrial(ctx context.Context, c *cluster.Cluster, task training.Task, plugin string) (*trial, error) {
	trials++
	run, err := training.NewRun(ctx, c, fmt.Sprint("trial", trials), nil)
	if err != nil {
		return nil, err
	}
	task.Launcher = training.Launcher(*launcher)
	return &trial{Run: run, began: time.Now()}, run.Submit(ctx, task, workflows.Execution{Plugin: plugin})
}

// await also returns when the workflow has ended.
func (t *trial) await(ctx context.Context, done func() bool) error {
	return training.Await(ctx, patience, func() bool {
		t.result = t.Result(ctx)
		return t.result.Ended || done()
	})
}

// pod names a pod of the latest attempt.
func (t *trial) pod(role string) string { return t.Job(t.result.Attempts-1) + "-" + role }

// finish waits for the end, and keeps what the run's folder and events show.
func (t *trial) finish(ctx context.Context) error {
	err := t.await(ctx, func() bool { return false })
	t.ended, t.steps = time.Now(), t.Steps()
	charged := map[uint32]bool{}
	for _, event := range t.Events() {
		t.lastEventAt = event.Received
		if failure := event.GetError(); failure != nil && failure.GetKind() != core.ExecutionError_SYSTEM {
			charged[event.GetRetryAttempt()] = true
		}
	}
	t.userRetries = len(charged)
	return err
}

// timeToEvent waits for an event that names a lost pod.
func (t *trial) timeToEvent(ctx context.Context, pod string, lost time.Time) (time.Duration, error) {
	var told time.Time
	err := t.await(ctx, func() bool {
		events := t.Events()
		if i := slices.IndexFunc(events, func(e cluster.Event) bool {
			return e.Received.After(lost) && strings.Contains(training.Describe(e), pod)
		}); i >= 0 {
			told = events[i].Received
		}
		return !told.IsZero()
	})
	if err == nil && told.IsZero() {
		err = errors.New("no event told of the loss of " + pod)
	}
	return told.Sub(lost), err
}
