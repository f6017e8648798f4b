package input

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/tailscale/hujson"
)

// parseJSON allows comments and trailing commas.
func parseJSON(text []byte) (any, error) {
	if bracketDepth(text) > maxDepth {
		return nil, errTooDeep
	}
	tree, err := hujson.Parse(append(bytes.Clone(text), '\n'))
	if err != nil {
		return nil, fmt.Errorf("it is not valid JSON: %w", err)
	}
	for value := range tree.All() {
		if object, ok := value.Value.(*hujson.Object); ok {
			if err := checkKeys(object); err != nil {
				return nil, err
			}
		}
	}
	tree.Standardize()
	var value any
	err = json.Unmarshal(tree.Pack(), &value)
	return value, err
}

func checkKeys(object *hujson.Object) error {
	seen := make(map[string]bool, len(object.Members))
	for _, member := range object.Members {
		name, _ := member.Name.Value.(hujson.Literal)
		if seen[name.String()] {
			return fmt.Errorf("%w: %s", errRepeatedKey, name)
		}
		seen[name.String()] = true
	}
	return nil
}

// bracketDepth bounds the JSON parser's recursion before it starts. It skips what that parser skips.
func bracketDepth(text []byte) (deepest int) {
	skipTo := func(from int, end string) int {
		if at := bytes.Index(text[from:], []byte(end)); at >= 0 {
			return from + at + len(end) - 1
		}
		return len(text)
	}
	for i, depth := 0, 0; i < len(text); i++ {
		switch {
		case text[i] == '"':
			for i++; i < len(text) && text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
		case bytes.HasPrefix(text[i:], []byte("//")):
			i = skipTo(i, "\n")
		case bytes.HasPrefix(text[i:], []byte("/*")):
			i = skipTo(i+2, "*/")
		case text[i] == '{' || text[i] == '[':
			depth++
			deepest = max(deepest, depth)
		case text[i] == '}' || text[i] == ']':
			depth--
		}
	}
	return deepest
}
