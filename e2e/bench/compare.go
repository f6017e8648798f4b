package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyte-elastic/flyte-elastic/e2e/internal/cluster"
	"github.com/flyte-elastic/flyte-elastic/e2e/internal/training"
)

// benchCase is a task and a fault, for both plugins. The fault strikes rank 0, and may take its machine away for a while.
type benchCase struct {
	name             string
	min, max, spares int
	steps            int
	// fault is nil for none.
	fault         func(context.Context, *trial, *corev1.Pod) error
	replacementIn time.Duration
	// oursOnly marks a case that tells nothing new of stock, or in which it hangs for half an hour.
	oursOnly bool
}

const heldBack = 2 * time.Minute

var cases = []benchCase{
	{name: "2:3, no fault", min: 2, max: 3, steps: 10},
	{name: "2:3, replacement at once", min: 2, max: 3, steps: 60, fault: evict},
	{name: "2 and a spare, replacement in 120 s", min: 2, max: 2, spares: 1, steps: 60, fault: evict, replacementIn: heldBack},
	{name: "2:3, replacement in 120 s", min: 2, max: 3, steps: 60, fault: evict, replacementIn: heldBack},
	{name: "2 and two spares", min: 2, max: 2, spares: 2, steps: 35, fault: evict, oursOnly: true},
	{name: "2 and a spare, SIGKILL", min: 2, max: 2, spares: 1, steps: 35, fault: kill, oursOnly: true},
	{name: "2 and a spare, frozen", min: 2, max: 2, spares: 1, steps: 35, fault: freeze, oursOnly: true},
}

func evict(ctx context.Context, t *trial, pod *corev1.Pod) error { return t.Evict(ctx, pod.Name) }

func kill(ctx context.Context, t *trial, pod *corev1.Pod) error {
	return t.Cluster.KillContainer(ctx, pod)
}

// freeze thaws the pod once the run is over, or it could not be removed.
func freeze(ctx context.Context, t *trial, pod *corev1.Pod) error {
	return errors.Join(t.Cluster.FreezeContainer(ctx, pod), t.await(ctx, func() bool { return false }), t.Cluster.ThawContainer(ctx, pod))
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
	if each.oursOnly {
		pair = pair[1:]
	}
	for run := range *runs {
		for i := range pair {
			s := &pair[i]
			if s.plugin == "stock" && run >= *stockRuns {
				continue
			}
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
		plugin, machines, task.Options = s.plugin, machines+s.spares, map[string]string{"spares": fmt.Sprint(s.spares)}
	}
	if err := c.SetMachines(ctx, machines); err != nil {
		return nil, err
	}
	if t, err = startTrial(ctx, c, task, plugin); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, t.Close(ctx)) }()
	if s.fault != nil {
		if err := s.disturb(ctx, t, machines, schedule); err != nil {
			return t, err
		}
	}
	return t, t.finish(ctx)
}

func (s *series) disturb(ctx context.Context, t *trial, machines int, schedule *rand.Rand) error {
	step := 15 + schedule.IntN(15)
	if err := t.await(ctx, func() bool { return t.LastStep().Step >= step }); err != nil {
		return err
	}
	victim, err := t.Cluster.Clientset.CoreV1().Pods(t.Name).Get(ctx, t.LastStep().Pod, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if s.replacementIn > 0 {
		if err := t.Cluster.SetMachines(ctx, machines-1); err != nil {
			return err
		}
	}
	at := time.Now()
	t.faults = append(t.faults, at)
	return errors.Join(
		s.fault(ctx, t, victim),
		t.await(ctx, func() bool { return time.Since(at) >= s.replacementIn }),
		t.Cluster.SetMachines(ctx, machines),
	)
}
