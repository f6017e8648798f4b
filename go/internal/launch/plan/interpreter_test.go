package plan_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
)

// withVolumes is a task with the container in YAML, a claim at /nfs and at /data, an emptyDir and a secret.
func withVolumes(t *testing.T, container string, edits ...fixtures.Edit) given {
	var pod corev1.PodSpec
	require.NoError(t, yaml.UnmarshalStrict([]byte(`
containers: [{name: primary, image: fit, `+container+`}]
volumes: [{name: nfs, persistentVolumeClaim: {claimName: a}}, {name: data, persistentVolumeClaim: {claimName: b}},
  {name: scratch, emptyDir: {}}, {name: keys, secret: {secretName: keys}}]`), &pod))
	for _, volume := range pod.Volumes {
		pod.Containers[0].VolumeMounts = append(pod.Containers[0].VolumeMounts, corev1.VolumeMount{Name: volume.Name, MountPath: "/" + volume.Name})
	}
	return task(base, append(edits, fixtures.PodSpec(func(spec *corev1.PodSpec) { *spec = pod }))...)
}

func TestWhatTheStoreTakesForItsInterpreter(t *testing.T) {
	for container, want := range map[string]string{
		`command: [torchrun, /data/fit.py], workingDir: /data`:                                         "",
		`command: [/nfsx/bin/torchrun]`:                                                                "",
		`command: [sh, -c, "cd /data; cp /nfs/a .; OUT=/data torchrun fit.py"]`:                        "",
		`command: [sh, -c, "git clone https://x/y && cd y && torchrun fit.py"]`:                        "",
		`command: [conda, run, -n, deep, torchrun], workingDir: /data`:                                 "",
		`command: [torchrun], env: [{name: LD_LIBRARY_PATH, value: /nfs}, {name: HOME, value: /data}]`: "LD_LIBRARY_PATH HOME",
		`command: [torchrun], env: [{name: PATH, value: "/nfs/bin:/bin"}, {name: LR, value: /data}]`:   "/nfs PATH",
		`command: [torchrun], env: [{name: E, value: /nfs}, {name: PYTHONPATH, value: $(E)/lib}]`:      "/nfs E PYTHONPATH",
		`command: [$(E)/bin/torchrun], env: [{name: E, value: /nfs/e}]`:                                "/nfs E",
		`command: [.venv/bin/python, fit.py], workingDir: /nfs`:                                        "/nfs",
		`command: [conda, run, -p, /nfs/e, torchrun, /data/fit.py]`:                                    "/nfs",
		`command: [uv, run, --project=/nfs/p, torchrun]`:                                               "/nfs",
		`command: [poetry, run, torchrun], workingDir: /nfs/p`:                                         "/nfs",
		`command: [sh, -c, "cd /nfs && . e/bin/activate && torchrun /data/fit.py"]`:                    "/nfs",
		`command: [sh, -c, 'eval "$(/nfs/bin/conda shell.bash hook)"; conda activate e; torchrun']`:    "/nfs",
		`command: [sh, -c, ". $E/bin/activate; torchrun"], env: [{name: E, value: /nfs/e}]`:            "/nfs E",
		`command: [torchrun], volumeMounts: [{name: nfs, mountPath: /opt/conda}]`:                      "/opt/conda",

		`command: [/data/e/bin/torchrun], volumeMounts: [{name: nfs, mountPath: /data/e, subPathExpr: $(V)}], env: [{name: V, value: a}]`: "/data/e V",
		`command: [torchrun], env: [{name: PATH, value: "/nfs/nvidia/bin:/data/cuda-12.4/bin:/bin"}]`:                                     "PATH",
		`command: [uv, run, torchrun], envFrom: [{configMapRef: {name: uv}}, {secretRef: {name: keys}}]`:                                  "uv",
	} {
		t.Run(container, func(t *testing.T) {
			p := withVolumes(t, container).mustPlan(t)
			var got []string
			for _, mount := range p.Torch.Interpreter.Mounts {
				got = append(got, mount.MountPath)
			}
			require.Len(t, p.Torch.Interpreter.Volumes, len(got))
			for _, variable := range p.Torch.Interpreter.Env {
				got = append(got, variable.Name)
			}
			for _, source := range p.Torch.Interpreter.EnvFrom {
				got = append(got, source.ConfigMapRef.Name)
			}
			require.Equal(t, want, strings.Join(got, " "))
			require.Empty(t, p.Warnings)
		})
	}
}

func TestAnInterpreterThatTheStoreCannotHave(t *testing.T) {
	for container, keepsStore := range map[string]bool{
		`command: [/scratch/e/bin/torchrun]`:                                       false,
		`command: [sh, -c, ". /scratch/e/bin/activate; torchrun"]`:                 true,
		`command: [uv, run, torchrun], workingDir: /scratch`:                       false,
		`command: [sh, -c, "python3 -m venv /e && . /e/bin/activate && torchrun"]`: true,
		`command: [sh, -c, "pip install torch==2.8 && torchrun"]`:                  true,
		`command: [sh, -c, "pip install -r requirements.txt && torchrun"]`:         true,
		`command: [sh, -c, ". /keys/env.sh; torchrun"]`:                            true,
		`command: [sh, -c, "git clone https://x/y && cd y && uv run torchrun"]`:    true,
		`command: [./fit.sh]`: true,

		`command: [uv, run, torchrun], env: [{name: UV_INDEX, valueFrom: {secretKeyRef: {name: a, key: b}}}]`: true,
	} {
		t.Run(container, func(t *testing.T) {
			p := withVolumes(t, container).mustPlan(t)
			require.Equal(t, keepsStore, p.Terms.Store)
			require.Empty(t, p.Torch.Interpreter.Volumes)
			require.Empty(t, p.Torch.Interpreter.Env)
			require.Len(t, p.Warnings, 1)
			require.Contains(t, p.Warnings[0], "flyte-elastic/rendezvous-image")

			p = withVolumes(t, container, fixtures.Options("spares=1")).mustPlan(t)
			require.True(t, p.Terms.Store)
			require.Len(t, p.Warnings, 2, "one is about the spare")

			p = withVolumes(t, container, fixtures.Options("rendezvous-image=torch")).mustPlan(t)
			require.True(t, p.Terms.Store)
			require.Empty(t, p.Warnings)

			require.Empty(t, withVolumes(t, container, elastic("maxReplicas: 2")).mustPlan(t).Warnings)
		})
	}
}
