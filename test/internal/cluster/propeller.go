package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
)

const propellerProgram = "flytepropeller"

// Plugins chooses which plugins propeller uses by default. All four stay enabled.
type Plugins string

// The choices of default plugins.
const (
	Elastic Plugins = "pytorch: elastic, mpi: elastic-mpi"
	Stock   Plugins = "pytorch: pytorch, mpi: mpi"
)

// WithRuntime is the configuration that turns the runtime on.
const WithRuntime = "plugins: {elastic: {runtime: {image: " + RuntimeImage + "}}}"

// Propeller is one shard, as flytepropeller-manager would start it: it sees all pods, and runs only the workflows
// that have its key. So one can be configured, killed or upgraded while others work.
type Propeller struct {
	Cluster *Cluster
	Shard   string
	port    int
	// program is the name or path of the one that was started last.
	program string
}

func (c *Cluster) prepareFlyte(ctx context.Context) (err error) {
	if c.Admin, err = startAdmin(ctx); err != nil {
		return err
	}
	if _, err := c.Kubectl(ctx, "apply", "-f", "propeller-rbac.yaml", "-f", c.Checkout("config", "rbac.yaml")); err != nil {
		return err
	}
	token, err := c.Kubectl(ctx, "create", "token", "flytepropeller", "--namespace=flyte", "--duration=24h")
	if err != nil {
		return err
	}
	return c.writeKubeconfig("propeller", token)
}

// NewPropeller returns a shard that has not started.
func (c *Cluster) NewPropeller(shard string) *Propeller {
	const firstPort = 11000
	return &Propeller{Cluster: c, Shard: shard, port: firstPort + int(c.shards.Add(1))}
}

func (p *Propeller) name() string { return propellerProgram + "-" + p.Shard }

// folder has its configuration.
func (p *Propeller) folder() string { return p.Cluster.home.state(p.name()) }

// LogFile returns the path of its log.
func (p *Propeller) LogFile() string { return p.Cluster.logFile(p.name()) }

// Start starts or restarts it under its own service account, with extra configuration in YAML.
func (p *Propeller) Start(ctx context.Context, defaults Plugins, extra string) error {
	return p.start(ctx, propellerProgram, defaults, extra)
}

// StartRelease puts the propeller of an earlier release, from a folder, in its place.
func (p *Propeller) StartRelease(ctx context.Context, folder, extra string) error {
	if folder == "" {
		return errors.New("no folder with an earlier release is given")
	}
	return p.start(ctx, filepath.Join(folder, propellerProgram), Elastic, extra)
}

func (p *Propeller) start(ctx context.Context, program string, defaults Plugins, extra string) error {
	p.program = program
	own := fmt.Sprintf("propeller: {include-shard-key-label: [%s]}\n"+
		"tasks: {task-plugins: {enabled-plugins: [container, pytorch, mpi, elastic, elastic-mpi], "+
		"default-for-task-types: {container: container, %s}}}", p.Shard, defaults)
	common, err := os.ReadFile(p.Cluster.home.state("propeller.yaml"))
	if err := errors.Join(
		err, os.MkdirAll(p.folder(), 0o755),
		os.WriteFile(filepath.Join(p.folder(), "common.yaml"), common, 0o644),
		os.WriteFile(filepath.Join(p.folder(), "shard.yaml"), []byte(own), 0o644),
		os.WriteFile(filepath.Join(p.folder(), "extra.yaml"), []byte(extra+"\n"), 0o644),
		p.Restart(),
	); err != nil {
		return err
	}
	return p.Cluster.await(ctx, "propeller", func(ctx context.Context) error {
		metrics, err := p.Page(ctx, "metrics")
		if err != nil || !strings.Contains(metrics, "elastic_mpi:time_to_quorum") {
			return errors.Join(errors.New("its plugins are not loaded"), err)
		}
		return p.Cluster.kubectlSucceeds("get", "flyteworkflows")(ctx)
	}, p.name())
}

// Restart starts it again as it was, and does not wait for it.
func (p *Propeller) Restart() error {
	return p.Cluster.startAs(p.name(), p.program, "--config="+filepath.Join(p.folder(), "*.yaml"),
		"--propeller.kube-config="+p.Cluster.home.state("propeller.kubeconfig"), fmt.Sprint("--propeller.prof-port=", p.port))
}

// Kill ends it without warning, as a crash would.
func (p *Propeller) Kill() { p.Cluster.kill(p.name()) }

// MoveIntoPod replaces the process with a pod from the image that `make image` builds. Its configuration and its
// service account stay the same. The function that it returns deletes the pod.
func (p *Propeller) MoveIntoPod(ctx context.Context) (remove func(context.Context) error, err error) {
	p.Kill()
	c := p.Cluster
	for _, command := range [][]string{
		{"make", "-C", c.Checkout(), "image", "IMAGE=localhost/flyte-elastic", "VERSION=test"},
		{"ctr", "--namespace=k8s.io", "images", "import", c.Checkout("bin", "flyte-elastic-image.tar")},
		{"kubectl", "--cache-dir=kubectl", "create", "configmap", "propeller", "--namespace=flyte", "--from-file=" + p.folder()},
		{"kubectl", "--cache-dir=kubectl", "create", "-f", "propeller-pod.yaml"},
	} {
		if _, err := output(ctx, c.home.state(""), command[0], command[1:]...); err != nil {
			return nil, err
		}
	}
	return c.kubectlSucceeds("delete", "--namespace=flyte", "pod/flytepropeller", "configmap/propeller"),
		c.await(ctx, "propeller's pod", c.kubectlSucceeds("wait", "-f", "propeller-pod.yaml", "--for=condition=Ready", "--timeout=1s"))
}

// Page returns a page of its metrics and profiling server.
func (p *Propeller) Page(ctx context.Context, path string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprintf("http://127.0.0.1:%d/%s", p.port, path), nil)
	if err != nil {
		return "", err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	page, err := io.ReadAll(response.Body)
	return string(page), errors.Join(err, response.Body.Close())
}
