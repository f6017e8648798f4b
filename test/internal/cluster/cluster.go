package cluster

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"embed"
	"encoding/pem"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"text/template"
	"time"

	"github.com/flyteorg/flyte/flytepropeller/pkg/apis/flyteworkflow/v1alpha1"
	"github.com/flyteorg/flyte/flytestdlib/storage"
	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// Node is the name of the only real node.
	Node = "node"
	// Address is the node's, on the pods' network.
	Address = "10.244.0.1"
	// apiAddress is the API server's Service address. The node holds it itself, since no kube-proxy runs.
	apiAddress = "10.96.0.1"
)

//go:embed files
var files embed.FS

// Cluster is a running cluster. It ends with the process.
type Cluster struct {
	Client    client.WithWatch
	Clientset kubernetes.Interface
	// Admin receives propeller's events.
	Admin *Admin
	// Blobs reaches both buckets.
	Blobs *storage.DataStore

	home folders
	processes
	hasLimitedLinks   bool
	operatorInstalled bool
	shards            atomic.Int32
}

// Checkout returns a path in the project's source.
func (c *Cluster) Checkout(elements ...string) string {
	return filepath.Join(c.home.checkout, filepath.Join(elements...))
}

// Data returns a path in the folder that pods see as /data.
func (c *Cluster) Data(elements ...string) string {
	return filepath.Join(c.home.state("data"), filepath.Join(elements...))
}

// Env returns the folder of a conda environment, which has the same path in pods.
func (c *Cluster) Env(name string) string { return c.home.env(name) }

// Kubectl runs kubectl as the cluster's administrator.
func (c *Cluster) Kubectl(ctx context.Context, args ...string) (string, error) {
	return output(ctx, c.home.state(""), "kubectl", append([]string{"--cache-dir", "kubectl"}, args...)...)
}

func up(ctx context.Context, home folders, options Options) (*Cluster, error) {
	log.Print("Starting Kubernetes")
	c := &Cluster{home: home, processes: processes{home: home}, hasLimitedLinks: options.LimitedLinks}
	if options.Crowded {
		c.variables = []string{"GOGC=400", "E2E_CROWDED=1"}
	}
	for _, step := range []func(context.Context) error{
		c.writeFiles, c.connect, c.startNetwork, c.startStorage, c.startControlPlane, c.startRuntime, c.startNode, c.prepareFlyte,
	} {
		if err := step(ctx); err != nil {
			return nil, err
		}
	}
	return c, nil
}

func (c *Cluster) writeFiles(context.Context) error {
	templates, err := template.ParseFS(files, "files/*")
	if err != nil {
		return err
	}
	values := map[string]any{
		"State": c.home.state(""), "Envs": c.home.env(""), "Logs": c.home.logs(), "Cgroup": cgroup, "Address": Address, "Admin": adminAddress,
		"Storage": storageAddress, "StorageKey": storageKey, "LimitedLinks": c.hasLimitedLinks,
	}
	errs := []error{os.MkdirAll(c.Data(), 0o777)}
	for _, file := range templates.Templates() {
		var text strings.Builder
		errs = append(errs, file.Execute(&text, values), os.WriteFile(c.home.state(file.Name()), []byte(text.String()), 0o644))
	}
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return err
	}
	signer := pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})
	return errors.Join(append(errs, os.WriteFile(c.home.state("signer.key"), signer, 0o600))...)
}

func (c *Cluster) writeKubeconfig(name, token string) error {
	return clientcmd.WriteToFile(clientcmdapi.Config{
		CurrentContext: "local",
		Clusters:       map[string]*clientcmdapi.Cluster{"local": {Server: "https://127.0.0.1", InsecureSkipTLSVerify: true}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"local": {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{"local": {Cluster: "local", AuthInfo: "local"}},
	}, c.home.state(name+".kubeconfig"))
}

func (c *Cluster) connect(context.Context) error {
	token, kubeconfig, scheme := rand.Text(), c.home.state("admin.kubeconfig"), runtime.NewScheme()
	if err := errors.Join(
		os.WriteFile(c.home.state("tokens"), []byte(token+",admin,admin,system:masters\n"), 0o600),
		c.writeKubeconfig("admin", token), os.Setenv("KUBECONFIG", kubeconfig),
		clientgoscheme.AddToScheme(scheme), kubeflowv1.AddToScheme(scheme), v1alpha1.AddToScheme(scheme),
	); err != nil {
		return err
	}
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return err
	}
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	if c.Clientset, err = kubernetes.NewForConfig(config); err != nil {
		return err
	}
	c.Client, err = client.NewWithWatch(config, client.Options{Scheme: scheme})
	return err
}

func (c *Cluster) startNetwork(ctx context.Context) error {
	for _, command := range []string{
		"link set lo up", "addr add " + apiAddress + "/32 dev lo",
		// A bridge without an address of its own changes it as pods come and go, which stalls the others.
		"link add cni0 type bridge", "link set cni0 address 02:00:00:00:00:01", "addr add " + Address + "/20 dev cni0", "link set cni0 up",
	} {
		if _, err := output(ctx, "", "busybox", append([]string{"ip"}, strings.Fields(command)...)...); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) startControlPlane(ctx context.Context) error {
	if err := errors.Join(
		c.start("etcd", "--data-dir=etcd"),
		c.start("kube-apiserver", "--etcd-servers=http://127.0.0.1:2379", "--cert-dir=pki", "--secure-port=443", "--advertise-address="+Address,
			"--token-auth-file=tokens", "--authorization-mode=RBAC", "--service-cluster-ip-range=10.96.0.0/16",
			"--service-account-issuer=https://cluster.invalid", "--service-account-key-file=signer.key",
			"--service-account-signing-key-file=signer.key", "--kubelet-preferred-address-types=InternalIP",
			// With this feature, kwok's watches need progress notifications that this etcd does not send.
			"--feature-gates=WatchList=false"),
	); err != nil {
		return err
	}
	if err := c.await(ctx, "the API server", c.kubectlSucceeds("get", "--raw=/readyz")); err != nil {
		return err
	}
	return errors.Join(
		c.start("kube-controller-manager", "--kubeconfig=admin.kubeconfig", "--leader-elect=false",
			"--kube-api-qps=200", "--service-account-private-key-file=signer.key", "--root-ca-file=pki/apiserver.crt"),
		c.start("kube-scheduler", "--kubeconfig=admin.kubeconfig", "--leader-elect=false"),
		c.start("coredns", "-conf=Corefile"),
	)
}

func (c *Cluster) startNode(ctx context.Context) error {
	if err := c.start("kubelet", "--config=kubelet.yaml", "--kubeconfig=admin.kubeconfig", "--root-dir="+c.home.state("kubelet"),
		"--cert-dir=pki", "--node-ip="+Address, "--hostname-override="+Node); err != nil {
		return err
	}
	return c.await(ctx, "the node", c.kubectlSucceeds("wait", "node/"+Node, "--for=condition=Ready", "--timeout=1s"))
}

func (c *Cluster) kubectlSucceeds(args ...string) func(context.Context) error {
	return func(ctx context.Context) error {
		_, err := c.Kubectl(ctx, args...)
		return err
	}
}

// await polls until ready succeeds. It gives up at once if a program has died: of the propellers, only one that is named.
func (c *Cluster) await(ctx context.Context, what string, ready func(context.Context) error, propellers ...string) error {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	for {
		err := ready(ctx)
		if err == nil {
			return nil
		}
		if died := c.died(propellers); died != nil {
			return fmt.Errorf("waiting for %s: %w", what, died)
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s: %w", what, err)
		case <-time.After(250 * time.Millisecond):
		}
	}
}
