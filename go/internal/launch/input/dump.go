package input

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flyte-elastic/flyte-elastic/go/jsonfault"
)

// Dump is the output of "kubectl get".
type Dump struct {
	// Jobs holds PyTorchJobs, MPIJobs and PodTemplates.
	Jobs   []metav1.Object
	Pods   []*corev1.Pod
	Events []corev1.Event
	// Latest is the time of the last thing that the dump shows to have happened.
	Latest time.Time
}

// ReadDump reads a list, a single object, or several of either. It passes over other kinds.
func ReadDump(reader io.Reader) (*Dump, error) {
	values, err := readDocuments(reader, dumpLimit)
	if err != nil {
		return nil, err
	}
	dump := &Dump{}
	if err := dump.add(values); err != nil {
		return nil, err
	}
	return dump, nil
}

func (d *Dump) add(value any) error {
	object, _ := value.(map[string]any)
	if items, isList := object["items"]; isList {
		value = items
	}
	if items, isList := value.([]any); isList || value == nil {
		for _, item := range items {
			if err := d.add(item); err != nil {
				return err
			}
		}
		return nil
	}
	kind, _ := object["kind"].(string)
	var target metav1.Object
	switch kind {
	case "":
		return errors.New("it holds something without a kind; give it the output of kubectl get pytorchjob,pods -o yaml")
	case kubeflowv1.PyTorchJobKind:
		target = &kubeflowv1.PyTorchJob{}
	case kubeflowv1.MPIJobKind:
		target = &kubeflowv1.MPIJob{}
	case "Pod":
		target = &corev1.Pod{}
	case "PodTemplate":
		target = &corev1.PodTemplate{}
	case "Event":
		target = &corev1.Event{}
	default:
		return nil
	}
	if err := convert(object, target); err != nil {
		name, _, _ := unstructured.NestedString(object, "metadata", "name")
		return fmt.Errorf("%s %s: %w", kind, name, jsonfault.At("", err))
	}
	d.noteTimes("", object)
	d.keep(target)
	return nil
}

// convert goes by way of JSON, without the escapes for HTML, which can make text six times as long.
func convert(object map[string]any, target metav1.Object) error {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(object); err != nil {
		return err
	}
	return json.Unmarshal(text.Bytes(), target)
}

func (d *Dump) keep(object metav1.Object) {
	switch object := object.(type) {
	case *corev1.Pod:
		d.Pods = append(d.Pods, object)
	case *corev1.Event:
		d.Events = append(d.Events, *object)
	default:
		d.Jobs = append(d.Jobs, object)
	}
}

// noteTimes leaves out a deletion's timestamp, which lies in the future.
func (d *Dump) noteTimes(key string, value any) {
	switch value := value.(type) {
	case map[string]any:
		for key, child := range value {
			if key != "annotations" && key != "labels" && key != "spec" {
				d.noteTimes(key, child)
			}
		}
	case []any:
		for _, child := range value {
			d.noteTimes(key, child)
		}
	case string:
		if key == "deletionTimestamp" || !strings.HasSuffix(key, "At") && !strings.Contains(key, "Time") {
			return
		}
		if at, err := time.Parse(time.RFC3339, value); err == nil && at.After(d.Latest) {
			d.Latest = at
		}
	}
}
