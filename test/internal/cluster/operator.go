package cluster

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const operator = "training-operator"

// OperatorInstalled reports whether the cluster has the operator's CRDs. It starts without them.
func (c *Cluster) OperatorInstalled() bool { return c.operatorInstalled }

// StartOperator installs the training operator if need be, and starts or restarts it with extra flags.
func (c *Cluster) StartOperator(ctx context.Context, flags ...string) error {
	if !c.operatorInstalled {
		if _, err := c.Kubectl(ctx, "apply", "--server-side", "--filename=operator.yaml", c.operatorKinds()); err != nil {
			return err
		}
		if err := c.awaitCRDs(ctx); err != nil {
			return err
		}
		c.operatorInstalled = true
	}
	if err := c.start(operator, append([]string{
		"--enable-scheme=pytorchjob", "--enable-scheme=mpijob", "--metrics-bind-address=0", "--health-probe-bind-address=0",
		"--pytorch-init-container-image=" + BareImage, "--mpi-kubectl-delivery-image=" + deliveryImage,
	}, flags...)...); err != nil {
		return err
	}
	secret := client.ObjectKey{Namespace: "kubeflow", Name: "training-operator-webhook-cert"}
	if err := c.await(ctx, "the operator's certificate", c.mountCertificate(secret, "/tmp/k8s-webhook-server/serving-certs")); err != nil {
		return err
	}
	return c.await(ctx, "the operator's webhook", c.kubectlSucceeds("create", "--dry-run=server", "-f", "probe-job.yaml"))
}

// KillOperator ends it without warning, and leaves its kinds and its webhook.
func (c *Cluster) KillOperator() { c.kill(operator) }

// RemoveOperator takes it and its kinds away. A propeller that has seen them needs a restart.
func (c *Cluster) RemoveOperator(ctx context.Context) error {
	c.KillOperator()
	c.operatorInstalled = false
	return c.kubectlSucceeds("delete", "--ignore-not-found", c.operatorKinds())(ctx)
}

// operatorKinds returns a flag for kubectl.
func (c *Cluster) operatorKinds() string {
	prefix := filepath.Join(c.home.crds(operator), "kubeflow.org_")
	return "--filename=" + prefix + "pytorchjobs.yaml," + prefix + "mpijobs.yaml"
}

func (c *Cluster) awaitCRDs(ctx context.Context) error {
	return c.await(ctx, "the CRDs", c.kubectlSucceeds("wait", "crd", "--all", "--for=condition=Established"))
}

// mountCertificate does what a Secret volume would, were a webhook in a pod.
func (c *Cluster) mountCertificate(name client.ObjectKey, folder string) func(context.Context) error {
	return func(ctx context.Context) error {
		var secret corev1.Secret
		if err := c.Client.Get(ctx, name, &secret); err != nil {
			return err
		}
		if len(secret.Data[corev1.TLSCertKey]) == 0 {
			return errors.New("it has not been made")
		}
		return errors.Join(
			os.MkdirAll(folder, 0o700),
			os.WriteFile(filepath.Join(folder, corev1.TLSPrivateKeyKey), secret.Data[corev1.TLSPrivateKeyKey], 0o600),
			os.WriteFile(filepath.Join(folder, corev1.TLSCertKey), secret.Data[corev1.TLSCertKey], 0o600),
		)
	}
}
