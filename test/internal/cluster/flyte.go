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

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// The names of the programs that a scenario may kill.
const (
	Propeller = "flytepropeller"
	Operator  = "training-operator"
)

// Plugins chooses which plugins propeller uses by default. All four stay enabled.
type Plugins string

// The choices of default plugins.
const (
	Elastic Plugins = "pytorch: elastic, mpi: elastic-mpi"
	Stock   Plugins = "pytorch: pytorch, mpi: mpi"
)

// WithRuntime is the configuration that turns the runtime on.
const WithRuntime = "plugins: {elastic: {runtime: {image: " + RuntimeImage + "}}}"

func (c *Cluster) startFlyte(ctx context.Context) (err error) {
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
	if err := c.writeKubeconfig("propeller", token); err != nil {
		return err
	}
	return c.StartPropeller(ctx, Elastic, "")
}

// StartPropeller starts or restarts propeller under its own service account, with extra configuration in YAML.
func (c *Cluster) StartPropeller(ctx context.Context, defaults Plugins, extra string) error {
	return c.startPropeller(ctx, Propeller, defaults, extra)
}

// StartRelease puts the propeller of an earlier release, from a folder, in its place.
func (c *Cluster) StartRelease(ctx context.Context, folder string) error {
	if folder == "" {
		return errors.New("no folder with an earlier release is given")
	}
	return c.startPropeller(ctx, filepath.Join(folder, Propeller), Elastic, "")
}

func (c *Cluster) startPropeller(ctx context.Context, program string, defaults Plugins, extra string) error {
	c.propeller = program
	plugins := fmt.Sprintf("tasks: {task-plugins: {enabled-plugins: [container, pytorch, mpi, elastic, elastic-mpi], "+
		"default-for-task-types: {container: container, %s}}}", defaults)
	if err := errors.Join(
		os.WriteFile(c.home.state("propeller.plugins.yaml"), []byte(plugins), 0o644),
		os.WriteFile(c.home.state("propeller.extra.yaml"), []byte(extra+"\n"), 0o644),
		c.RestartPropeller(),
	); err != nil {
		return err
	}
	return c.await(ctx, "propeller", func(ctx context.Context) error {
		metrics, err := c.PropellerPage(ctx, "metrics")
		if err == nil && !strings.Contains(metrics, "elastic_mpi:time_to_quorum") {
			return errors.New("its plugins are not loaded")
		}
		return errors.Join(err, c.kubectlSucceeds("get", "flyteworkflows")(ctx))
	})
}

// RestartPropeller starts propeller again as it was, and does not wait for it.
func (c *Cluster) RestartPropeller() error {
	return c.start(c.propeller, "--config="+c.home.state("propeller.*yaml"), "--propeller.kube-config="+c.home.state("propeller.kubeconfig"))
}

// MovePropellerIntoPod replaces the process with a pod from the image that `make image` builds. Its configuration and
// its service account stay the same. The function that it returns deletes the pod.
func (c *Cluster) MovePropellerIntoPod(ctx context.Context) (remove func(context.Context) error, err error) {
	c.Kill(Propeller)
	for _, command := range [][]string{
		{"make", "-C", c.Checkout(), "image", "IMAGE=localhost/flyte-elastic", "VERSION=test"},
		{"ctr", "--namespace=k8s.io", "images", "import", c.Checkout("bin", "flyte-elastic-image.tar")},
		{"kubectl", "--cache-dir=kubectl", "create", "configmap", "propeller", "--namespace=flyte", "--from-file=propeller.yaml,propeller.plugins.yaml"},
		{"kubectl", "--cache-dir=kubectl", "create", "-f", "propeller-pod.yaml"},
	} {
		if _, err := output(ctx, c.home.state(""), command[0], command[1:]...); err != nil {
			return nil, err
		}
	}
	return c.kubectlSucceeds("delete", "--namespace=flyte", "pod/flytepropeller", "configmap/propeller"),
		c.await(ctx, "propeller's pod", c.kubectlSucceeds("wait", "-f", "propeller-pod.yaml", "--for=condition=Ready", "--timeout=1s"))
}

// PropellerPage returns a page of propeller's metrics and profiling server.
func (c *Cluster) PropellerPage(ctx context.Context, path string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://127.0.0.1:10254/"+path, nil)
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

// Machine is a resource that stands for a whole machine, so that one node can run short of them.
const Machine corev1.ResourceName = "example.com/machine"

// SetMachines sets how many machines the node has. Pods that already hold one keep it.
func (c *Cluster) SetMachines(ctx context.Context, count int) error {
	machines := corev1.ResourceList{Machine: *resource.NewQuantity(int64(count), resource.DecimalSI)}
	node := &corev1.Node{}
	node.Name = Node
	// The kubelet copies it to what is allocatable, so the scheduler never runs ahead of it.
	patch := mustJSON(map[string]any{"status": map[string]any{"capacity": machines}})
	if err := c.Client.Status().Patch(ctx, node, client.RawPatch(types.MergePatchType, patch)); err != nil {
		return err
	}
	return c.await(ctx, "the node's capacity", func(ctx context.Context) error {
		err := c.Client.Get(ctx, client.ObjectKeyFromObject(node), node)
		if have, set := node.Status.Allocatable[Machine]; err == nil && (!set || have.Value() != int64(count)) {
			return errors.New("the kubelet has not taken it up")
		}
		return err
	})
}
