package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/flyte-elastic/flyte-elastic/boilerplate/image"
)

// The images hold little but busybox. The environments, the host's C library and the code are mounted into every
// container, so an image only chooses among them with its PATH.
const (
	// TorchImage has torch, flytekit, the examples and the test tasks.
	TorchImage = "localhost/torch:1"
	// BareImage has no Python.
	BareImage = "localhost/bare:1"
	// RuntimeImage has the runtime's program, and nothing else.
	RuntimeImage   = "localhost/runtime:1"
	runtimeProgram = "flyte-elastic-runtime"
	// deliveryImage stands in for kubectl-delivery: it hands the launcher kubectl, once the workers run.
	deliveryImage = "localhost/kubectl-delivery:1"
)

type imageConfig = v1.Config

func (c *Cluster) images() map[string]imageConfig {
	path := "PATH=" + c.Env("torch") + "/bin:" + c.Env("openmpi") + "/bin:" + c.Env("horovod") + "/bin:/bin"
	torch := []string{path, "PYTHONPATH=/code/examples:/code/tasks", "OMP_NUM_THREADS=1", "HOME=/tmp", "USER=trainer"}
	deliver := `ln -s "$(command -v kubectl)" "$TARGET_DIR" && for pod in $(cut -d' ' -f1 /etc/mpi/hostfile); do
		until kubectl wait "pod/$pod" --for=condition=Ready; do sleep 1; done; done`
	return map[string]imageConfig{
		TorchImage:    {Env: append(torch, c.variables...), WorkingDir: "/tmp"},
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
		{c.Checkout("test", "e2e", "tasks"), "/code/tasks", "ro"},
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
	files, err := busyboxFiles(ctx)
	if err != nil {
		return err
	}
	images := []image.Image{runtimeImage(RuntimeImage, c.home.bin(""))}
	for name, config := range c.images() {
		images = append(images, image.Image{Name: name, Config: config, Files: files})
	}
	return c.load(ctx, images...)
}

// LoadRuntime makes an image of the runtime's program in a folder, such as that of an earlier release.
func (c *Cluster) LoadRuntime(ctx context.Context, name, folder string) error {
	return c.load(ctx, runtimeImage(name, folder))
}

func runtimeImage(name, folder string) image.Image {
	return image.Image{
		Name: name, Config: imageConfig{User: "65534:65534", Env: []string{"PATH=/bin"}},
		Files: []image.File{image.Folder("bin", 0o755), image.Program("bin/"+runtimeProgram, filepath.Join(folder, runtimeProgram))},
	}
}

func (c *Cluster) load(ctx context.Context, images ...image.Image) error {
	if err := image.Write(c.home.state("images.tar"), images...); err != nil {
		return err
	}
	return c.await(ctx, "containerd", func(ctx context.Context) error {
		_, err := output(ctx, c.home.state(""), "ctr", "--namespace=k8s.io", "images", "import", "images.tar")
		return err
	})
}

func busyboxFiles(ctx context.Context) ([]image.File, error) {
	applets, err := output(ctx, "", "busybox", "--list")
	if err != nil {
		return nil, err
	}
	var files []image.File
	for _, folder := range []string{"etc", "tmp", "usr", "usr/bin"} {
		files = append(files, image.Folder(folder, 0o1777))
	}
	for _, name := range []string{"bin", "lib", "lib64"} {
		files = append(files, image.Link(name, "usr/"+name))
	}
	files = append(files,
		image.Text("etc/passwd", 0o644, "root:x:0:0::/tmp:/bin/sh\n"),
		image.Text("etc/nsswitch.conf", 0o644, "hosts: files dns\n"),
		image.Program("usr/bin/busybox", firstOnPath("busybox")),
		// Fast registration counts on a tar that recognises gzip by itself.
		image.Program("usr/bin/tar", "/bin/tar"),
		// The operator's init container counts on Alpine 3.10's nslookup, which succeeds if any search domain has the
		// name. This busybox's wants all of them to, and its shell would pass over a replacement.
		image.Program("usr/bin/sh", "/bin/sh"),
		image.Text("usr/bin/nslookup", 0o755, "#!/bin/sh\nbusybox nslookup \"$1\" | grep ^Name:\n"),
	)
	for applet := range strings.FieldsSeq(applets) {
		if !slices.Contains([]string{"busybox", "sh", "tar", "nslookup"}, applet) {
			files = append(files, image.Link("usr/bin/"+applet, "busybox"))
		}
	}
	return files, nil
}

func mustJSON(value any) []byte {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return text
}
