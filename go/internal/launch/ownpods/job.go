// Package ownpods defines the object that stands for a job whose pods the plugin creates itself. It is a PodTemplate,
// which every propeller may already watch, and which the API server validates. It owns the job's other objects.
//
// Its annotations, and the names of its pods, are stored data: add fields, and never change the meaning of one.
package ownpods

import (
	"encoding/json"
	"fmt"
	"time"

	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Kind is that of a job's object.
const Kind = "PodTemplate"

const (
	specAnnotation   = "status.flyte-elastic/pods"
	statusAnnotation = "status.flyte-elastic/status"
)

// Job is what that object says. The object's own template is that of the workers.
type Job struct {
	Object *corev1.PodTemplate
	Spec
	Status
}

// Spec is what the launch has decided.
type Spec struct {
	Workers               int32                  `json:"workers"`
	MaxRestarts           int32                  `json:"maxRestarts,omitempty"`
	ActiveDeadlineSeconds *int64                 `json:"activeDeadlineSeconds,omitempty"`
	Coordinator           corev1.PodTemplateSpec `json:"coordinator"`
	// Gang is nil unless the job has a PodGroup.
	Gang *kubeflowv1.SchedulingPolicy `json:"gang,omitempty"`
}

// Status is what the plugin has noted since.
type Status struct {
	// AvoidedNodes get no new pod. The list was last emptied at ClearedAt.
	AvoidedNodes []string  `json:"avoidedNodes,omitempty"`
	ClearedAt    time.Time `json:"forgivenAt,omitzero"`
	// EndedAt is when the verdict was recorded.
	EndedAt time.Time `json:"endedAt,omitzero"`
}

// New returns the object for a job.
func New(meta metav1.ObjectMeta, workers corev1.PodTemplateSpec, spec Spec) *corev1.PodTemplate {
	object := &corev1.PodTemplate{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: Kind}, ObjectMeta: meta, Template: workers}
	annotate(object, specAnnotation, spec)
	return object
}

// Is tells a job's object from the PodTemplates that people write.
func Is(object metav1.Object) bool {
	_, annotated := object.GetAnnotations()[specAnnotation]
	return annotated
}

// IsOwnerOf reports whether the pod belongs to a job's object, which may be gone.
func IsOwnerOf(pod metav1.Object) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && owner.Kind == Kind
}

// Read keeps references into the object.
func Read(object *corev1.PodTemplate) (*Job, error) {
	if !Is(object) {
		return nil, fmt.Errorf("%s %s is not a training job", Kind, object.Name)
	}
	j := &Job{Object: object}
	if err := json.Unmarshal([]byte(object.Annotations[specAnnotation]), &j.Spec); err != nil {
		return nil, fmt.Errorf("annotation %s: %w", specAnnotation, err)
	}
	if text, noted := object.Annotations[statusAnnotation]; noted {
		if err := json.Unmarshal([]byte(text), &j.Status); err != nil {
			return nil, fmt.Errorf("annotation %s: %w", statusAnnotation, err)
		}
	}
	return j, nil
}

// With returns a copy of the object that has another status.
func (j *Job) With(status Status) *corev1.PodTemplate {
	object := j.Object.DeepCopy()
	annotate(object, statusAnnotation, status)
	return object
}

func annotate(object *corev1.PodTemplate, name string, value any) {
	text, _ := json.Marshal(value) // API types and a clock's times cannot fail
	metav1.SetMetaDataAnnotation(&object.ObjectMeta, name, string(text))
}
