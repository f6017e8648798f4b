// Package config holds the plugins.elastic section of propeller's configuration.
package config

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	pluginsconfig "github.com/flyteorg/flyte/flyteplugins/go/tasks/config"
	corev1 "k8s.io/api/core/v1"

	"github.com/flyte-elastic/flyte-elastic/go/jsonfault"
)

// Config is the plugins.elastic section.
type Config struct {
	// Defaults gives per-task options their cluster-wide values, by option name.
	Defaults map[string]string
	// RendezvousPod adjusts the pod of the coordinator, or of the dedicated rendezvous store.
	RendezvousPod RendezvousPod
	// Runtime turns the runtime on.
	Runtime Runtime
	// UnsignedPageLink has an attempt's last event name its page's place in the blob store, and give no access to it.
	UnsignedPageLink bool
}

// Runtime is the plugins.elastic.runtime section.
type Runtime struct {
	// Image has flyte-elastic-runtime on its PATH. Without it, tasks run without the runtime.
	Image string
}

// RendezvousPod adjusts the pod of the coordinator, or of the dedicated rendezvous store.
type RendezvousPod struct {
	// Resources override the built-in requests and limits, resource by resource.
	Resources corev1.ResourceRequirements
	// NodeSelector is added to the cluster's default selector.
	NodeSelector map[string]string
	// Tolerations are added to the workers' tolerations.
	Tolerations []corev1.Toleration
}

// The section is registered untyped, because Flyte's loader drops the keys that a struct lacks.
var section = pluginsconfig.MustRegisterSubSection("elastic", &map[string]any{})

// Load returns the section as propeller has read it. An unknown key or a value of the wrong type is an error.
func Load() (Config, error) {
	raw, _ := section.GetConfig().(*map[string]any)
	text, err := json.Marshal(raw)
	if err != nil {
		return Config{}, fmt.Errorf("plugins.elastic: %w", err)
	}
	var (
		cfg               Config
		top, pod, runtime map[string]json.RawMessage
	)
	if err := json.Unmarshal(text, &top); err != nil {
		return Config{}, fmt.Errorf("plugins.elastic: %w", err)
	}
	if err := decodeKeys("plugins.elastic", top, map[string]any{
		"defaults":           (*stringMap)(&cfg.Defaults),
		"rendezvous-pod":     &pod,
		"runtime":            (*runtimeKeys)(&runtime),
		"unsigned-page-link": &cfg.UnsignedPageLink,
	}); err != nil {
		return Config{}, err
	}
	if err := decodeKeys("plugins.elastic.runtime", runtime, map[string]any{"image": &cfg.Runtime.Image}); err != nil {
		return Config{}, err
	}
	if cfg.Runtime.Image = strings.TrimSpace(cfg.Runtime.Image); len(strings.Fields(cfg.Runtime.Image)) > 1 {
		return Config{}, fmt.Errorf("plugins.elastic.runtime.image: %q is not an image reference", cfg.Runtime.Image)
	}
	return cfg, decodeKeys("plugins.elastic.rendezvous-pod", pod, map[string]any{
		"resources":     &cfg.RendezvousPod.Resources,
		"node-selector": (*stringMap)(&cfg.RendezvousPod.NodeSelector),
		"tolerations":   &cfg.RendezvousPod.Tolerations,
	})
}

func decodeKeys(path string, values map[string]json.RawMessage, targets map[string]any) error {
	for key, value := range values {
		target, known := targets[key]
		if !known {
			return fmt.Errorf("%s.%s: unknown key; the keys are %s", path, key, strings.Join(slices.Sorted(maps.Keys(targets)), ", "))
		}
		decoder := json.NewDecoder(bytes.NewReader(value))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(target); err != nil {
			return jsonfault.At(path+"."+key, err)
		}
	}
	return nil
}

// runtimeKeys has an error for a single value, which is either the image or the option of the same name.
type runtimeKeys map[string]json.RawMessage

func (r *runtimeKeys) UnmarshalJSON(text []byte) error {
	if json.Unmarshal(text, (*map[string]json.RawMessage)(r)) != nil {
		return fmt.Errorf("want a map, got %s; the image goes in plugins.elastic.runtime.image, and the option in plugins.elastic.defaults.runtime", text)
	}
	return nil
}

// stringMap reads a map of scalars, or Flyte's list of one-key maps, which keeps the keys' letter case.
type stringMap map[string]string

func (m *stringMap) UnmarshalJSON(text []byte) error {
	var entries []map[string]any
	if json.Unmarshal(text, &entries) != nil {
		entries = make([]map[string]any, 1)
		if json.Unmarshal(text, &entries[0]) != nil {
			return fmt.Errorf("want a map, got %s", text)
		}
	}
	*m = stringMap{}
	for _, entry := range entries {
		for key, value := range entry {
			switch value := value.(type) {
			case string, bool:
				(*m)[key] = fmt.Sprint(value)
			case float64:
				(*m)[key] = strconv.FormatFloat(value, 'f', -1, 64)
			default:
				shown, _ := json.Marshal(value) // it came from JSON
				return fmt.Errorf("%s: want a single value, got %s", key, shown)
			}
		}
	}
	return nil
}
