package input

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// standIn is a character for private use, which both parsers take.
const standIn = '\U0010fffd'

func isControl(r rune) bool { return unicode.IsControl(r) && !strings.ContainsRune("\t\n\r\u0085", r) }

// blameControlCharacter returns nil unless the text would parse without such characters. The parsers name no field.
func blameControlCharacter(text []byte, limit limit) error {
	at := bytes.IndexFunc(text, isControl)
	if at < 0 {
		return nil
	}
	marked := bytes.Map(func(r rune) rune {
		if isControl(r) {
			return standIn
		}
		return r
	}, text)
	values, _ := parse(marked, limit)
	first, _ := utf8.DecodeRune(text[at:])
	where := fmt.Sprintf(`line %d has the control character %U; remove it, or write \u%04x within double quotes`, lineAt(text, int64(at)), first, first)
	for _, value := range values {
		if paths := markedFields(nil, value); len(paths) > 0 {
			return fmt.Errorf("%s: %s", strings.Join(paths[:min(len(paths), 3)], ", "), where)
		}
	}
	if len(values) == 0 {
		return nil
	}
	return errors.New(where)
}

func markedFields(path *field.Path, value any) (paths []string) {
	switch value := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			if child := path.Child(strings.ReplaceAll(key, string(standIn), "")); strings.ContainsRune(key, standIn) {
				paths = append(paths, child.String())
			} else {
				paths = append(paths, markedFields(child, value[key])...)
			}
		}
	case []any:
		for i, item := range value {
			paths = append(paths, markedFields(path.Index(i), item)...)
		}
	case string:
		if path != nil && strings.ContainsRune(value, standIn) {
			return []string{path.String()}
		}
	}
	return paths
}
