package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyte-elastic/flyte-elastic/test/internal/training"
	"github.com/flyte-elastic/flyte-elastic/test/workflows"
)

const patience = 5 * time.Minute

// trial is one run, and what was seen of it.
type trial struct {
	*training.Run
	began, releasedAt, lastEventAt time.Time
	faults                         []time.Time
	steps, measures                []training.Step
	result                         training.Result
	userRetries                    int
	// memory, in MiB, and cores are what rank 0's pod used, where that was measured.
	memory, cores float64
	// runtime has what all of the runtime's processes had used, at some moments.
	runtime []runtimeUsage
}

// try runs a task until the script has returned, and then lets it race to its end, which must be a success.
func (b *bench) try(ctx context.Context, who contender, task training.Task, script func(*trial) error) (t *trial, err error) {
	if err := b.switchTo(ctx, who); err != nil {
		return nil, err
	}
	b.trials++
	run, err := training.NewRun(ctx, b.propeller, fmt.Sprint("trial", b.trials), nil)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, run.Close(ctx)) }()
	t = &trial{Run: run, began: time.Now()}
	if err := run.Submit(ctx, who.adapt(task), workflows.Execution{Plugin: who.plugin}); err != nil {
		return nil, err
	}
	if script != nil {
		if err := script(t); err != nil {
			return nil, err
		}
	}
	return t, t.finish(ctx)
}

// await fails if the workflow ends first.
func (t *trial) await(ctx context.Context, done func() bool) error {
	err := training.Await(ctx, patience, func() bool {
		t.result = t.Result(ctx)
		return t.result.Ended || done()
	})
	if err == nil && !done() {
		return fmt.Errorf("the task ended early: %s", t.result.Message)
	}
	return err
}

func (t *trial) awaitStep(ctx context.Context, step int) error {
	return t.await(ctx, func() bool { return t.LastStep().Step >= step })
}

func (t *trial) awaitTime(ctx context.Context, at time.Time) error {
	return t.await(ctx, func() bool { return time.Now().After(at) })
}

func (t *trial) awaitWorld(ctx context.Context, size int, after time.Time) error {
	return t.await(ctx, func() bool {
		last := t.LastStep()
		return last.World == size && last.At().After(after)
	})
}

// finish keeps what the run's folder and events show.
func (t *trial) finish(ctx context.Context) error {
	t.releasedAt = time.Now()
	if err := errors.Join(t.Release(), t.await(ctx, func() bool { return t.result.Succeeded })); err != nil {
		return err
	}
	t.steps, t.measures = t.Steps(), t.Measures()
	charged := map[uint32]bool{}
	for _, event := range t.Events() {
		if t.lastEventAt = event.Received; strings.Contains(training.Describe(event), "The pause: ") {
			log.Print(training.Describe(event))
		}
		if failure := event.GetError(); failure != nil && failure.GetKind() != core.ExecutionError_SYSTEM {
			charged[event.GetRetryAttempt()] = true
		}
	}
	t.userRetries = len(charged)
	return nil
}

// fault is a way to lose a pod.
type fault func(context.Context, *trial, *corev1.Pod) error

func (t *trial) strikeRankZero(ctx context.Context, strike fault) error {
	pod, err := t.Cluster.Clientset.CoreV1().Pods(t.Name).Get(ctx, t.LastStep().Pod, metav1.GetOptions{})
	if err != nil {
		return err
	}
	t.faults = append(t.faults, time.Now())
	return strike(ctx, t, pod)
}

func evict(ctx context.Context, t *trial, pod *corev1.Pod) error { return t.Evict(ctx, pod.Name) }

func kill(ctx context.Context, t *trial, pod *corev1.Pod) error {
	return t.Cluster.KillContainer(ctx, pod)
}

// freeze thaws the pod once training has gone on without it.
func freeze(ctx context.Context, t *trial, pod *corev1.Pod) error {
	return errors.Join(
		t.Cluster.FreezeContainer(ctx, pod),
		t.await(ctx, func() bool { return t.LastStep().Pod != pod.Name }),
		t.Cluster.ThawContainer(ctx, pod),
	)
}
