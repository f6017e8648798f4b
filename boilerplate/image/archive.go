// Package image writes container images from local files, with no container engine and no base image.
package image

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"runtime"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// Image describes a Linux image of one layer.
type Image struct {
	// Name is REPOSITORY:TAG. The tag may not be latest, which a node would not pull again after an upgrade.
	Name string
	// Arch is the GOARCH of the programs. It defaults to this machine's.
	Arch   string
	Config v1.Config
	// Files have paths without a leading slash, and come after their folders.
	Files []File
}

// Write saves images in one archive, which `docker load` and `ctr images import` read.
func Write(archive string, images ...Image) error {
	tagged := map[name.Tag]v1.Image{}
	for _, image := range images {
		tag, err := parseName(image.Name)
		if err == nil {
			tagged[tag], err = image.build()
		}
		if err != nil {
			return fmt.Errorf("image %q: %w", image.Name, err)
		}
	}
	return tarball.MultiWriteToFile(archive, tagged)
}

func parseName(text string) (name.Tag, error) {
	tag, err := name.NewTag(text)
	if err == nil && tag.TagStr() == name.DefaultTag {
		return tag, errors.New("its tag must be a version, and not latest")
	}
	return tag, err
}

func (i Image) build() (v1.Image, error) {
	layer, err := newLayer(i.Files)
	if err != nil {
		return nil, err
	}
	base, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: cmp.Or(i.Arch, runtime.GOARCH), Config: i.Config, RootFS: v1.RootFS{Type: "layers"},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layer)
}

// newLayer compresses the files itself, so that only their compressed form is held in memory.
func newLayer(files []File) (v1.Layer, error) {
	var packed bytes.Buffer
	packer, err := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(writeFiles(packer, files), packer.Close()); err != nil {
		return nil, err
	}
	return tarball.LayerFromOpener(func() (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(packed.Bytes())), nil
	})
}
