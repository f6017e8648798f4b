package cli_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
)

// answersOrRefuses holds for any input: a result on standard output, or else an error that names the input.
// A file of several jobs or tasks may give both.
func answersOrRefuses(t *testing.T, got result) {
	if got.code == 0 {
		require.NotEmpty(t, got.stdout)
		return
	}
	require.Equal(t, 1, got.code)
	require.Contains(t, got.stderr, "standard input: ")
}

func FuzzRender(f *testing.F) {
	for _, name := range []string{"horovod", "elastic-pod-template", "v0-elastic"} {
		f.Add(string(fixtures.Read(f, "testdata", "templates", name+".json")))
		f.Add(text(proto.Marshal(fixtures.Template(f, name))))
	}
	f.Add(string(fixtures.Read(f, "examples", "torchrun_task.yaml")))
	f.Add("{type: mpi, config: {flyte-elastic/min-workers: '1'}, custom: {numWorkers: 2, numLauncherReplicas: 1}, container: {image: a, args: [horovodrun, -np=2, --verb, x]}}")
	f.Fuzz(func(t *testing.T, content string) { answersOrRefuses(t, run(t, content, "render", "-")) })
}

func FuzzExplain(f *testing.F) {
	f.Add(`{kind: List, items: [{kind: PyTorchJob, metadata: {name: j, uid: u}, spec: {pytorchReplicaSpecs: {Master: {}, Worker: {replicas: 1}}},
		status: {conditions: [{type: Failed, status: "True"}]}},
		{kind: Pod, metadata: {name: j-master-0, ownerReferences: [{name: j, uid: u, controller: true}]},
		status: {phase: Failed, containerStatuses: [{name: pytorch, state: {terminated: {exitCode: 1, message: Traceback}}}]}}]}`)
	f.Fuzz(func(t *testing.T, content string) { answersOrRefuses(t, run(t, content, "explain", "-f", "-")) })
}
