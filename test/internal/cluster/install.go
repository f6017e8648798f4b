package cluster

import (
	"context"
	"errors"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// environments pins the conda-forge packages. Horovod needs an older Python than flytekit, and brings MPICH.
var environments = []struct {
	name, packages string
	forMPI         bool
}{
	{name: "kubernetes", packages: "kubernetes-server=1.34.3 kubernetes-node=1.34.3 kubernetes-client=1.34.3 etcd=3.4.16 coredns=1.8.4 cni-plugins=1.3.0 runc=1.4.1"},
	{name: "minio", packages: "minio-server=2025.01.20.14.49.07"},
	{name: "prometheus", packages: "prometheus=2.34.0"},
	{name: "torch", packages: "python=3.11 pytorch-cpu=2.13.0 flytekit=1.16.2 python-kubernetes=35.0.0 lightning=2.6 transformers=5.17 accelerate"},
	{name: "openmpi", packages: "openmpi=4.1", forMPI: true},
	{name: "horovod", packages: "python=3.9 horovod=0.28.1 pytorch=2.1.0=cpu*", forMPI: true},
}

func install(ctx context.Context, home folders, conda string, options Options) error {
	for _, env := range environments {
		if env.forMPI && !options.MPI {
			continue
		}
		if err := installEnvironment(ctx, home, conda, env.name, env.packages); err != nil {
			return err
		}
	}
	if err := installDebian(ctx, home); err != nil {
		return err
	}
	tools := []tool{operatorTool}
	if options.Scheduling {
		tools = append(tools, kwokTool, kueueTool)
	}
	for _, tool := range tools {
		if err := tool.build(ctx, home); err != nil {
			return err
		}
	}
	return buildPrograms(ctx, home, options)
}

// installEnvironment starts afresh unless an install of the same packages ran to its end.
func installEnvironment(ctx context.Context, home folders, conda, name, packages string) error {
	prefix := home.env(name)
	stamp := filepath.Join(prefix, ".installed")
	if installed, _ := os.ReadFile(stamp); string(installed) == packages {
		return nil
	}
	log.Printf("Installing %s from conda-forge into %s", name, prefix)
	if err := errors.Join(os.RemoveAll(prefix), os.Setenv("CONDA_PKGS_DIRS", filepath.Join(home.cache, "packages"))); err != nil {
		return err
	}
	args := append([]string{"create", "--yes", "--quiet", "--prefix", prefix, "--override-channels", "--channel", "conda-forge"}, strings.Fields(packages)...)
	if _, err := output(ctx, "", conda, args...); err != nil {
		return err
	}
	return os.WriteFile(stamp, []byte(packages), 0o644)
}

// installDebian unpacks the packages instead of installing them, which would start a system service.
func installDebian(ctx context.Context, home folders) error {
	root := filepath.Join(home.cache, "debian")
	if _, err := os.Stat(root); err == nil || firstOnPath("apt-get") == "" {
		return nil
	}
	log.Printf("Unpacking Debian's containerd and busybox into %s", root)
	work := root + ".partial"
	if err := errors.Join(os.RemoveAll(work), os.MkdirAll(filepath.Join(work, "lists", "partial"), 0o755)); err != nil {
		return err
	}
	defer os.RemoveAll(work) //nolint:errcheck // the next run removes what is left
	for _, action := range [][]string{{"update"}, {"download", "containerd", "busybox-static"}} {
		private := []string{"-o", "Dir::State::Lists=" + filepath.Join(work, "lists"), "-o", "Dir::Cache=" + work, "-o", "APT::Sandbox::User=root"}
		if _, err := output(ctx, work, "apt-get", append(private, action...)...); err != nil {
			return err
		}
	}
	archives, _ := filepath.Glob(filepath.Join(work, "*.deb"))
	for _, archive := range archives {
		if _, err := output(ctx, work, "dpkg-deb", "--extract", archive, "root"); err != nil {
			return err
		}
	}
	return os.Rename(filepath.Join(work, "root"), root)
}

func buildPrograms(ctx context.Context, home folders, options Options) error {
	log.Print("Building propeller (some minutes, the first time)")
	args := []string{"go", "build", "-o", home.bin("") + "/", "./cmd/flytepropeller", "./cmd/flyte-elastic"}
	if options.Race {
		args = slices.Concat([]string{"CGO_ENABLED=1", "go", "build", "-race"}, args[2:])
	}
	if _, err := output(ctx, home.checkout, "env", args...); err != nil {
		return err
	}
	_, err := output(ctx, home.checkout, "env", "CGO_ENABLED=0", "go", "build", "-o", home.bin(runtimeProgram), "./cmd/"+runtimeProgram)
	return err
}

// tool is a program that has a module of its own under boilerplate.
type tool struct {
	program, folder, module string
	// main and crds are folders of the module.
	main, crds string
}

var (
	operatorTool = tool{operator, "operator", "github.com/kubeflow/training-operator", "cmd/training-operator.v1", "manifests/base/crds"}
	kwokTool     = tool{kwok, "kwok", "sigs.k8s.io/kwok", "cmd/kwok", "kustomize/crd/bases"}
	kueueTool    = tool{kueue, "kueue", "sigs.k8s.io/kueue", "cmd/kueue", "config/components/crd/bases"}
)

func (t tool) build(ctx context.Context, home folders) error {
	log.Printf("Building %s (some minutes, the first time)", t.program)
	folder := filepath.Join(home.checkout, "boilerplate", t.folder)
	if _, err := output(ctx, folder, "go", "build", "-o", home.bin(t.program), t.module+"/"+t.main); err != nil {
		return err
	}
	source, err := output(ctx, folder, "go", "list", "-m", "-f", "{{.Dir}}", t.module)
	if err != nil {
		return err
	}
	link := home.crds(t.program)
	return errors.Join(os.RemoveAll(link), os.Symlink(filepath.Join(source, t.crds), link))
}

// searchPath puts the installed programs before the host's.
func (f folders) searchPath() string {
	return strings.Join([]string{
		f.bin(""), filepath.Join(f.env("kubernetes"), "bin"), filepath.Join(f.env("minio"), "bin"),
		filepath.Join(f.cache, "debian", "usr", "bin"), filepath.Join(f.cache, "debian", "bin"), os.Getenv("PATH"),
	}, ":")
}
