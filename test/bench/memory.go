package main

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// peaks compares the most memory that rank 0's pod of the guide's task ever holds, from its first step to its end.
func (b *bench) peaks(ctx context.Context) error {
	task := lightningTask("lightning", 120)
	task.Pod = func(pod *corev1.PodSpec) {
		pod.Containers[0].Resources.Limits[corev1.ResourceMemory] = resource.MustParse("1000Mi")
	}
	all, err := b.inTurns("Lightning, peak memory", []contender{stock, ours}, func(who contender, _ int) (*trial, error) {
		var watch sync.WaitGroup
		defer watch.Wait()
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		return b.try(ctx, who, task, func(t *trial) error {
			if err := t.awaitStep(ctx, 1); err != nil {
				return err
			}
			pod, err := b.Clientset.CoreV1().Pods(t.Name).Get(ctx, t.LastStep().Pod, metav1.GetOptions{})
			if err == nil {
				watch.Go(func() { t.memory = float64(b.PeakMemory(ctx, pod, 10*time.Millisecond)) / (1 << 20) })
			}
			return err
		})
	})
	printTable(all, column{"Pod's peak memory, MiB", 0, func(t *trial) float64 { return t.memory }})
	return err
}
