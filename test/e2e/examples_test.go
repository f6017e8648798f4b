//go:build e2e

package e2e

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flytestdlib/storage"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"sigs.k8s.io/yaml"

	"github.com/flyte-elastic/flyte-elastic/test/internal/cluster"
	"github.com/flyte-elastic/flyte-elastic/test/internal/training"
	"github.com/flyte-elastic/flyte-elastic/test/workflows"
)

// exampleSteps must outlast the replacement of a worker. An example cannot be held back, and the runtime barely pauses it.
const exampleSteps = 2000

// example is a run of one of examples/, which shows its progress only through its checkpoint in S3.
type example struct{ *scenario }

func (on platform) startExample(t *testing.T, task training.Task, steps int) example {
	t.Helper()
	e := example{on.prepare(t, nil)}
	inputs := map[string]any{"steps": steps, "checkpoint": e.checkpoint().String()}
	require.NoError(t, e.Submit(t.Context(), task, workflows.Execution{Inputs: inputs}))
	return e
}

func flytekitExample(command []string) training.Task {
	return training.Task{
		Launcher: training.Flytekit, Min: 2, Max: 3, MaxRestarts: 10, Command: command,
		Edit: func(template *core.TaskTemplate) {
			template.Interface.Inputs = training.Variables(map[string]core.SimpleType{"steps": core.SimpleType_INTEGER, "checkpoint": core.SimpleType_STRING})
		},
	}
}

func (e example) checkpoint() storage.DataReference {
	return storage.DataReference(cluster.RawBucket + "/models/" + e.Name + ".pt")
}

// saved identifies the latest checkpoint, and is empty before the first.
func (e example) saved() string {
	head, err := local.Blobs.Head(e.t.Context(), e.checkpoint())
	require.NoError(e.t, err)
	return head.Etag()
}

func (e example) awaitSave() {
	e.t.Helper()
	before := e.saved()
	e.await("a new checkpoint", func() bool { return e.saved() != before })
}

// outlive evicts one worker after another, each as soon as training has gone on from the last.
func (e example) outlive(evictions int) {
	e.t.Helper()
	for i := range evictions {
		e.awaitSave()
		worker := fmt.Sprint("worker-", i%3)
		at := e.evict(e.pod(worker))
		e.awaitEvent("the replacement of "+worker, func(event cluster.Event) bool {
			return event.Received.After(at) && strings.Contains(training.Describe(event), worker+" joined as a replacement")
		})
	}
	e.awaitSave()
	e.succeeds(0)
	require.NotContains(e.t, e.timeline(), "Flyte checkpoint", "it has none that a restart could discard")
}

func TestTheFlytekitExampleOutlivesFiveEvictions(t *testing.T) {
	notInSmokeTest(t)
	withoutRuntime.startExample(t, flytekitExample(training.PyflyteExecute("flytekit_task", "fit")), exampleSteps).outlive(5)
}

// unpacking uploads the examples as the package "project", and returns the start of a command that downloads them.
func unpacking(t *testing.T) []string {
	t.Helper()
	source, folder := os.DirFS(local.Checkout("examples")), t.TempDir()
	require.NoError(t, os.CopyFS(filepath.Join(folder, "project"), source))
	archive, err := exec.CommandContext(t.Context(), "tar", "-cz", "-C", folder, "project").Output()
	require.NoError(t, err)
	distribution := cluster.MetadataBucket + "/code/" + newName() + ".tar.gz"
	require.NoError(t, local.Blobs.WriteRaw(t.Context(), storage.DataReference(distribution), int64(len(archive)), storage.Options{}, bytes.NewReader(archive)))
	return []string{"pyflyte-fast-execute", "--additional-distribution", distribution, "--dest-dir", ".", "--"}
}

func TestFastRegistration(t *testing.T) {
	notInSmokeTest(t)
	outlivesAnEvictionUnderFastRegistration(t, withoutRuntime)
}

// With pyflyte run, the task's module comes from the blob store, and another process stands before flytekit's.
func outlivesAnEvictionUnderFastRegistration(t *testing.T, on platform) {
	on.startExample(t, flytekitExample(append(unpacking(t), training.PyflyteExecute("project.flytekit_task", "fit")...)), exampleSteps).outlive(1)
}

func TestTheTorchrunExample(t *testing.T) {
	notInSmokeTest(t)
	text, err := os.ReadFile(local.Checkout("examples", "torchrun_task.yaml"))
	require.NoError(t, err)
	text, err = yaml.YAMLToJSON(text)
	require.NoError(t, err)
	e := withOperator.startExample(t, training.Task{Edit: func(template *core.TaskTemplate) {
		proto.Reset(template)
		require.NoError(t, protojson.Unmarshal(text, template))
		template.GetContainer().Image = cluster.TorchImage
	}}, 20)
	e.succeeds(0)
	require.NotEmpty(t, e.saved())
}

// hasStartedOver looks for the name that Lightning gives a checkpoint when it does not know the one that is there.
func (e example) hasStartedOver() bool {
	head, err := local.Blobs.Head(e.t.Context(), storage.DataReference(cluster.RawBucket+"/models/"+e.Name+"/last-v1.ckpt"))
	require.NoError(e.t, err)
	return head.Exists()
}

// hasFrameworkCheckpoint looks for Lightning's in S3, and for the Trainer's on the volume.
func (e example) hasFrameworkCheckpoint() bool {
	head, err := local.Blobs.Head(e.t.Context(), storage.DataReference(cluster.RawBucket+"/models/"+e.Name+"/last.ckpt"))
	require.NoError(e.t, err)
	onVolume, _ := filepath.Glob(e.File("checkpoint-*"))
	return head.Exists() || len(onVolume) > 0
}
