package plan_test

import (
	"strings"
	"testing"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/plan"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
)

// running is a 2:4 task with 3 restarts. A line that starts with "$ " is a shell's script.
func running(line string, edits ...fixtures.Edit) given {
	words := strings.Fields(line)
	if script, inShell := strings.CutPrefix(line, "$ "); inShell {
		words = []string{"bash", "-ec", script}
	}
	size := elastic("minReplicas: 2, maxReplicas: 4, maxRestarts: 3, nprocPerNode: 8")
	return task("torchrun-container", append([]fixtures.Edit{size, fixtures.Command(words, nil)}, edits...)...)
}

func variable(name, value string) fixtures.Edit {
	return func(_ testing.TB, t *core.TaskTemplate) {
		t.GetContainer().Env = append(t.GetContainer().Env, &core.KeyValuePair{Key: name, Value: value})
	}
}

func TestTorchrunSettingsThatContradictTheTemplate(t *testing.T) {
	static := fixtures.Custom("workers: 2")
	for want, c := range map[string]struct {
		given
		replaces bool
	}{
		"--nnodes 2 overrides the template's nnodes, 2:4":   {running("torchrun --nnodes 2 fit.py"), true},
		"--nproc_per_node=gpu overrides":                    {running("torchrun -r 3 -m --nproc_per_node=gpu fit"), true},
		"--max_restarts=0 overrides":                        {running("python -u -m torch.distributed.run --no_python --max_restarts=0 fit"), false},
		"--max-r 1 overrides":                               {running("uv run torchrun --max-r 1 fit.py"), true},
		"--rdzv_backend static overrides":                   {running("$ cd /x && torchrun \\\n --rdzv_backend 'static' fit.py"), false},
		"--nnodes 5 overrides":                              {running(`$ N=5; FLAGS="--nnodes $N --tee 3"; torchrun $FLAGS fit.py`), true},
		"--nnodes=6 overrides":                              {running(`$ FLAGS=(--tee 3 --nnodes=6); torchrun "${FLAGS[@]}" fit.py`), true},
		"--nnodes=7 overrides":                              {running("torchrun --nnodes=$(N) fit.py", variable("N", "7")), true},
		"PET_MAX_RESTARTS=0 overrides":                      {running("$ export PET_MAX_RESTARTS=0; torchrun fit.py"), false},
		"PET_NNODES=1 overrides":                            {running("env PET_NNODES=1 torchrun fit.py"), true},
		"PET_MAX_RESTARTS=0 has no effect":                  {running("torchrun fit.py", variable("PET_MAX_RESTARTS", "0")), true},
		"PET_RDZV_ENDPOINT=etcd:2379 has no effect":         {running("torchrun fit.py", variable("PET_RDZV_ENDPOINT", "etcd:2379")), true},
		"with PET_STANDALONE=1 each pod":                    {running("torchrun fit.py", variable("PET_STANDALONE", "1")), false},
		"with PET_RDZV_ENDPOINT=[::1]:1 each pod":           {running("$ PET_RDZV_ENDPOINT=[::1]:1 torchrun fit.py"), false},
		"with --rdzv-endpoint 127.0.0.1 each pod":           {running("torchrun --rdzv-endpoint 127.0.0.1 fit.py"), false},
		"with --standalone each pod":                        {running("./fit.sh --standalone"), false},
		"needs MASTER_ADDR":                                 {running("$ torchrun --rdzv_endpoint=$MASTER_ADDR:1 fit.py"), true},
		"--nnodes=$WORLD_SIZE needs WORLD_SIZE":             {running("$ torchrun --nnodes=$WORLD_SIZE --node_rank=$RANK fit.py"), true},
		"--rdzv_id=$RANDOM differs in each pod":             {running("$ torchrun --rdzv_id=$RANDOM fit.py"), true},
		"--rdzv-id fit-$(date +%s) differs":                 {running(`$ ID=fit-$(date +%s); torchrun --rdzv-id "$ID" fit.py`), true},
		"replaces all of rendezvous-conf":                   {running("torchrun --rdzv-conf a=1 fit.py", fixtures.Options("rendezvous-conf=b=2")), true},
		"gives all attempts one run id":                     {running("torchrun --rdzv-id 1 fit.py", fixtures.Options("rendezvous=store:1")), true},
		"overrides the template's number of pods, 3":        {running("torchrun --nnodes=2 fit.py", static), false},
		"with --master_addr=localhost each pod":             {running("torchrun --master_addr=localhost fit.py", static), false},
		"--node_rank=0 gives every pod the same rank":       {running("torchrun --node_rank=0 fit.py", static), false},
		"--max-restarts=0 overrides the template's max_res": {running("torchrun --max-restarts=0 fit.py", fixtures.Options("retry-policy=replica")), true},
	} {
		t.Run(want, func(t *testing.T) {
			p := c.mustPlan(t)
			require.Len(t, p.Warnings, 1)
			require.Contains(t, p.Warnings[0], want)
			require.Equal(t, c.replaces, p.Terms.Replace)
		})
	}
}

func TestTorchrunSettingsThatAgree(t *testing.T) {
	for line, want := range map[string]plan.Layout{
		"torchrun --nnodes 2:4 --max_restarts 3 --rdzv_backend c10d --nproc-per-node=8 fit.py": plan.LayoutDedicated,
		"torchrun -m fit --standalone --rdzv-endpoint localhost --nnodes 1":                    plan.LayoutDedicated,
		"$ torchrun --nnodes=$PET_NNODES --max-restarts ${R:-0} fit.py # --standalone":         plan.LayoutDedicated,
		`$ E=$PET_RDZV_ENDPOINT; torchrun --rdzv-endpoint "$E" fit.py`:                         plan.LayoutDedicated,
		"$ PET_STANDALONE=0 torchrun fit.py":                                                   plan.LayoutDedicated,
		"$ torchrun --rdzv-id=$RANDOM_SEED fit.py":                                             plan.LayoutDedicated,
		"torchrun --rdzv-id=$RANDOM fit.py":                                                    plan.LayoutDedicated,
		"python fit.py --nnodes 1":                                                             plan.LayoutDedicated,
		"torchrun --rdzv-backend etcd-v2 --rdzv-endpoint etcd:2379 fit.py":                     plan.LayoutOwn,
		"$ torchrun $FLAGS --rdzv-endpoint etcd:2379 fit.py":                                   plan.LayoutOwn,
		"python launch.py --rdzv_endpoint=etcd:2379":                                           plan.LayoutOwn,
	} {
		t.Run(line, func(t *testing.T) {
			p := running(line).mustPlan(t)
			require.Empty(t, p.Warnings)
			require.Equal(t, want, p.Torch.Layout)
		})
	}
	require.Empty(t, running("$ torchrun --nnodes=$WORLD_SIZE --rdzv-id=$RANDOM fit.py", fixtures.Custom("workers: 2")).mustPlan(t).Warnings)
	require.Empty(t, running("torchrun --standalone --nnodes=1 fit.py", elastic("maxReplicas: 1")).mustPlan(t).Warnings)
}

func TestTheRuntimePromisesNothingToALaunchForOneNode(t *testing.T) {
	require.Contains(t, running("torchrun --nnodes=1 fit.py").withRuntime().mustPlan(t).Survives(), "may not outlive")
	require.Contains(t, running("torchrun --nnodes=2:9 fit.py").withRuntime().mustPlan(t).Survives(), "The task outlives")
}

func TestLaunchersThatKnowOfNoOtherPod(t *testing.T) {
	for line, launcher := range map[string]string{
		"deepspeed --num_gpus 8 fit.py":                      "deepspeed",
		"deepspeed fit.py --hostfile h":                      "deepspeed",
		"$ cd /app && uv run deepspeed --num_gpus $N fit.py": "deepspeed",
		"python -m deepspeed.launcher.runner fit.py":         "deepspeed.launcher.runner",
		"mpirun -np 8 python fit.py":                         "mpirun",
		"horovodrun -np 8 python fit.py":                     "horovodrun",
		"composer -n 8 fit.py":                               "composer",
		"colossalai run --nproc_per_node 8 fit.py":           "colossalai",
		"fabric run --devices 8 fit.py":                      "fabric",
		"fabric run --num_nodes=1 fit.py":                    "fabric",
		"deepspeed --hostfile=/job/hosts --no_ssh fit.py":    "",
		"$ deepspeed $FLAGS fit.py":                          "",
		"fabric run --num-nodes 2 fit.py":                    "",
		"accelerate launch --config_file a.yaml fit.py":      "",
		"torchrun fit.py --strategy deepspeed":               "",
		"conda run -n deepspeed python fit.py":               "",
		"$ pip install deepspeed && python fit.py deepspeed": "",
	} {
		t.Run(line, func(t *testing.T) {
			p := running(line).withRuntime().mustPlan(t)
			warnings := strings.Join(p.Warnings, "\n")
			if launcher == "" {
				require.NotContains(t, warnings+p.Survives(), "never meet")
				return
			}
			require.Contains(t, warnings, launcher+" starts ranks in its own pod only, so the pods never meet")
			require.Regexp(t, "^The task does not outlive .*torchrun", p.Survives())
		})
	}
	require.Empty(t, running("deepspeed fit.py", elastic("minReplicas: 1, maxReplicas: 1")).mustPlan(t).Warnings)
}
