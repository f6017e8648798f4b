package cli

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"

	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/ownpods"
	"github.com/flyte-elastic/flyte-elastic/go/internal/plaintext"
)

// format writes objects as YAML or JSON.
type format struct {
	one, item func(any) ([]byte, error)
	// A List is start, its items with between them, and end.
	start, between, end string
}

var formats = map[string]format{
	"yaml": {
		one:   asYAML,
		item:  func(item any) ([]byte, error) { return asYAML([]any{item}) },
		start: "apiVersion: v1\nitems:\n", end: "kind: List\n",
	},
	"json": {
		one: func(object any) ([]byte, error) { return asJSON(object, "") },
		item: func(item any) ([]byte, error) {
			text, err := asJSON(item, "    ")
			return bytes.TrimSuffix(text, []byte("\n")), err
		},
		start: "{\n  \"apiVersion\": \"v1\",\n  \"items\": [\n    ", between: ",\n    ", end: "\n  ],\n  \"kind\": \"List\"\n}\n",
	},
}

// asJSON escapes the control characters that the encoder leaves as they are.
func asJSON(value any, margin string) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetIndent(margin, "  ")
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return []byte(plaintext.Escape(text.String())), err
}

func asYAML(value any) ([]byte, error) {
	text, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	return yaml.JSONToYAML([]byte(plaintext.Escape(string(text))))
}

// writeList holds one item at a time, since a job may have thousands of pods.
func (f format) writeList(out io.Writer, job *ownpods.Job) error {
	buffered := bufio.NewWriter(out)
	if err := write(buffered, f.start, job.Object, f.item); err != nil {
		return err
	}
	for slot := range job.Slots() {
		for _, object := range job.Objects(ownpods.PodID{Slot: slot}) {
			if err := write(buffered, f.between, object, f.item); err != nil {
				return err
			}
		}
	}
	_, _ = buffered.WriteString(f.end) // Flush has its error
	return buffered.Flush()
}

// write leaves out the object's status.
func write(out io.Writer, before string, object runtime.Object, encode func(any) ([]byte, error)) error {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		return err
	}
	delete(fields, "status")
	text, err := encode(fields)
	if err == nil {
		_, err = out.Write(append([]byte(before), text...))
	}
	return err
}
