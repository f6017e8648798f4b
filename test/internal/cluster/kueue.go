package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const kueue = "kueue"

// kueueConversion is what Kueue's own install adds to the kinds that have two versions. It does not start without.
const kueueConversion = `{"spec": {"conversion": {"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"],
	"clientConfig": {"service": {"name": "kueue-webhook-service", "namespace": "kueue-system", "port": 9444, "path": "/convert"}}}}}}`

// Queued labels a namespace whose objects pass Kueue's webhooks.
var Queued = map[string]string{"queued": "true"}

// StartKueue installs and starts it, for pods and, where their kind exists, for PyTorchJobs.
func (c *Cluster) StartKueue(ctx context.Context) error {
	if _, err := c.Kubectl(ctx, "apply", "--server-side", "-f", "kueue.yaml", "-f", c.home.crds(kueue)+"/"); err != nil {
		return err
	}
	for _, kind := range []string{"localqueues", "clusterqueues", "workloads", "cohorts", "multikueueclusters"} {
		if _, err := c.Kubectl(ctx, "patch", "crd", kind+".kueue.x-k8s.io", "--type=merge", "--patch", kueueConversion); err != nil {
			return err
		}
	}
	if err := errors.Join(c.awaitCRDs(ctx), c.start(kueue, "--config=kueue-config.yaml")); err != nil {
		return err
	}
	secret := client.ObjectKey{Namespace: "kueue-system", Name: "kueue-webhook-server-cert"}
	if err := c.await(ctx, "Kueue's certificate", c.mountCertificate(secret, c.home.state("kueue-certificates"))); err != nil {
		return err
	}
	return c.await(ctx, "Kueue's webhook", c.kubectlSucceeds("run", "probe", "--namespace=kueue-system", "--image="+BareImage, "--dry-run=server"))
}

// StopKueue leaves its kinds installed.
func (c *Cluster) StopKueue(ctx context.Context) error {
	c.kill(kueue)
	return c.kubectlSucceeds("delete", "mutatingwebhookconfiguration/kueue-mutating-webhook-configuration",
		"validatingwebhookconfiguration/kueue-validating-webhook-configuration")(ctx)
}

// The priority classes of AddQueue. The high one preempts the low one.
const (
	LowPriority  = "low"
	HighPriority = "high"
)

const queueObjects = `
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: any}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: WorkloadPriorityClass, metadata: {name: ` + LowPriority + `}, value: 1}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: WorkloadPriorityClass, metadata: {name: ` + HighPriority + `}, value: 2}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: %[1]s, namespace: %[2]s}, spec: {clusterQueue: %[1]s}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: %[1]s}
spec:
  namespaceSelector: {}
  preemption: {withinClusterQueue: LowerPriority}
  resourceGroups:
    - coveredResources: [cpu, memory, %[3]s]
      flavors:
        - name: any
          resources: [{name: cpu, nominalQuota: 100}, {name: memory, nominalQuota: 1Ti}, {name: %[3]s, nominalQuota: %[4]d}]
`

// AddQueue gives a namespace a queue. All queues of one name share a quota of machines.
func (c *Cluster) AddQueue(ctx context.Context, name, namespace string, kind corev1.ResourceName, machines int) error {
	file := c.home.state("queue-" + namespace + ".yaml")
	if err := os.WriteFile(file, fmt.Appendf(nil, queueObjects, name, namespace, kind, machines), 0o644); err != nil {
		return err
	}
	return c.kubectlSucceeds("apply", "--server-side", "--force-conflicts", "-f", file)(ctx)
}
