package cli_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"strings"
	"testing"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/admin"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
)

type member struct{ name, content string }

func packagedTask(t *testing.T, name, template string, edits ...fixtures.Edit) member {
	task := fixtures.Template(t, template, edits...)
	task.Id = &core.Identifier{ResourceType: core.ResourceType_TASK, Name: name}
	return member{"0_" + name + "_1.pb", text(proto.Marshal(&admin.TaskSpec{Template: task}))}
}

func gzipped(t *testing.T, content string) string {
	var file bytes.Buffer
	writer := gzip.NewWriter(&file)
	_, err := writer.Write([]byte(content))
	require.NoError(t, err)
	require.NoError(t, writer.Close())
	return file.String()
}

func tarball(t *testing.T, members ...member) string {
	var file bytes.Buffer
	archive := tar.NewWriter(&file)
	for _, m := range members {
		require.NoError(t, archive.WriteHeader(&tar.Header{Name: m.name, Size: int64(len(m.content))}))
		_, err := archive.Write([]byte(m.content))
		require.NoError(t, err)
	}
	require.NoError(t, archive.Close())
	return gzipped(t, file.String())
}

func TestAPackageRendersItsDistributedTasks(t *testing.T) {
	fit, tune := packagedTask(t, "train.fit", "elastic-2-to-4-gpu"), packagedTask(t, "train.tune", "horovod")
	file := tarball(t,
		tune,
		member{"fast66d7.tar.gz", strings.Repeat("x", 9<<20)},
		packagedTask(t, "train.prepare", "elastic-1-int"),
		member{"3_train.wf_2.pb", "a workflow"},
		member{"./._" + fit.name, "macOS attributes"},
		fit,
	)
	render := func(content, format string) string {
		got := run(t, content, "render", "--set", "quorum-timeout=7m", "-o", format, "-")
		require.Zero(t, got.code, got.stderr)
		return got.stdout
	}
	require.Equal(t, "---\n# task train.fit\n"+render(fit.content, "yaml")+"---\n# task train.tune\n"+render(tune.content, "yaml"), render(file, "yaml"))
	require.Equal(t, render(fit.content, "json")+render(tune.content, "json"), render(file, "json"))
}

func TestAPackagesFaultsAndWarningsNameTheirTask(t *testing.T) {
	mistyped := fixtures.Options("spares=many")
	got := run(t, tarball(t,
		packagedTask(t, "a", "elastic-2-defaults", mistyped), packagedTask(t, "b", "elastic-1-to-4"), packagedTask(t, "c", "elastic-2-defaults", mistyped),
	), "render", "-")
	require.Equal(t, 1, got.code)
	require.Contains(t, got.stdout, "# task b\n")
	for _, line := range []string{"task a: InvalidSpec", "Warning: task b: ", "task c: InvalidSpec"} {
		require.Contains(t, got.stderr, line)
	}
}

func TestABadPackage(t *testing.T) {
	whole := tarball(t, packagedTask(t, "fit", "elastic-2-defaults"))
	large := packagedTask(t, "fit", "torchrun-container", fixtures.Command(nil, []string{strings.Repeat("x", 5<<20)}))
	for name, c := range map[string]struct{ content, cause string }{
		"only plain tasks":   {tarball(t, packagedTask(t, "a", "elastic-1-int")), "no distributed task, of type pytorch or mpi (tasks of other types: 1)"},
		"only source code":   {tarball(t, member{"train.py", "pass"}), "it holds no tasks"},
		"no tarball":         {gzipped(t, "type: pytorch"), "not a whole tarball from pyflyte package"},
		"cut short":          {whole[:len(whole)-4], "not a whole tarball from pyflyte package"},
		"a damaged task":     {tarball(t, member{"0_a_1.pb", "\xff"}), `"0_a_1.pb": it is not a TaskSpec`},
		"one task too large": {tarball(t, member{"0_a_1.pb", strings.Repeat("x", 9<<20)}), "limit of 8 MiB"},
		"too large together": {tarball(t, large, large), "limit of 8 MiB"},
	} {
		t.Run(name, func(t *testing.T) {
			got := run(t, c.content, "render", "-")
			require.Equal(t, result{code: 1, stderr: got.stderr}, got)
			require.Contains(t, got.stderr, c.cause)
		})
	}
}
