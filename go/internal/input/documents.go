// Package input reads the files that people give to the CLI, in the forms that their tools and editors save.
package input

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"time"
	"unicode/utf8"

	"github.com/tailscale/hujson"
	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Limits on what is read. Aliases count at their expanded size.
const (
	MaxTemplateBytes = 16 << 20
	MaxConfigBytes   = 16 << 20
	MaxDumpBytes     = 256 << 20
	maxDepth         = 100
)

var (
	errTooDeep     = fmt.Errorf("it is nested more than %d levels deep", maxDepth)
	errNotText     = errors.New("it is not text in UTF-8, or in UTF-16 with a byte order mark")
	errRepeatedKey = errors.New("a key is repeated")
)

func errTooLarge(limit int) error {
	return fmt.Errorf("it is larger than the limit of %d MiB", limit>>20)
}

func readAtMost(reader io.Reader, limit int) ([]byte, error) {
	content, err := io.ReadAll(io.LimitReader(reader, int64(limit)+1))
	if len(content) > limit {
		return nil, errTooLarge(limit)
	}
	return content, err
}

// documents parses JSON or YAML into plain JSON values, one for each document.
func documents(content []byte, limit int) ([]any, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	if err != nil || !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		return nil, errNotText
	}
	parsed, err := parse(text)
	if err != nil {
		return nil, err
	}
	var values []any
	budget := &budget{limit: limit, left: 2 * limit}
	for _, document := range parsed {
		value, err := budget.normalize(document, 0)
		if err != nil {
			return nil, err
		}
		if value != nil {
			values = append(values, value)
		}
	}
	if len(values) == 0 {
		return nil, errors.New("it is empty")
	}
	return values, nil
}

// parse tries JSON first, where the text starts like it, since YAML would take a // comment for content.
func parse(text []byte) ([]any, error) {
	start := bytes.TrimSpace(text)
	if len(start) == 0 || !bytes.ContainsAny(start[:1], "{[/") {
		return parseYAML(text)
	}
	value, jsonErr := parseJSON(text)
	if jsonErr == nil {
		return []any{value}, nil
	}
	if errors.Is(jsonErr, errTooDeep) || errors.Is(jsonErr, errRepeatedKey) {
		return nil, jsonErr
	}
	if values, err := parseYAML(text); err == nil && start[0] != '/' {
		return values, nil
	}
	return nil, jsonErr
}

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

func parseYAML(text []byte) ([]any, error) {
	var values []any
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var value any
		if err := decoder.Decode(&value); errors.Is(err, io.EOF) {
			return values, nil
		} else if err != nil {
			return nil, fmt.Errorf("it is not valid YAML: %w", err)
		}
		values = append(values, value)
	}
}

// budget stops a small file from growing large through its aliases.
type budget struct{ limit, left int }

func (b *budget) spend(size int) error {
	if b.left -= size + 1; b.left < 0 {
		return errTooLarge(b.limit)
	}
	return nil
}

// normalize returns the value with only the types that JSON has.
func (b *budget) normalize(value any, depth int) (any, error) {
	if depth > maxDepth {
		return nil, errTooDeep
	}
	switch value := value.(type) {
	case map[string]any:
		return normalizeMap(b, value, depth)
	case map[any]any:
		return normalizeMap(b, value, depth)
	case []any:
		list := make([]any, len(value))
		for i, item := range value {
			var err error
			if list[i], err = b.normalize(item, depth+1); err != nil {
				return nil, err
			}
		}
		return list, b.spend(0)
	case string:
		return value, b.spend(len(value))
	case time.Time:
		return value.Format(time.RFC3339Nano), b.spend(0)
	case float64:
		if math.IsInf(value, 0) || math.IsNaN(value) {
			return fmt.Sprint(value), b.spend(0)
		}
	}
	return value, b.spend(0)
}

func normalizeMap[K comparable](b *budget, source map[K]any, depth int) (any, error) {
	object := make(map[string]any, len(source))
	for key, item := range source {
		name := fmt.Sprint(key)
		value, err := b.normalize(item, depth+1)
		if err := cmp.Or(err, b.spend(len(name))); err != nil {
			return nil, err
		}
		object[name] = value
	}
	return object, nil
}
