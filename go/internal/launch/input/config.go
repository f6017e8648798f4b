package input

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/flyteorg/flyte/flytestdlib/config/files"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/lenient"
)

const ourSection = "elastic"

// Config reads propeller's configuration, and returns its plugins section as a document that Flyte's loader takes.
func Config(reader io.Reader) ([]byte, error) {
	values, err := readDocuments(reader, configLimit)
	if err != nil {
		return nil, err
	}
	object, _ := values[0].(map[string]any)
	plugins, found := object["plugins"].(map[string]any)
	if err := checkSectionName(object); err != nil {
		return nil, err
	}
	if len(values) != 1 || !found {
		return nil, errors.New("it must be one document with a plugins section at its top")
	}
	for _, name := range []string{ourSection, "k8s"} {
		switch value := plugins[name].(type) {
		case nil, map[string]any, []any:
		default:
			return nil, fmt.Errorf("plugins.%s: want a map, got %q", name, fmt.Sprint(value))
		}
	}
	return json.Marshal(map[string]any{"plugins": plugins})
}

// CheckConfigFlag looks for a misspelt plugins.elastic in the files that a command line's --config names. Flyte's
// loader drops a section that nobody has registered, so only the files show it. One that cannot be read is passed over.
func CheckConfigFlag(args []string) error {
	for _, path := range files.FindConfigFiles(configPatterns(args)) {
		file, err := os.Open(path) //nolint:gosec // propeller's own configuration
		if err != nil {
			continue
		}
		values, err := readDocuments(file, configLimit)
		if errors.Join(err, file.Close()) != nil {
			continue
		}
		object, _ := values[0].(map[string]any)
		if err := checkSectionName(object); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	return nil
}

func configPatterns(args []string) (patterns []string) {
	for i, arg := range args {
		if pattern, joined := strings.CutPrefix(arg, "--config="); joined {
			patterns = append(patterns, pattern)
		} else if i > 0 && args[i-1] == "--config" {
			patterns = append(patterns, arg)
		}
	}
	return patterns
}

// checkSectionName finds our section under a wrong name, or in a wrong place.
func checkSectionName(top map[string]any) error {
	for _, key := range slices.Sorted(maps.Keys(top)) {
		if resemblesOurSection(key) {
			return unknownSection(key)
		}
		if lenient.LikelyMeant(key, []string{"plugins"}) == "" {
			continue
		}
		sections, _ := top[key].(map[string]any)
		for _, name := range slices.Sorted(maps.Keys(sections)) {
			if path := key + "." + name; resemblesOurSection(name) && !strings.EqualFold(path, "plugins."+ourSection) {
				return unknownSection(path)
			}
		}
	}
	return nil
}

func resemblesOurSection(key string) bool {
	return lenient.LikelyMeant(key, []string{ourSection, "flyte-elastic", "elastic-mpi"}) != ""
}

func unknownSection(path string) error {
	return fmt.Errorf("%s: unknown section; did you mean plugins.%s?", path, ourSection)
}
