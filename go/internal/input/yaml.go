package input

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	"go.yaml.in/yaml/v3"
)

// parseYAML converts the library's nodes itself, because the library takes quadratic time over a map's keys.
func parseYAML(text []byte, limit int) ([]any, error) {
	var values []any
	budget := &budget{limit: limit, left: 2 * limit}
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return values, nil
		} else if err != nil {
			return nil, fmt.Errorf("it is not valid YAML: %w", err)
		}
		content, err := budget.list(document.Content, 0)
		if err != nil {
			return nil, err
		}
		values = append(values, content...)
	}
}

// budget stops a small file from growing large through its aliases.
type budget struct{ limit, left int }

// value returns the node with only the types that JSON has.
func (b *budget) value(node *yaml.Node, depth int) (any, error) {
	b.left -= len(node.Value) + 1
	switch {
	case depth > maxDepth:
		return nil, errTooDeep
	case b.left < 0:
		return nil, errTooLarge(b.limit)
	case node.Kind == yaml.AliasNode:
		return b.value(node.Alias, depth+1)
	case node.Kind == yaml.SequenceNode:
		return b.list(node.Content, depth+1)
	case node.Kind == yaml.MappingNode:
		return b.object(node.Content, depth+1)
	default:
		return scalar(node)
	}
}

func (b *budget) list(nodes []*yaml.Node, depth int) (items []any, err error) {
	items = make([]any, len(nodes))
	for i, node := range nodes {
		if items[i], err = b.value(node, depth); err != nil {
			return nil, err
		}
	}
	return items, nil
}

// object takes keys and values in turn.
func (b *budget) object(nodes []*yaml.Node, depth int) (map[string]any, error) {
	items, err := b.list(nodes, depth)
	if err != nil {
		return nil, err
	}
	object := make(map[string]any, len(items)/2)
	for i := 0; i < len(items); i += 2 {
		key := fmt.Sprint(items[i])
		if _, repeated := object[key]; repeated {
			return nil, fmt.Errorf("%w: %q, on line %d", errRepeatedKey, key, nodes[i].Line)
		}
		object[key] = items[i+1]
	}
	inherited := object["<<"]
	delete(object, "<<")
	merge(object, inherited)
	return object, nil
}

// merge adds the keys that an object lacks, from a map or a list of maps.
func merge(object map[string]any, inherited any) {
	switch inherited := inherited.(type) {
	case []any:
		for _, each := range inherited {
			merge(object, each)
		}
	case map[string]any:
		for key, value := range inherited {
			if _, own := object[key]; !own {
				object[key] = value
			}
		}
	}
}

func scalar(node *yaml.Node) (value any, err error) {
	if err := node.Decode(&value); err != nil {
		return nil, fmt.Errorf("it is not valid YAML: line %d: %w", node.Line, err)
	}
	switch value := value.(type) {
	case time.Time:
		return value.Format(time.RFC3339Nano), nil
	case float64:
		if math.IsInf(value, 0) || math.IsNaN(value) {
			return fmt.Sprint(value), nil
		}
	}
	return value, nil
}
