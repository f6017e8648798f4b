package image

import (
	"archive/tar"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/stretchr/testify/require"
)

type entry struct {
	kind    byte
	mode    int64
	content string
}

func written(t *testing.T, images ...Image) string {
	archive := filepath.Join(t.TempDir(), "image.tar")
	require.NoError(t, Write(archive, images...))
	return archive
}

// read returns an image's configuration and its files. A link's content is its target.
func read(t *testing.T, archive, imageName string) (*v1.ConfigFile, map[string]entry) {
	tag, err := name.NewTag(imageName)
	require.NoError(t, err)
	image, err := tarball.ImageFromPath(archive, &tag)
	require.NoError(t, err)
	config, err := image.ConfigFile()
	require.NoError(t, err)
	layers, err := image.Layers()
	require.NoError(t, err)
	require.Len(t, layers, 1)
	layer, err := layers[0].Uncompressed()
	require.NoError(t, err)
	defer func() { require.NoError(t, layer.Close()) }()
	return config, entries(t, tar.NewReader(layer))
}

func entries(t *testing.T, layer *tar.Reader) map[string]entry {
	files := map[string]entry{}
	for {
		header, err := layer.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		require.NoError(t, err)
		content, err := io.ReadAll(layer)
		require.NoError(t, err)
		files[header.Name] = entry{header.Typeflag, header.Mode, string(content) + header.Linkname}
	}
}

func TestEachKindOfFileIsWritten(t *testing.T) {
	source := filepath.Join(t.TempDir(), "tool")
	require.NoError(t, os.WriteFile(source, []byte("code"), 0o600))
	_, files := read(t, written(t, Image{Name: "tools:1", Files: []File{
		Folder("tmp", 0o1777), Text("tmp/note", 0o640, "text"), Program("tool", source), Link("alias", "tool"),
	}}), "tools:1")
	require.Equal(t, map[string]entry{
		"tmp/":     {tar.TypeDir, 0o1777, ""},
		"tmp/note": {tar.TypeReg, 0o640, "text"},
		"tool":     {tar.TypeReg, 0o755, "code"},
		"alias":    {tar.TypeSymlink, 0o777, "tool"},
	}, files)
}

func TestImagesInOneArchiveKeepTheirNamesAndSettings(t *testing.T) {
	archive := written(t,
		Image{Name: "localhost/native:1", Config: v1.Config{WorkingDir: "/data"}},
		Image{Name: "other:v2-dirty", Arch: "riscv64"},
	)
	manifest, err := tarball.LoadManifest(func() (io.ReadCloser, error) { return os.Open(archive) })
	require.NoError(t, err)
	require.ElementsMatch(t, []string{"localhost/native:1", "other:v2-dirty"}, append(manifest[0].RepoTags, manifest[1].RepoTags...))

	native, _ := read(t, archive, "localhost/native:1")
	require.Equal(t, "linux/"+runtime.GOARCH, native.Platform().String())
	require.Equal(t, "/data", native.Config.WorkingDir)
	other, _ := read(t, archive, "other:v2-dirty")
	require.Equal(t, "linux/riscv64", other.Platform().String())
}

func TestABadImageIsRefusedAndNothingIsWritten(t *testing.T) {
	for title, c := range map[string]struct {
		image Image
		want  string
	}{
		"latest":          {Image{Name: "tools:latest"}, "not latest"},
		"no tag":          {Image{Name: "tools"}, "not latest"},
		"only a port":     {Image{Name: "localhost:5000/tools"}, "not latest"},
		"capitals":        {Image{Name: "IMAGE:1"}, "repository can only contain"},
		"missing program": {Image{Name: "tools:1", Files: []File{Program("bin/tool", "absent")}}, "adding /bin/tool: open absent"},
	} {
		t.Run(title, func(t *testing.T) {
			archive := filepath.Join(t.TempDir(), "image.tar")
			require.ErrorContains(t, Write(archive, c.image), c.want)
			require.NoFileExists(t, archive)
		})
	}
}
