package input

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

var errNotYAML = errors.New("it is not valid YAML")

func parseYAML(text []byte, limit limit) ([]any, error) {
	if yamlEntries(text) > limit.entries {
		return nil, limit.errTooManyEntries()
	}
	var values []any
	for decoder, budget := yaml.NewDecoder(bytes.NewReader(text)), newBudget(limit); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return values, nil
		} else if err != nil {
			return nil, syntaxError(err, text)
		}
		value, err := decode(&document, budget)
		if err != nil {
			return nil, err
		}
		values = append(values, value)
	}
}

func decode(document *yaml.Node, budget *budget) (value any, err error) {
	if err := prepareMaps(document); err != nil {
		return nil, err
	}
	if err := document.Decode(&value); err != nil {
		return nil, fmt.Errorf("%w: %w", errNotYAML, err)
	}
	return budget.plain(value, 0)
}

// prepareMaps keeps decoding linear. The library looks for repeats by comparing every key of a map with every other,
// so it is given a large map as a merge of small ones.
func prepareMaps(node *yaml.Node) error {
	for _, child := range node.Content {
		if err := prepareMaps(child); err != nil {
			return err
		}
	}
	if node.Kind != yaml.MappingNode {
		return nil
	}
	if err := checkUniqueKeys(node); err != nil {
		return err
	}
	if len(node.Content) > 2*smallMapKeys {
		node.Content = asMergeOfSmallMaps(node.Content)
	}
	return nil
}

const (
	smallMapKeys = 64
	mergeTag     = "!!merge"
)

func checkUniqueKeys(mapping *yaml.Node) error {
	seen := map[string]bool{}
	for pair := range slices.Chunk(mapping.Content, 2) {
		key := pair[0]
		if seen[key.Value] {
			return fmt.Errorf("%w: %q, on line %d", errRepeatedKey, key.Value, key.Line)
		}
		seen[key.Value] = true
	}
	return nil
}

// asMergeOfSmallMaps takes and returns keys and values in turn. What the map itself inherits goes last, and so yields.
func asMergeOfSmallMaps(content []*yaml.Node) []*yaml.Node {
	var own, inherited []*yaml.Node
	for pair := range slices.Chunk(content, 2) {
		if pair[0].Tag == mergeTag {
			inherited = pair
		} else {
			own = append(own, pair...)
		}
	}
	parts := &yaml.Node{Kind: yaml.SequenceNode}
	for part := range slices.Chunk(append(own, inherited...), 2*smallMapKeys) {
		parts.Content = append(parts.Content, &yaml.Node{Kind: yaml.MappingNode, Content: part})
	}
	return []*yaml.Node{{Kind: yaml.ScalarNode, Tag: mergeTag, Value: "<<"}, parts}
}

func syntaxError(err error, text []byte) error {
	if strings.Contains(err.Error(), "exceeded max depth") {
		return errTooDeep
	}
	return withLikelyCause(fmt.Errorf("%w: %w", errNotYAML, err), text)
}
