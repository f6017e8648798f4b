package plan_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
)

func TestSurvives(t *testing.T) {
	const plain = "torchrun fit.py"
	fixed := elastic("minReplicas: 2, maxReplicas: 2, maxRestarts: 3")
	require.Equal(t, "The task outlives a lost worker up to 3 times, training on with at least 2 of its 4 workers, "+
		"as long as it runs torch 2.8 or later and the job's store pod stays up.", running(plain).mustPlan(t).Survives())
	require.Equal(t, "The task does not outlive a lost worker, which ends the attempt; "+
		`to change that, give nnodes a range such as "2:3" (or set flyte-elastic/retry-policy to replica). `+
		"Or set plugins.elastic.runtime.image in propeller's configuration, which needs no change to the task.", task(base, fixed).mustPlan(t).Survives())
	require.Equal(t, "The task does not outlive a lost worker, which ends the attempt; to change that, set flyte-elastic/retry-policy to auto.",
		task("elastic-2-defaults", fixtures.Options("retry-policy=application")).withRuntime().mustPlan(t).Survives())
	require.NotContains(t, task(base, fixtures.Options("max-replacements=0")).mustPlan(t).Survives(), "runtime.image")

	for want, g := range map[string]given{
		"a spare keeping its size at 2":       running(plain, fixed, fixtures.Options("spares=1")).withRuntime(),
		"joins, as long as it runs torch":     running(plain, fixed, fixtures.Options("spares=2")),
		"pausing until the replacement joins": running(plain, fixed, fixtures.Options("retry-policy=replica")),
		"worker once,":                        running(plain, fixtures.Options("max-replacements=1")),
		"up to 2 times":                       running("torchrun --max-restarts 2 fit.py"),
		"your own rendezvous store stays up.": running(plain, fixtures.Options("rendezvous=store:1")),
		"saved no ctx.checkpoint":             task(base),
		"as long as its launcher stays up":    task("horovod", fixtures.Options("min-workers=2")),
	} {
		t.Run(want, func(t *testing.T) {
			require.Regexp(t, "^The task outlives .*"+want, g.mustPlan(t).Survives())
		})
	}
	for want, g := range map[string]given{
		"that, raise max_restarts above 0.":                 task("elastic-1-to-4"),
		"raise max_restarts above 0 and give nnodes":        task("elastic-2-defaults"),
		`"2:3" and set flyte-elastic/retry-policy to auto.`: running(plain, fixed, fixtures.Options("retry-policy=application")),
		"more than one node":                                task("elastic-1-str"),
		"that, set flyte-elastic/single-node to job.":       task("elastic-1-str").withRuntime(),
		"an elastic task":                                   task("pytorch-2-workers"),
		"mpirun has a fixed world":                          task("mpi"),
		"Horovod with flyte-elastic/min-workers":            task("horovod"),
		"map subtask":                                       {template: base, mapped: true},
		"that, set flyte-elastic/retry-policy to auto.":     task(base, fixtures.Options("retry-policy=application")),
		"that, set flyte-elastic/rendezvous to auto.":       task(base, fixtures.Options("rendezvous=worker-0")),
		"that, raise flyte-elastic/max-replacements":        task(base, fixtures.Options("max-replacements=0")),
		"that, remove --standalone.":                        running("torchrun --standalone fit.py"),
		"that, remove --max-restarts=0.":                    running("torchrun --max-restarts=0 fit.py", fixtures.Options("spares=1")),
		"to change that, set flyte-elastic/rendezvous-im":   withVolumes(t, "command: [/scratch/e/bin/torchrun]"),
	} {
		t.Run(want, func(t *testing.T) {
			sentence := g.mustPlan(t).Survives()
			require.True(t, strings.HasPrefix(sentence, "The task does not outlive"), sentence)
			require.Contains(t, sentence, want)
		})
	}
}

func TestAContradictedJobIsPromisedNothing(t *testing.T) {
	for _, flag := range []string{
		"--nnodes=8", "--nnodes=4", "--nnodes=1", "--nnodes=$WORLD_SIZE",
		"--rdzv_backend=etcd", "--rdzv_endpoint=$MASTER_ADDR:29500", "--rdzv_id=$RANDOM",
	} {
		require.Equal(t, "The task may not outlive a lost worker, since its command contradicts the job; remove "+flag+".",
			running("$ torchrun "+flag+" fit.py").mustPlan(t).Survives())
	}
	require.Regexp(t, "^The task outlives", running("torchrun --nnodes=2:4 --nproc-per-node=4 fit.py").mustPlan(t).Survives())
}
