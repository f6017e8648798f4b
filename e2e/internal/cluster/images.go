package cluster

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
)

// The images hold little but busybox. The environments, the host's C library and the code are mounted into every
// container, so an image only chooses among them with its PATH.
const (
	// TorchImage has torch, flytekit, the examples and the test tasks.
	TorchImage = "localhost/torch:1"
	// BareImage has no Python.
	BareImage = "localhost/bare:1"
	// deliveryImage stands in for kubectl-delivery: it hands the launcher kubectl, once the workers run.
	deliveryImage = "localhost/kubectl-delivery:1"
)

type imageConfig struct {
	Env, Cmd   []string
	WorkingDir string
}

func (c *Cluster) images() map[string]imageConfig {
	path := "PATH=" + c.Env("torch") + "/bin:" + c.Env("openmpi") + "/bin:" + c.Env("horovod") + "/bin:/bin"
	deliver := `ln -s "$(command -v kubectl)" "$TARGET_DIR" && for pod in $(cut -d' ' -f1 /etc/mpi/hostfile); do
		until kubectl wait "pod/$pod" --for=condition=Ready; do sleep 1; done; done`
	return map[string]imageConfig{
		TorchImage:    {Env: []string{path, "PYTHONPATH=/code/examples:/code/tasks", "OMP_NUM_THREADS=1", "HOME=/tmp", "USER=trainer"}, WorkingDir: "/data"},
		BareImage:     {Env: []string{"PATH=/bin"}, Cmd: []string{"sleep", "365d"}},
		deliveryImage: {Env: []string{"PATH=" + c.Env("kubernetes") + "/bin:/bin"}, Cmd: []string{"sh", "-c", deliver}},
	}
}

// writeRuntimeSpec adds the mounts to containerd's default for every container.
func (c *Cluster) writeRuntimeSpec(ctx context.Context) error {
	text, err := output(ctx, "", "ctr", "oci", "spec")
	if err != nil {
		return err
	}
	var spec map[string]any
	if err := json.Unmarshal([]byte(text), &spec); err != nil {
		return err
	}
	process, _ := spec["process"].(map[string]any)
	delete(process, "rlimits")
	mounts, _ := spec["mounts"].([]any)
	for _, mount := range [][3]string{
		{"/usr/lib", "/usr/lib", "ro"},
		{"/usr/lib64", "/usr/lib64", "ro"},
		{c.Env(""), c.Env(""), "ro"},
		{c.Checkout("examples"), "/code/examples", "ro"},
		{c.Checkout("e2e", "tasks"), "/code/tasks", "ro"},
		{c.Data(), "/data", "rw"},
	} {
		if _, err := os.Stat(mount[0]); err == nil {
			mounts = append(mounts, map[string]any{"type": "bind", "source": mount[0], "destination": mount[1], "options": []string{"rbind", mount[2]}})
		}
	}
	spec["mounts"] = mounts
	return os.WriteFile(c.home.state("runtime.spec"), mustJSON(spec), 0o644)
}

func (c *Cluster) startRuntime(ctx context.Context) error {
	if err := errors.Join(c.writeRuntimeSpec(ctx), c.start("containerd", "--config=containerd.toml")); err != nil {
		return err
	}
	layer, err := busyboxLayer(ctx)
	if err != nil {
		return err
	}
	var (
		archive  tarball
		manifest []map[string]any
	)
	archive.add(tar.Header{Name: "layer.tar"}, layer)
	for name, config := range c.images() {
		file := fmt.Sprintf("%d.json", len(manifest))
		archive.add(tar.Header{Name: file}, mustJSON(map[string]any{
			"architecture": runtime.GOARCH, "os": "linux", "config": config,
			"rootfs": map[string]any{"type": "layers", "diff_ids": []string{fmt.Sprintf("sha256:%x", sha256.Sum256(layer))}},
		}))
		manifest = append(manifest, map[string]any{"Config": file, "RepoTags": []string{name}, "Layers": []string{"layer.tar"}})
	}
	archive.add(tar.Header{Name: "manifest.json"}, mustJSON(manifest))
	content, err := archive.close()
	if err := errors.Join(err, os.WriteFile(c.home.state("images.tar"), content, 0o644)); err != nil {
		return err
	}
	return c.await(ctx, "containerd", func(ctx context.Context) error {
		_, err := output(ctx, c.home.state(""), "ctr", "--namespace=k8s.io", "images", "import", "images.tar")
		return err
	})
}

func busyboxLayer(ctx context.Context) ([]byte, error) {
	busybox, err := os.ReadFile(firstOnPath("busybox"))
	if err != nil {
		return nil, fmt.Errorf("reading busybox: %w", err)
	}
	shell, err := os.ReadFile("/bin/sh")
	if err != nil {
		return nil, err
	}
	applets, err := output(ctx, "", "busybox", "--list")
	if err != nil {
		return nil, err
	}
	var layer tarball
	for _, folder := range []string{"etc/", "tmp/", "usr/", "usr/bin/"} {
		layer.add(tar.Header{Name: folder, Typeflag: tar.TypeDir, Mode: 0o1777}, nil)
	}
	for _, name := range []string{"bin", "lib", "lib64"} {
		layer.add(tar.Header{Name: name, Typeflag: tar.TypeSymlink, Linkname: "usr/" + name}, nil)
	}
	layer.add(tar.Header{Name: "etc/passwd", Mode: 0o644}, []byte("root:x:0:0::/tmp:/bin/sh\n"))
	layer.add(tar.Header{Name: "etc/nsswitch.conf", Mode: 0o644}, []byte("hosts: files dns\n"))
	// The operator's init container counts on Alpine 3.10's nslookup, which succeeds if any search domain has the
	// name. This busybox's wants all of them to, and its shell would pass over a replacement.
	programs := map[string][]byte{"busybox": busybox, "sh": shell, "nslookup": []byte("#!/bin/sh\nbusybox nslookup \"$1\" | grep ^Name:\n")}
	for name, content := range programs {
		layer.add(tar.Header{Name: "usr/bin/" + name, Mode: 0o755}, content)
	}
	for applet := range strings.FieldsSeq(applets) {
		if programs[applet] == nil {
			layer.add(tar.Header{Name: "usr/bin/" + applet, Typeflag: tar.TypeSymlink, Linkname: "busybox"}, nil)
		}
	}
	return layer.close()
}

// tarball builds an archive in memory, and keeps its errors for close.
type tarball struct {
	content bytes.Buffer
	writer  *tar.Writer
	err     error
}

func (t *tarball) add(header tar.Header, content []byte) {
	if t.writer == nil {
		t.writer = tar.NewWriter(&t.content)
	}
	header.Size = int64(len(content))
	t.err = errors.Join(t.err, t.writer.WriteHeader(&header))
	_, err := t.writer.Write(content)
	t.err = errors.Join(t.err, err)
}

func (t *tarball) close() ([]byte, error) {
	err := errors.Join(t.err, t.writer.Close())
	return t.content.Bytes(), err
}

func mustJSON(value any) []byte {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return text
}
