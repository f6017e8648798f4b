// Package captured is the format of testdata/captured: what a real cluster showed at the moment of a verdict.
// The end-to-end scenarios write it, and unit tests read it.
package captured

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Moment is one attempt at one time. One of its first three fields is set.
type Moment struct {
	Pod        *corev1.Pod            `json:",omitempty"`
	PyTorchJob *kubeflowv1.PyTorchJob `json:",omitempty"`
	MPIJob     *kubeflowv1.MPIJob     `json:",omitempty"`

	Now        time.Time
	Pods       []*corev1.Pod          `json:",omitempty"`
	Departures []Departure            `json:",omitempty"`
	Events     []corev1.Event         `json:",omitempty"`
	Outputs    bool                   `json:",omitempty"`
	Errors     []*core.ContainerError `json:",omitempty"`
	Logs       map[string]string      `json:",omitempty"`
}

// Departure is a pod just before its deletion.
type Departure struct {
	Pod *corev1.Pod
	At  time.Time
}

// SetJob sets the attempt's object.
func (m *Moment) SetJob(object metav1.Object) {
	m.Pod, _ = object.(*corev1.Pod)
	m.PyTorchJob, _ = object.(*kubeflowv1.PyTorchJob)
	m.MPIJob, _ = object.(*kubeflowv1.MPIJob)
}

// Job returns the attempt's object.
func (m *Moment) Job() metav1.Object {
	switch {
	case m.Pod != nil:
		return m.Pod
	case m.MPIJob != nil:
		return m.MPIJob
	default:
		return m.PyTorchJob
	}
}

// HasVerdict reports whether the plugin has recorded its verdict on the object.
func HasVerdict(object metav1.Object) bool {
	var conditions []kubeflowv1.JobCondition
	switch job := object.(type) {
	case *kubeflowv1.PyTorchJob:
		conditions = job.Status.Conditions
	case *kubeflowv1.MPIJob:
		conditions = job.Status.Conditions
	}
	return object.GetAnnotations()["status.flyte-elastic/verdict"] != "" ||
		slices.ContainsFunc(conditions, func(c kubeflowv1.JobCondition) bool { return c.Type == "FlyteVerdict" })
}

// Marshal returns the moment as JSON, without the bulky fields that no verdict reads.
func (m *Moment) Marshal() ([]byte, error) {
	text, err := json.Marshal(m)
	if err != nil {
		return nil, err
	}
	var tree any
	if err := json.Unmarshal(text, &tree); err != nil {
		return nil, err
	}
	prune(tree)
	text, err = json.MarshalIndent(tree, "", " ")
	return append(text, '\n'), err
}

var bulky = []string{
	"managedFields", "env", "volumes", "volumeMounts", "tolerations", "allocatedResources", "user", "imageID",
	"podIP", "podIPs", "hostIP", "hostIPs", "lastProbeTime", "observedGeneration",
}

func prune(node any) {
	switch node := node.(type) {
	case map[string]any:
		for _, key := range bulky {
			delete(node, key)
		}
		for _, child := range node {
			prune(child)
		}
	case []any:
		for _, child := range node {
			prune(child)
		}
	}
}
