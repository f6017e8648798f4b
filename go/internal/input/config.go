package input

import (
	"encoding/json"
	"errors"
	"io"
)

// Config reads propeller's configuration, and returns its plugins section as a document that Flyte's loader takes.
func Config(reader io.Reader) ([]byte, error) {
	content, err := configLimit.read(reader)
	if err != nil {
		return nil, err
	}
	values, err := documents(content, configLimit)
	if err != nil {
		return nil, err
	}
	object, _ := values[0].(map[string]any)
	plugins, found := object["plugins"].(map[string]any)
	if len(values) != 1 || !found {
		return nil, errors.New("it must be one document with a plugins section at its top")
	}
	return json.Marshal(map[string]any{"plugins": plugins})
}
