//go:build e2e

package loopback

import (
	"slices"
	"testing"
)

// A pause is from the last step to the next, less one step. With one cache for all pods, the spare is as a survivor is.
func BenchmarkPauseOfACompiledModel(b *testing.B) {
	const stepSeconds = 0.5
	for _, cache := range []string{"own", "shared"} {
		b.Run("cache="+cache, func(b *testing.B) {
			task, j := forEpochs("unsaved_loop.py compiled", 100, "TORCHINDUCTOR_COMPILE_THREADS=1"), onNewestTorch(b).ask("slow")
			if task.spares = 1; cache == "shared" {
				task.env = append(task.env, "TORCHINDUCTOR_CACHE_DIR="+j.file("cache"))
			}
			j.start(task).evict(j.stepsOf(0, 1, 30)[0].Pod)
			second := j.stepsOf(0, 2, 2)[1]
			steps := j.notes("steps-0")
			last := steps[slices.IndexFunc(steps, func(n note) bool { return n.Restarts > 0 })-1]
			b.ReportMetric(second.Time-last.Time-2*stepSeconds, "s/pause")
			b.ReportMetric(0, "ns/op")
		})
	}
}
