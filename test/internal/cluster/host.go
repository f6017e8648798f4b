// Package cluster runs a real one-node Kubernetes with the training operator and propeller, in namespaces of its
// own that have no route out.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
)

// Variables that the outer process passes to those in the sandbox. Users may set the first.
const (
	cacheVariable    = "FLYTE_ELASTIC_CACHE"
	checkoutVariable = "FLYTE_ELASTIC_CHECKOUT"
	stageVariable    = "FLYTE_ELASTIC_STAGE"
)

// Options says what a program needs beyond the basic cluster.
type Options struct {
	// MPI installs Open MPI and Horovod.
	MPI bool
	// Scheduling builds Kueue, and kwok for fake nodes.
	Scheduling bool
	// Race builds propeller with the race detector.
	Race bool
	// Crowded makes room for many tasks at once: the node claims more CPUs, and Kubernetes and the pods' Python collect
	// their garbage seldom. That is not for a benchmark.
	Crowded bool
	// LimitedLinks lets each pod receive 10 Gbit/s at most.
	LimitedLinks bool
}

// Main runs use against a fresh cluster, and returns its exit code. It re-executes the program inside the sandbox,
// so call it before anything that should happen once.
func Main(options Options, use func(context.Context, *Cluster) int) int {
	log.SetFlags(0)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	code, err := runStage(ctx, options, use)
	if err != nil && ctx.Err() == nil {
		log.Print(err)
	}
	if err != nil {
		return 1
	}
	return code
}

func runStage(ctx context.Context, options Options, use func(context.Context, *Cluster) int) (int, error) {
	home := folders{cache: os.Getenv(cacheVariable), checkout: os.Getenv(checkoutVariable)}
	switch os.Getenv(stageVariable) {
	case "init":
		return runInit(home, options)
	case "program":
		c, err := up(ctx, home, options)
		if err != nil {
			return 1, fmt.Errorf("%w\nThe logs are in %s", err, home.logs())
		}
		return use(ctx, c), nil
	default:
		return runOuter(ctx, options)
	}
}

func runOuter(ctx context.Context, options Options) (int, error) {
	conda, err := checkHost()
	if err != nil {
		return 1, err
	}
	home, err := findFolders(ctx)
	if err != nil {
		return 1, err
	}
	unlock, err := lock(home.cache)
	if err != nil {
		return 1, err
	}
	defer unlock()
	if err := install(ctx, home, conda, options); err != nil {
		return 1, err
	}
	return runSandbox(ctx, home)
}

// checkHost returns the conda program, or one error that names all that is missing.
func checkHost() (conda string, err error) {
	var missing []string
	if runtime.GOOS != "linux" {
		missing = append(missing, "Linux")
	}
	if os.Geteuid() != 0 {
		missing = append(missing, `root (try: sudo env "PATH=$PATH" make ...)`)
	}
	if conda = firstOnPath("micromamba", "mamba", "conda"); conda == "" {
		missing = append(missing, "one of micromamba, mamba or conda")
	}
	if firstOnPath("apt-get") == "" && (firstOnPath("containerd") == "" || firstOnPath("busybox") == "") {
		missing = append(missing, "apt-get, or else containerd and a static busybox")
	}
	if len(missing) == 0 {
		return conda, nil
	}
	return "", errors.New("The local cluster needs " + strings.Join(missing, "; ") + ".\n" +
		"To see what the plugin would create, with no cluster:\n" +
		"  go run ./cmd/flyte-elastic render testdata/templates/elastic-2-to-4-gpu.json")
}

func firstOnPath(programs ...string) string {
	for _, program := range programs {
		if path, err := exec.LookPath(program); err == nil {
			return path
		}
	}
	return ""
}

// folders locates everything that the cluster reads and writes.
type folders struct {
	cache, checkout string
}

func findFolders(ctx context.Context) (folders, error) {
	module, err := output(ctx, "", "go", "env", "GOMOD")
	if err != nil {
		return folders{}, err
	}
	cache := os.Getenv(cacheVariable)
	if cache == "" {
		base, err := os.UserCacheDir()
		if err != nil {
			return folders{}, fmt.Errorf("set %s: %w", cacheVariable, err)
		}
		cache = filepath.Join(base, "flyte-elastic")
	}
	if cache, err = filepath.Abs(cache); err != nil {
		return folders{}, err
	}
	return folders{cache: cache, checkout: filepath.Dir(module)}, os.MkdirAll(cache, 0o755)
}

func (f folders) logs() string             { return filepath.Join(f.cache, "logs") }
func (f folders) bin(name string) string   { return filepath.Join(f.cache, "bin", name) }
func (f folders) crds(name string) string  { return filepath.Join(f.cache, name+"-crds") }
func (f folders) env(name string) string   { return filepath.Join(f.cache, "envs", name) }
func (f folders) state(name string) string { return filepath.Join(f.cache, "state", name) }

// output runs a program to its end.
func output(ctx context.Context, directory, program string, args ...string) (string, error) {
	command := exec.CommandContext(ctx, program, args...)
	var stderr strings.Builder
	command.Dir, command.Stderr = directory, &stderr
	stdout, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("%s %s: %w\n%s%s", filepath.Base(program), strings.Join(args, " "), err, stdout, stderr.String())
	}
	return strings.TrimSpace(string(stdout)), nil
}
